"""A deserialized engine with one execution context."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.inference.tensorrt import cuda, library
from lane_unet_ros.inference.tensorrt.library import require

_log = logging.getLogger("lane_unet_ros")


class _LoadedEngine:
    """An engine on the GPU. It lives as long as a context uses it."""

    def __init__(self, plan: bytes) -> None:
        trt = library.load_tensorrt()
        runtime = trt.Runtime(library.get_logger())  # the bindings keep it alive for the engine
        self.engine: Any = require(runtime.deserialize_cuda_engine(plan), "load the engine")


_loaded_engines: weakref.WeakValueDictionary[bytes, _LoadedEngine] = weakref.WeakValueDictionary()


class ExecutionContext:
    """Contexts of one plan share its weights.

    TensorRT-RTX compiles its kernels when a context is created, and keeps them in `kernel_cache_path`.
    """

    def __init__(
        self,
        plan: bytes,
        input_name: str,
        input_shape: tuple[int, ...],
        kernel_cache_path: Path | None = None,
    ) -> None:
        self._context: Any = None  # assigned first, so that it is destroyed before what it points to
        self._kernel_cache_path, self._kernel_cache, self._cached_kernels = kernel_cache_path, None, b""
        self._loaded = _loaded_engines.get(plan) or _loaded_engines.setdefault(plan, _LoadedEngine(plan))
        engine = self._loaded.engine
        self._runtime_configs = [self._create_rtx_config(engine)] if library.is_rtx() else []
        self._context = require(engine.create_execution_context(*self._runtime_configs), "create a context")
        require(self._context.set_input_shape(input_name, input_shape), "set the input's shape")

    def get_tensor_shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._context.get_tensor_shape(name))

    def bind_tensors(self, addresses: Mapping[str, int]) -> None:
        for name, address in addresses.items():
            require(self._context.set_tensor_address(name, address), f"bind {name}")

    def enqueue_inference(self, stream: cuda.Stream) -> None:
        require(self._context.execute_async_v3(int(stream.handle)), "run the engine")

    def save_kernel_cache(self) -> None:
        """Call it after the first inference, which compiles the kernels for the input's shape."""
        if self._kernel_cache is None or self._kernel_cache_path is None:
            return
        kernels = bytes(require(self._kernel_cache.serialize(), "serialize its kernels"))
        if len(kernels) != len(self._cached_kernels):
            try:
                write_atomically(self._kernel_cache_path, kernels)
            except OSError as error:  # a prebuilt engine must run on a read-only file system
                _log.warning("the compiled kernels are not cached: %s", error)

    def close(self) -> None:
        self._context = None
        self._runtime_configs, self._kernel_cache = [], None
        del self._loaded

    def _create_rtx_config(self, engine: Any) -> Any:
        trt = library.load_tensorrt()
        runtime_config = require(engine.create_runtime_config(), "create a runtime configuration")
        # By default, generic kernels run until specialized ones are ready, and a CUDA graph would keep them.
        strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        runtime_config.dynamic_shapes_kernel_specialization_strategy = strategy
        self._kernel_cache = kernel_cache = require(runtime_config.create_runtime_cache(), "create a cache")
        if self._kernel_cache_path and self._kernel_cache_path.is_file():
            self._cached_kernels = self._kernel_cache_path.read_bytes()
            kernel_cache.deserialize(self._cached_kernels)  # it refuses a damaged one, and stays empty
        require(runtime_config.set_runtime_cache(kernel_cache), "set its kernel cache")
        return runtime_config
