"""Detection of a camera that delivers old pictures again. Sensor noise makes live frames differ."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numba import types

from lane_unet_ros.jit import ByteTensor3, compile_function, compile_kernel

_HISTORY_LENGTH = 8  # frames; a stalled driver cycles through its capture buffers, of which it has 2 to 8
_ROW_COUNT, _BLOCK_COUNT, _BLOCK_BYTES = 16, 256, 32  # the sample that stands for a picture
_MAX_CHANGED_FRACTION = 0.03  # of the textured blocks: enough for a frame counter or a burned-in clock
_PIXEL_PERIOD_BYTES = 12  # a multiple of the pixel size of the common encodings
_Rows = Annotated[np.ndarray, types.Array(types.uint8, 2, "A", readonly=True)]


class FrozenFrameDetector:
    def __init__(self) -> None:
        self._history = np.empty((_HISTORY_LENGTH, _BLOCK_COUNT, _BLOCK_BYTES), np.uint8)
        self._frame_count = 0
        self._frozen_duration_s = 0.0

    def measure_frozen_duration(self, pixels: np.ndarray, interval_s: float) -> float:
        """Add a frame, `interval_s` after the last. Return the seconds since the last new picture."""
        row_step = max(len(pixels) // _ROW_COUNT, 1)
        rows = pixels[row_step // 2 :: row_step] if pixels.ndim > 1 else pixels[None]
        rows = rows.reshape(len(rows), -1)
        rows = rows if rows.itemsize == 1 else np.ascontiguousarray(rows).view(np.uint8)
        is_repeated = _record_picture(rows, self._history, self._frame_count)
        self._frame_count += 1
        self._frozen_duration_s = self._frozen_duration_s + max(interval_s, 0.0) if is_repeated else 0.0
        return self._frozen_duration_s


@compile_kernel
def _record_picture(rows: _Rows, history: ByteTensor3, frame_count: int) -> bool:
    """Add blocks from all over `rows` to the ring buffer `history`. Return whether they repeat an entry."""
    changed_counts, textured_count = np.zeros(min(frame_count, _HISTORY_LENGTH), np.int64), 0
    block, row_size = np.empty(_BLOCK_BYTES, np.uint8), rows.shape[1]
    for index in range(_BLOCK_COUNT):
        row, column = divmod(index * (rows.size // _BLOCK_BYTES) // _BLOCK_COUNT * _BLOCK_BYTES, row_size)
        for offset in range(_BLOCK_BYTES):
            block[offset] = rows[row, column]
            row, column = (row, column + 1) if column + 1 < row_size else ((row + 1) % len(rows), 0)
        # A uniform block, such as clipped sky or a black border, does not change in a live camera either.
        textured_count += _has_difference(block[_PIXEL_PERIOD_BYTES:], block)
        for entry in range(len(changed_counts)):
            changed_counts[entry] += _has_difference(block, history[entry, index])
        for offset in range(_BLOCK_BYTES):
            history[frame_count % _HISTORY_LENGTH, index, offset] = block[offset]
    return len(changed_counts) > 0 and changed_counts.min() <= _MAX_CHANGED_FRACTION * textured_count


@compile_function
def _has_difference(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare `first` with the start of `second`."""
    index = 0
    while index < len(first) and first[index] == second[index]:
        index += 1
    return index < len(first)
