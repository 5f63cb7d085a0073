"""Fakes of CUDA and TensorRT, for our own bookkeeping around them. They prove nothing of either.

The kernel is the real remap.cu, compiled for the host. OpenVINO runs the network.
"""

import ctypes
import subprocess
import tempfile
import threading
import weakref
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from cuda.bindings import runtime as real_runtime

from lane_unet_ros.inference.openvino_backend import compile_model
from lane_unet_ros.inference.tensorrt import builder, context, cuda, library, remap_kernel

HOST_SOURCE = """
#include <math.h>
#define __device__
#define __global__
static struct { int x; } blockIdx, blockDim, threadIdx;
#include "%s"
extern "C" void launch(int blocks, int threads, Source* source, float* coordinates, unsigned char* output,
                       int count) {
    for (blockDim.x = threads, blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) remap(source, coordinates, output, count);
}
"""


@cache
def compile_host_kernel():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "remap.so"
        command = ["c++", "-O2", "-shared", "-fPIC", "-xc++", "-", "-o", path]
        subprocess.run(command, input=HOST_SOURCE % remap_kernel.SOURCE_PATH, text=True, check=True)
        return ctypes.CDLL(str(path)).launch


class FakeGpu:
    """Work on a stream happens only when it is synchronized, so that a missing wait gives wrong results."""

    def __init__(self, monkeypatch):
        self.resources, self.queue, self.captured_work = {}, [], None
        self.build_count = self.load_count = 0
        self.name, self.failing_functions = b"Orin", set()
        self._lock = threading.Lock()
        library.get_logger()
        tensorrt = SimpleNamespace(__name__="tensorrt", __version__="10.3.0", Runtime=lambda _: self)
        properties = SimpleNamespace(major=8, minor=7, multiProcessorCount=8, integrated=0)
        monkeypatch.setattr(library, "load_tensorrt", lambda: tensorrt)
        monkeypatch.setattr(
            context, "_loaded_engines", weakref.WeakValueDictionary()
        )  # not an earlier fake's
        monkeypatch.setattr(builder, "build_plan", self.build_plan)
        monkeypatch.setattr(cuda, "load_bindings", lambda name=None: self)
        monkeypatch.setattr(
            cuda, "get_device_properties", lambda: SimpleNamespace(name=self.name, **vars(properties))
        )
        monkeypatch.setattr(remap_kernel, "load_kernel", compile_host_kernel)

    def __getattr__(self, name):
        is_release = "Free" in name or "Destroy" in name
        if not (is_release or hasattr(FakeGpu, f"run_{name}")):
            return getattr(real_runtime, name)

        def function(*arguments):
            if name in self.failing_functions:
                return (real_runtime.cudaError_t.cudaErrorUnknown,)
            action = self.resources.pop if is_release else getattr(self, f"run_{name}")
            return real_runtime.cudaError_t.cudaSuccess, action(*arguments)

        function.__name__ = name
        return function

    def add_resource(self, resource, handle=None):
        self.resources[handle or id(resource)] = resource
        return handle or id(resource)

    def get_memory(self, address, byte_count):
        """Fails unless the range lies within one live allocation."""
        for start, memory in self.resources.items():
            if isinstance(memory, np.ndarray) and start <= address <= start + len(memory) - byte_count:
                return memory[address - start :][:byte_count]
        raise AssertionError(f"{byte_count} bytes at {address:#x} are not allocated")

    def enqueue_work(self, work):
        (self.queue if self.captured_work is None else self.captured_work).append(work)
        return True

    def run_cudaMalloc(self, byte_count):
        memory = np.full(byte_count, 0xA5, np.uint8)  # not zeros, like uninitialized memory
        return self.add_resource(memory, memory.ctypes.data)

    def run_cudaHostAlloc(self, byte_count, flags):
        return self.run_cudaMalloc(byte_count)

    def run_cudaHostGetDevicePointer(self, address, flags):
        return address

    def run_cudaGetLastError(self):
        return None

    def run_cudaStreamCreateWithFlags(self, flags):
        return self.add_resource(object())

    def run_cudaMemcpyAsync(self, destination, source, size, direction, stream):
        self.enqueue_work(
            lambda: np.copyto(self.get_memory(destination, size), self.get_memory(source, size))
        )

    def run_cuLaunchKernel(self, kernel, *launch_configuration):
        block_count, _, _, thread_count, *_, (values, types), _ = launch_configuration
        arguments = [parameter_type(value) for value, parameter_type in zip(values, types, strict=True)]
        self.get_memory(values[2], 3 * values[3])
        self.enqueue_work(lambda: kernel(block_count, thread_count, *arguments))

    def run_cudaStreamSynchronize(self, stream):
        with self._lock:
            while self.queue:
                self.queue.pop(0)()

    def run_cudaStreamBeginCapture(self, stream, mode):
        self.captured_work = []

    def run_cudaStreamEndCapture(self, stream):
        graph, self.captured_work = self.captured_work, None
        return self.add_resource(graph)

    def run_cudaGraphInstantiate(self, graph, flags):
        return self.add_resource(list(self.resources[graph]))

    def run_cudaGraphLaunch(self, graph, stream):
        self.queue.extend(self.resources[graph])

    def build_plan(self, model, *_):
        self.build_count += 1
        return model.SerializeToString()

    def deserialize_cuda_engine(self, plan):
        self.load_count += 1
        return SimpleNamespace(
            create_execution_context=lambda: FakeContext(self, onnx.load_from_string(plan))
        )


class FakeContext:
    def __init__(self, gpu, model):
        self.gpu, self.model, self.bound_memory = gpu, model, {}

    def set_input_shape(self, name, shape):
        self.request = compile_model(self.model, 1, shape[0]).create_infer_request()
        self.input_name = name
        return True

    def get_tensor_shape(self, name):
        return self.request.get_tensor(name).data.shape

    def set_tensor_address(self, name, address):
        tensor = self.request.get_tensor(name).data
        memory = self.gpu.get_memory(address, tensor.nbytes)
        self.bound_memory[name] = memory.view(tensor.dtype).reshape(tensor.shape)
        return True

    def execute_async_v3(self, stream):
        def infer():
            outputs = self.request.infer([self.bound_memory[self.input_name]])
            for name in self.bound_memory.keys() - {self.input_name}:
                self.bound_memory[name][:] = outputs[name]

        return self.gpu.enqueue_work(infer)
