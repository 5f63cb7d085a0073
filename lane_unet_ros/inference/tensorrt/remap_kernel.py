"""Compiles remap.cu with NVRTC, so that a vehicle needs no compiler, and launches it."""

from __future__ import annotations

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.tensorrt import cuda

SOURCE_PATH = Path(__file__).with_name("remap.cu")
_BLOCK_SHAPE = (128, 1, 1)  # threads
_PARAMETER_TYPES = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)


def compile_kernel(architecture: str) -> bytes:
    """Return the machine code for an `architecture` such as sm_87."""
    nvrtc = cuda.load_bindings("nvrtc")
    try:
        nvrtc.nvrtcVersion()
    except (RuntimeError, OSError):
        raise LaneError(
            "NVRTC (libnvrtc), which compiles the preprocessing kernel, is not installed; "
            "`pip install 'cuda-bindings[all]'`, or on JetPack `sudo apt install nvidia-cuda`"
        ) from None
    program = cuda.call(nvrtc.nvrtcCreateProgram, SOURCE_PATH.read_bytes(), b"remap.cu", 0, [], [])
    try:
        options = [f"--gpu-architecture={architecture}".encode()]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(cuda.call(nvrtc.nvrtcGetProgramLogSize, program))
            cuda.call(nvrtc.nvrtcGetProgramLog, program, log)
            reason = " ".join(log.rstrip(b"\0").decode(errors="replace").split())
            raise LaneError(f"NVRTC cannot compile the preprocessing kernel for {architecture}: {reason}")
        machine_code = bytearray(cuda.call(nvrtc.nvrtcGetCUBINSize, program))
        cuda.call(nvrtc.nvrtcGetCUBIN, program, machine_code)
        return bytes(machine_code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@cache
def load_kernel() -> Any:
    """Return the kernel's handle, valid for the life of the process. A Stream must exist, for its context."""
    driver, properties = cuda.load_bindings("driver"), cuda.get_device_properties()
    module = cuda.call(driver.cuModuleLoadData, compile_kernel(f"sm_{properties.major}{properties.minor}"))
    return cuda.call(driver.cuModuleGetFunction, module, b"remap")


def enqueue_remap(stream: cuda.Stream, source: int, coordinates: int, output: int, count: int) -> None:
    """Convert and interpolate `count` pixels. The other parameters are device addresses; see remap.cu."""
    grid_shape = ((count - 1) // _BLOCK_SHAPE[0] + 1, 1, 1)
    parameters = ((source, coordinates, output, count), _PARAMETER_TYPES)
    launch = cuda.load_bindings("driver").cuLaunchKernel
    cuda.call(launch, load_kernel(), *grid_shape, *_BLOCK_SHAPE, 0, int(stream.handle), parameters, 0)
