"""Builds engines from model files."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.model_file import get_heads, read_model
from lane_unet_ros.inference.onnx_schema import ModelProto, TensorProto
from lane_unet_ros.inference.tensorrt import cuda, library
from lane_unet_ros.inference.tensorrt.calibration_cache import read_cache
from lane_unet_ros.inference.tensorrt.calibrator import (
    create_calibrator,
    enable_implicit_int8,
    pin_reduction_to_fp32,
)
from lane_unet_ros.inference.tensorrt.engine_file import Engine
from lane_unet_ros.inference.tensorrt.half import convert_to_half
from lane_unet_ros.inference.tensorrt.library import require

BatchSizes = tuple[int, int, int]  # minimum, optimal and maximum
DEFAULT_BATCH_SIZES = (1, 4, 8)
SINGLE_FRAME = (1, 1, 1)


def build_engine(
    path: Path,
    precision: str | None = None,
    batch_sizes: BatchSizes = DEFAULT_BATCH_SIZES,
    calibration_cache: Path | None = None,
    timing_cache: Path | None = None,
    compute_capability: int | None = None,
) -> Engine:
    """Return an engine for this GPU. TensorRT-RTX needs none, given a `compute_capability` such as 86."""
    model, spec = read_model(path)
    precision = precision or ("int8" if calibration_cache else spec.precision)
    if spec.precision == "int8" and (precision != "int8" or calibration_cache):
        raise LaneError(
            f"{path} is quantized already; FP16, FP32 and calibration caches need the float model"
        )
    if (spec.precision, precision, bool(calibration_cache)) == ("fp32", "int8", False):
        raise LaneError(f"{path} is a float model; INT8 needs the quantized model or a calibration cache")
    if calibration_cache and precision != "int8":
        raise LaneError(f"a calibration cache is for INT8, not {precision}")
    scales = read_cache(calibration_cache) if calibration_cache else None
    convolution_inputs = [node.input[0] for node in model.graph.node if node.op_type == "Conv"]
    if scales and (missing_tensors := [name for name in convolution_inputs if name not in scales]):
        raise LaneError(f"{calibration_cache} is for another model: it has no scale for {missing_tensors[0]}")
    gpu = f"sm_{compute_capability}" if compute_capability else cuda.get_gpu_name()

    with ExitStack() as exit_stack:
        calibrator = create_calibrator(exit_stack, scales) if scales else None
        model = convert_to_half(model) if precision == "fp16" else model
        plan = build_plan(model, batch_sizes, calibrator, timing_cache, compute_capability)
    spec = replace(spec, precision=precision)
    return Engine(plan, spec, library.get_version(), gpu, str(path), batch_sizes[-1])


def calibrate(path: Path, views: Iterable[np.ndarray]) -> bytes:
    """Return a calibration cache for a float model, from TensorRT 10's entropy calibrator."""
    model, spec = read_model(path)
    if spec.precision != "fp32":
        raise LaneError(f"{path} is quantized already; calibration needs the float model")
    # The calibrator is fed floats. Every tensor keeps its name, so the cache fits the model itself.
    model = copy.deepcopy(model)
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    with ExitStack() as exit_stack:
        calibrator = create_calibrator(exit_stack, None, views)
        build_plan(model, SINGLE_FRAME, calibrator)
        return bytes(require(calibrator.written_cache or None, "calibrate"))


def build_plan(
    model: ModelProto,
    batch_sizes: BatchSizes,
    calibrator: Any = None,
    timing_cache: Path | None = None,
    compute_capability: int | None = None,
) -> bytes:
    """Return TensorRT's serialized engine for any ONNX model with one input."""
    trt = library.load_tensorrt()
    try:
        builder = trt.Builder(library.get_logger())
    except TypeError:  # how the bindings report a constructor that failed
        builder = require(None, "start its builder")
    flags = 0 if calibrator else 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, library.get_logger())
    serialized = model.SerializeToString()
    if not parser.parse(serialized):
        raise LaneError(f"TensorRT cannot read the model: {' '.join(str(parser.get_error(0)).split())}")
    config = require(builder.create_builder_config(), "create a configuration")
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    profile_index = config.add_optimization_profile(_create_profile(builder, model, batch_sizes))
    require(profile_index >= 0, "add the batch profile")
    if calibrator:
        enable_implicit_int8(config, calibrator, _create_profile(builder, model, SINGLE_FRAME))
        pin_reduction_to_fp32(config, network, [head.output[0] for head in get_heads(model)])
    if compute_capability:
        _set_compute_capability(config, compute_capability)
    # TensorRT-RTX times nothing while it builds.
    timings = _load_timing_cache(config, timing_cache) if timing_cache and not library.is_rtx() else None
    plan = bytes(require(builder.build_serialized_network(network, config), "build the engine"))
    if timing_cache and timings is not None:
        write_atomically(timing_cache, bytes(require(timings.serialize(), "save its timings")))
    return plan


def _create_profile(builder: Any, model: ModelProto, batch_sizes: BatchSizes) -> Any:
    image = model.graph.input[0]
    shape = [dimension.dim_value for dimension in image.type.tensor_type.shape.dim[1:]]
    minimum, optimal, maximum = ([size, *shape] for size in batch_sizes)
    profile = builder.create_optimization_profile()
    profile.set_shape(image.name, minimum, optimal, maximum)
    return profile


def _set_compute_capability(config: Any, compute_capability: int) -> None:
    targets = getattr(library.load_tensorrt(), "ComputeCapability", None)
    if (target := getattr(targets, f"SM{compute_capability}", None)) is None:
        raise LaneError(f"{library.get_version()} cannot build for sm_{compute_capability} without that GPU")
    config.num_compute_capabilities = 1
    require(config.set_compute_capability(target, 0), "set the compute capability")


def _load_timing_cache(config: Any, path: Path) -> Any:
    """A cache of another GPU or version is refused, and an empty one replaces it."""
    for content in (path.read_bytes() if path.exists() else b"", b""):
        timings = config.create_timing_cache(content)
        if timings is not None and config.set_timing_cache(timings, False):
            break
    return timings
