"""Engines built once for each model, TensorRT version and GPU."""

from __future__ import annotations

import hashlib
import logging
from pathlib import Path

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.model_file import read_bytes
from lane_unet_ros.inference.tensorrt import cuda, library
from lane_unet_ros.inference.tensorrt.builder import DEFAULT_BATCH_SIZES, SINGLE_FRAME, build_engine
from lane_unet_ros.inference.tensorrt.engine_file import Engine, is_engine

_log = logging.getLogger("lane_unet_ros")


def get_timing_cache_path(cache_directory: Path) -> Path:
    digest = _compute_digest(library.get_version().encode(), cuda.get_gpu_name().encode())
    return cache_directory / f"timings-{digest}.cache"


def get_kernel_cache_path(cache_directory: Path, engine: Engine) -> Path:
    return cache_directory / f"kernels-{_compute_digest(engine.plan)}.cache"


def load_engine(path: Path, cache_directory: Path, calibration_cache: Path | None, batch_size: int) -> Engine:
    """Return the engine file at `path`, or the engine of the model there."""
    tensorrt, gpu = library.get_version(), cuda.get_gpu_name()
    if is_engine(path):
        engine = Engine.read(path)
        engine.check_compatibility(path, tensorrt, gpu)
        return engine
    # One camera gets kernels tuned for one frame.
    batch_sizes = SINGLE_FRAME if batch_size == 1 else DEFAULT_BATCH_SIZES
    scales = read_bytes(calibration_cache) if calibration_cache else b""
    digest = _compute_digest(read_bytes(path), scales, repr((tensorrt, gpu, batch_sizes)).encode())
    # The suffix retires the engines that were built without the FP32 reduction.
    engine_path = cache_directory / f"{path.stem}-{digest}{'-fp32-rows' if scales else ''}.engine"
    if engine_path.exists():
        try:
            return Engine.read(engine_path)
        except LaneError as error:
            _log.warning("%s", error)
    _log.warning("building a TensorRT engine for %s; this can take minutes, once", gpu)
    engine = build_engine(path, None, batch_sizes, calibration_cache, get_timing_cache_path(cache_directory))
    engine.write(engine_path)
    return engine


def _compute_digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:20]
