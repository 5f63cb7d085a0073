"""Runs an engine: buffers allocated once, and one CUDA graph that warps, infers and downloads."""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.tensorrt import cuda, remap_kernel
from lane_unet_ros.inference.tensorrt.context import ExecutionContext
from lane_unet_ros.inference.tensorrt.engine_file import Engine
from lane_unet_ros.inference.tensorrt.gpu_preprocessor import GpuPreprocessor
from lane_unet_ros.inference.tensorrt.outputs import FrameOutputs, MaskRing, OutputBuffers
from lane_unet_ros.model_spec import INPUT, MASK
from lane_unet_ros.preprocessing.preprocessor import ModelInput


class TensorRtBackend:
    """Back ends of one engine share its weights; each has its own context and stream."""

    name = "tensorrt"

    def __init__(self, engine: Engine, batch_size: int = 1, kernel_cache_path: Path | None = None) -> None:
        if batch_size > engine.max_batch:
            raise LaneError(f"the engine takes batches of up to {engine.max_batch}, not {batch_size}")
        self.spec = engine.info
        input_shape = (batch_size, self.spec.layout.height, self.spec.layout.width, 3)
        with ExitStack() as exit_stack:
            self.stream = stream = cuda.Stream(exit_stack)
            remap_kernel.load_kernel()  # first, so that a missing NVRTC is reported early
            context = ExecutionContext(engine.plan, INPUT, input_shape, kernel_cache_path)
            exit_stack.callback(context.close)
            shapes = {name: context.get_tensor_shape(name) for name in self.spec.outputs}
            views = cuda.Buffer(exit_stack, input_shape, np.uint8)
            mask = cuda.Buffer(exit_stack, shapes.pop(MASK), np.float32)
            outputs = OutputBuffers(exit_stack, shapes)
            context.bind_tensors({INPUT: views.device, MASK: mask.device, **outputs.addresses})
            self._preprocessor = preprocessor = GpuPreprocessor(exit_stack, stream, views)
            self._mask_ring = MaskRing(exit_stack, stream, mask)

            def enqueue_frame() -> None:
                preprocessor.enqueue_warp()
                context.enqueue_inference(stream)
                outputs.buffer.download(stream)

            def enqueue_batch() -> None:
                views.upload(stream)
                context.enqueue_inference(stream)
                outputs.buffer.download(stream)

            self._launch_frame = stream.capture_graph(enqueue_frame)
            self._launch_batch = stream.capture_graph(enqueue_batch)
            context.save_kernel_cache()
            # Unwound last to first: wait for the GPU, then free the graphs, buffers, context and stream.
            exit_stack.callback(cuda.load_bindings().cudaStreamSynchronize, stream.handle)
            self._finalizer = weakref.finalize(self, exit_stack.pop_all().close)
        self._views, self._mask, self._outputs = views, mask, outputs

    @property
    def preprocessor(self) -> GpuPreprocessor:
        self._check_open()
        return self._preprocessor

    @property
    def host_views(self) -> np.ndarray:
        """The (batch, H, W, 3) pinned memory that `launch_batch` uploads. `close` frees it."""
        self._check_open()
        return self._views.host

    def run_network(self, model_input: ModelInput) -> FrameOutputs:
        self._check_open()
        self._launch_frame()
        self.stream.synchronize()
        arrays = {name: array[0].copy() for name, array in self._outputs.arrays.items()}
        return self._mask_ring.store_mask(arrays, self)

    def run_batch(self, views: np.ndarray) -> dict[str, np.ndarray]:
        self.host_views[:] = views
        self.launch_batch()
        self._mask.download(self.stream)
        self.stream.synchronize()
        arrays = {**self._outputs.arrays, MASK: self._mask.host}
        return {name: arrays[name].copy() for name in self.spec.outputs}

    def launch_batch(self) -> None:
        """Start the network on `host_views`, without waiting. Several back ends' streams overlap."""
        self._check_open()
        self._launch_batch()

    def close(self) -> None:
        self._mask_ring.close()
        self._finalizer()

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise LaneError("the detector is closed")
