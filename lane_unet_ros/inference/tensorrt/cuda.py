"""CUDA's runtime, with every status checked and every resource tied to an ExitStack."""

from __future__ import annotations

import ctypes
import importlib
import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from lane_unet_ros.errors import LaneError

_log = logging.getLogger("lane_unet_ros")


@cache
def load_bindings(name: str = "runtime") -> Any:
    """Return the module `runtime`, `driver` or `nvrtc` of cuda-bindings."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise LaneError(
            "cuda-bindings is not installed; on JetPack 6, `pip install 'cuda-bindings<13'`"
        ) from None


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Each binding returns its status and then its results. Return the first result, if any."""
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the driver or the runtime library is missing
        raise LaneError(f"CUDA cannot start: {str(error).splitlines()[0]}") from None
    if status:
        raise LaneError(f"CUDA's {function.__name__} failed with {status.name}")
    return results[0] if results else None


@cache
def get_device_properties() -> Any:
    cudart = load_bindings()
    return call(cudart.cudaGetDeviceProperties, call(cudart.cudaGetDevice))


def get_gpu_name() -> str:
    properties = get_device_properties()
    name = properties.name.partition(b"\0")[0].decode()
    return f"{name} (sm_{properties.major}{properties.minor}, {properties.multiProcessorCount} SMs)"


def is_gpu_integrated() -> bool:
    """Return whether the host and the device share their memory, as on a Jetson."""
    return bool(get_device_properties().integrated)


def allocate_device_memory(exit_stack: ExitStack, byte_count: int) -> int:
    cudart = load_bindings()
    address = int(call(cudart.cudaMalloc, byte_count))
    exit_stack.callback(cudart.cudaFree, address)
    return address


class Stream:
    def __init__(self, exit_stack: ExitStack) -> None:
        self._cudart = cudart = load_bindings()
        self._exit_stack = exit_stack
        self.handle = call(cudart.cudaStreamCreateWithFlags, cudart.cudaStreamNonBlocking)
        exit_stack.callback(cudart.cudaStreamDestroy, self.handle)
        self.uses_graphs = True  # false once a capture has failed

    def synchronize(self) -> None:
        call(self._cudart.cudaStreamSynchronize, self.handle)

    def enqueue_copy(self, destination: int, source: int, byte_count: int) -> None:
        """Copy between any two addresses: with unified addressing, they imply the direction."""
        cudart = self._cudart
        direction = cudart.cudaMemcpyKind.cudaMemcpyDefault
        call(cudart.cudaMemcpyAsync, destination, source, byte_count, direction, self.handle)

    def capture_graph(self, enqueue_work: Callable[[], None]) -> Callable[[], None]:
        """Return a function that launches the work as one CUDA graph, or `enqueue_work` if capture fails."""
        enqueue_work()  # the first run does set-up that cannot be captured
        self.synchronize()
        try:
            return partial(call, self._cudart.cudaGraphLaunch, self._create_graph(enqueue_work), self.handle)
        except LaneError as error:
            _log.warning("running without a CUDA graph: %s", error)
            self._cudart.cudaGetLastError()
            self.uses_graphs = False
            return enqueue_work

    def _create_graph(self, enqueue_work: Callable[[], None]) -> Any:
        cudart = self._cudart
        # Thread-local, so that other cameras' threads may allocate meanwhile.
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call(cudart.cudaStreamBeginCapture, self.handle, mode)
        try:
            enqueue_work()
        finally:
            graph = call(cudart.cudaStreamEndCapture, self.handle)
            self._exit_stack.callback(cudart.cudaGraphDestroy, graph)
        executable = call(cudart.cudaGraphInstantiate, graph, 0)
        self._exit_stack.callback(cudart.cudaGraphExecDestroy, executable)
        return executable


class Buffer:
    """Pinned host memory, as the array `host`, and the address `device` of the same data for the GPU.

    A mapped buffer is a single allocation that both access, so its `upload` and `download` copy nothing.
    On an integrated GPU, every buffer is mapped.
    """

    def __init__(
        self, exit_stack: ExitStack, shape: tuple[int, ...], dtype: type, is_mapped: bool = False
    ) -> None:
        cudart = load_bindings()
        self._is_mapped = is_mapped or is_gpu_integrated()
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        self.host_address = int(call(cudart.cudaHostAlloc, byte_count, cudart.cudaHostAllocMapped))
        exit_stack.callback(cudart.cudaFreeHost, self.host_address)
        if self._is_mapped:
            self.device = int(call(cudart.cudaHostGetDevicePointer, self.host_address, 0))
        else:
            self.device = allocate_device_memory(exit_stack, byte_count)
        memory = memoryview((ctypes.c_uint8 * byte_count).from_address(self.host_address))
        self.host: np.ndarray = np.frombuffer(memory, dtype).reshape(shape)
        self.host.fill(0)

    def upload(self, stream: Stream, byte_count: int | None = None) -> None:
        if not self._is_mapped:
            stream.enqueue_copy(self.device, self.host_address, byte_count or self.host.nbytes)

    def download(self, stream: Stream) -> None:
        if not self._is_mapped:
            stream.enqueue_copy(self.host_address, self.device, self.host.nbytes)
