"""An engine's output buffers. The mask stays on the device until it is read."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.tensorrt import cuda
from lane_unet_ros.model_spec import MASK

_ALIGNMENT_FLOATS = 64  # TensorRT requires tensor addresses aligned to 256 bytes
MASK_SLOT_COUNT = 16


class OutputBuffers:
    """Float32 tensors in one buffer, so that one copy downloads all of them."""

    def __init__(self, exit_stack: ExitStack, shapes: Mapping[str, tuple[int, ...]]) -> None:
        sizes = [
            math.ceil(math.prod(shape) / _ALIGNMENT_FLOATS) * _ALIGNMENT_FLOATS for shape in shapes.values()
        ]
        self.buffer = cuda.Buffer(exit_stack, (sum(sizes),), np.float32)
        self.addresses: dict[str, int] = {}
        self.arrays: dict[str, np.ndarray] = {}
        for index, (name, shape) in enumerate(shapes.items()):
            offset = sum(sizes[:index])
            self.addresses[name] = self.buffer.device + offset * self.buffer.host.itemsize
            self.arrays[name] = self.buffer.host[offset : offset + math.prod(shape)].reshape(shape)


class FrameOutputs(Mapping[str, np.ndarray]):
    """One frame's outputs. Reading the mask downloads it, from any thread."""

    def __init__(
        self, arrays: dict[str, np.ndarray], ring: MaskRing, slot_index: int, backend: object
    ) -> None:
        self._arrays, self._names = arrays, (*arrays, MASK)
        self._ring, self._slot_index = ring, slot_index
        self._backend: object = backend  # collecting it would free the slot

    def __getitem__(self, name: str) -> np.ndarray:
        if name == MASK:
            self.download_mask()
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def download_mask(self) -> None:
        with self._ring.lock:
            if MASK not in self._arrays:
                self._arrays[MASK] = self._ring.download_slot(self._slot_index)
                self._backend = None


class MaskRing:
    """The masks of the last MASK_SLOT_COUNT frames, in device memory.

    A mask whose FrameOutputs still exists is downloaded before its slot is reused or freed.
    """

    def __init__(self, exit_stack: ExitStack, stream: cuda.Stream, engine_mask: cuda.Buffer) -> None:
        self.lock = threading.RLock()
        self._stream, self._engine_mask = stream, engine_mask
        self._host_buffer = cuda.Buffer(exit_stack, engine_mask.host.shape[1:], np.float32, is_mapped=True)
        self._slot_bytes = self._host_buffer.host.nbytes
        self._address = cuda.allocate_device_memory(exit_stack, MASK_SLOT_COUNT * self._slot_bytes)
        self._owners: weakref.WeakValueDictionary[int, FrameOutputs] = weakref.WeakValueDictionary()
        self._next_index, self._is_closed = 0, False

    def store_mask(self, arrays: dict[str, np.ndarray], backend: object) -> FrameOutputs:
        """Copy the engine's mask into a slot, and return it together with the downloaded `arrays`."""
        index, self._next_index = self._next_index, (self._next_index + 1) % MASK_SLOT_COUNT
        if (previous := self._owners.get(index)) is not None:
            previous.download_mask()
        self._stream.enqueue_copy(self._get_slot_address(index), self._engine_mask.device, self._slot_bytes)
        self._owners[index] = outputs = FrameOutputs(arrays, self, index, backend)
        return outputs

    def download_slot(self, index: int) -> np.ndarray:
        """The caller holds `lock`."""
        if self._is_closed:
            raise LaneError("the mask is lost: the GPU failed before the detector was closed")
        self._stream.enqueue_copy(
            self._host_buffer.host_address, self._get_slot_address(index), self._slot_bytes
        )
        self._stream.synchronize()
        return self._host_buffer.host.copy()

    def close(self) -> None:
        """Download the masks that are still referenced. Those that a failed GPU cannot deliver are lost."""
        with self.lock:
            with suppress(LaneError):
                for outputs in list(self._owners.values()):
                    outputs.download_mask()
            self._is_closed = True

    def _get_slot_address(self, index: int) -> int:
        return self._address + index * self._slot_bytes
