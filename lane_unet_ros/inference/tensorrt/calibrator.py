"""Implicit INT8, which TensorRT 10 has and 11 has not."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.tensorrt import cuda, library
from lane_unet_ros.inference.tensorrt.calibration_cache import format_cache


def create_calibrator(
    exit_stack: ExitStack, scales: dict[str, float] | None, views: Iterable[np.ndarray] = ()
) -> Any:
    """Return a calibrator that supplies `scales`, or else feeds `views` and stores `written_cache`."""
    trt = library.load_tensorrt()
    if not hasattr(trt, "IInt8EntropyCalibrator2"):
        raise LaneError(
            f"{library.get_version()} has no calibrators; "
            "give it an INT8 model from `lane-unet-train quantize`"
        )
    remaining_views = iter(views)

    class Calibrator(trt.IInt8EntropyCalibrator2):  # type: ignore[name-defined]
        written_cache = b""
        stream_and_buffer: tuple[cuda.Stream, cuda.Buffer] | None = None

        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: list[str]) -> list[int] | None:
            if (view := next(remaining_views, None)) is None:
                return None
            stream, buffer = self.stream_and_buffer = self.stream_and_buffer or (
                cuda.Stream(exit_stack),
                cuda.Buffer(exit_stack, view.shape, np.float32),
            )
            buffer.host[:] = view
            buffer.upload(stream)
            stream.synchronize()
            return [buffer.device]

        def read_calibration_cache(self) -> bytes | None:
            return format_cache(scales, trt.__version__) if scales else None

        def write_calibration_cache(self, cache: Any) -> None:
            self.written_cache = bytes(cache)

    return Calibrator()


def enable_implicit_int8(config: Any, calibrator: Any, profile: Any) -> None:
    trt = library.load_tensorrt()
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = calibrator
    library.require(config.set_calibration_profile(profile), "set the calibration profile")


def pin_reduction_to_fp32(config: Any, network: Any, logit_names: Collection[str]) -> None:
    """Keep the heads' logits, and every layer computed from them, out of INT8.

    With 255 levels over the input's width, a column would be resolved to 2 pixels at best.
    """
    trt = library.load_tensorrt()
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    reduction_tensors = set(logit_names)
    for layer in map(network.get_layer, range(network.num_layers)):  # in topological order
        inputs = [tensor for tensor in map(layer.get_input, range(layer.num_inputs)) if tensor is not None]
        outputs = list(map(layer.get_output, range(layer.num_outputs)))
        if any(tensor.name in reduction_tensors for tensor in inputs):
            reduction_tensors.update(tensor.name for tensor in outputs)
            if outputs[0].dtype == trt.float32:  # shapes and comparisons refuse a float precision
                layer.precision = trt.float32
        for index, tensor in enumerate(outputs):
            if tensor.name in reduction_tensors and tensor.dtype == trt.float32:
                layer.set_output_type(index, trt.float32)
