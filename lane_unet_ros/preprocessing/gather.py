"""Remaps of 8-bit pixels that convert to BGR as they copy: a whole view, and samples along segments."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lane_unet_ros.jit import ByteTensor3, Float32Tensor3, compile_function, compile_kernel

# By encoding: the offsets of blue, green and red in a pixel's bytes.
CHANNEL_OFFSETS = {
    "bgr8": (0, 1, 2),
    "bgra8": (0, 1, 2),
    "rgb8": (2, 1, 0),
    "rgba8": (2, 1, 0),
    "mono8": (0, 0, 0),
}
_OUTSIDE_INDEX = 2**32 - 1
# In view pixels. An undistorted row crosses source rows, so the CPU's prefetcher cannot follow it, and
# waiting for memory would double the time.
_PREFETCH_INTERVAL, _PREFETCH_DISTANCE = 8, 256
_PREFETCH_SEGMENT_COUNT = 2
_PREFETCH_OPTIONS = (0, 3, 1)  # LLVM's: for reading, into every cache level, as data
_Bytes = Annotated[np.ndarray, types.uint8[::1]]
_ReadOnlyBytes = Annotated[np.ndarray, types.Array(types.uint8, 1, "C", readonly=True)]
_Image = Annotated[np.ndarray, types.Array(types.uint8, 3, "A", readonly=True)]
_Indices = Annotated[np.ndarray, types.uint32[::1]]


def compute_pixel_indices(coordinates: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return the flat index of each of these (..., 2) whole pixels in an image of this size."""
    columns, rows = coordinates.reshape(-1, 2).T.astype(float)
    is_inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    return np.where(is_inside, rows * width + columns, _OUTSIDE_INDEX).astype(np.uint32)


def gather_pixels(source: np.ndarray, encoding: str, indices: np.ndarray, destination: np.ndarray) -> None:
    """Fill `destination` with the pixels at `indices`, or black outside. Both images are contiguous."""
    pixel_size = source.shape[2] if source.ndim > 2 else 1
    _gather_bytes(source.ravel(), pixel_size, *CHANNEL_OFFSETS[encoding], indices, destination.ravel())


@compile_kernel(nogil=True)
def _gather_bytes(
    source: _ReadOnlyBytes,
    pixel_size: int,
    blue: int,
    green: int,
    red: int,
    indices: _Indices,
    destination: _Bytes,
) -> None:
    # Slices and unsigned offsets spare Numba's test for a negative index.
    blues, greens, reds = source[blue:], source[green:], source[red:]
    pixel_count, last = len(source) // pixel_size, len(indices) - 1
    for start in range(0, len(indices), _PREFETCH_INTERVAL):
        upcoming_offset = indices[min(start + _PREFETCH_DISTANCE, last)] * pixel_size
        _prefetch_byte(source, upcoming_offset)  # type: ignore[call-arg]
        for step in range(_PREFETCH_INTERVAL):  # a constant count, so that it is unrolled
            target = np.uint64(min(start + step, last))
            if indices[target] < pixel_count:
                offset = np.uint64(indices[target] * pixel_size)
                color = blues[offset], greens[offset], reds[offset]
            else:
                color = np.uint8(0), np.uint8(0), np.uint8(0)
            for channel in range(3):
                destination[np.uint64(3 * np.int64(target) + channel)] = color[channel]


def interpolate_pixels(source: np.ndarray, encoding: str, coordinates: np.ndarray) -> np.ndarray:
    """Return (N, K, 3) bilinear BGR samples at (N, K, 2) float32 `coordinates`; black outside `source`."""
    return _interpolate_bytes(
        source if source.ndim > 2 else source[..., None], CHANNEL_OFFSETS[encoding], coordinates
    )


@compile_kernel
def _interpolate_bytes(
    source: _Image, channels: tuple[int, int, int], coordinates: Float32Tensor3
) -> ByteTensor3:
    (height, width, _), (row_stride, column_stride, _) = source.shape, source.strides
    colors = np.zeros((len(coordinates), coordinates.shape[1], 3), np.uint8)
    for segment in range(len(coordinates)):
        upcoming = coordinates[min(segment + _PREFETCH_SEGMENT_COUNT, len(coordinates) - 1)]
        for sample in range(coordinates.shape[1]):
            offset = int(upcoming[sample, 1]) * row_stride + int(upcoming[sample, 0]) * column_stride
            _prefetch_byte(source, offset)  # type: ignore[call-arg]
            _prefetch_byte(source, offset + row_stride)
            x, y = coordinates[segment, sample, 0], coordinates[segment, sample, 1]
            if not (-1 < x < width and -1 < y < height):
                continue
            left, right, left_weight, right_weight = _find_neighbors(x, width)
            top, bottom, top_weight, bottom_weight = _find_neighbors(y, height)
            for target in range(3):
                channel = np.uint64(channels[target])
                above = left_weight * source[top, left, channel] + right_weight * source[top, right, channel]
                below = (
                    left_weight * source[bottom, left, channel]
                    + right_weight * source[bottom, right, channel]
                )
                colors[segment, sample, target] = top_weight * above + bottom_weight * below + 0.5
    return colors


@compile_function(inline="always")
def _find_neighbors(coordinate: float, size: int) -> tuple[np.uint64, np.uint64, float, float]:
    """Return the indices on both sides of `coordinate`, which exceeds -1, and their weights: 0 outside."""
    after = int(coordinate + 1.0)
    fraction = coordinate + 1.0 - after
    return (
        np.uint64(max(after - 1, 0)),
        np.uint64(min(after, size - 1)),
        (1 - fraction) * (after > 0),
        fraction * (after < size),
    )


@intrinsic
def _prefetch_byte(typing_context: Any, array: Any, index: Any) -> tuple[Any, ...]:
    """Start to load the byte at `index` from the start of `array`. An index out of bounds is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, arguments[1:])
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(prefetch, [address, *map(int32, _PREFETCH_OPTIONS)])

    return types.void(array, index), generate_code
