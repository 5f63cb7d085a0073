"""A float model as an INT8 one, with TensorRT's calibration cache beside it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from tqdm import tqdm

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.model_file import read_model, write_model
from lane_unet_ros.inference.openvino_backend import OpenVinoBackend
from lane_unet_ros.inference.tensorrt.calibration_cache import format_cache
from lane_unet_ros.model_spec import COLUMN, PROBABILITY, ModelSpec
from lane_unet_training.data.calibration_frames import select_calibration_views
from lane_unet_training.data.sources import Source
from lane_unet_training.qdq import insert_qdq, measure_scales
from lane_unet_training.rounding import remove_rounding_ties

_SENSITIVITY_FRAMES = 32


def quantize_model(
    path: Path,
    sources: list[Source],
    out: Path,
    frames: int,
    float_layers: Collection[str],
    fine_tune_steps: int | None,
    sensitivity: bool,
    worker_count: int,
) -> None:
    if path.suffix.lower() == ".onnx":
        model, spec = read_model(path)
    else:
        from lane_unet_training import fine_tune  # only a checkpoint needs torch
        from lane_unet_training.export import load_float_model

        network, model, spec = load_float_model(path)
    if spec.precision != "fp32":
        raise LaneError(f"{path} is quantized already")
    layers = [node.name for node in model.graph.node if node.op_type.startswith("Conv")]
    if unknown := set(float_layers) - set(layers):
        raise LaneError(f"the model has no layer {min(unknown)}; --sensitivity lists them")

    views = select_calibration_views(sources, spec.layout, frames)
    scales = measure_scales(model, tqdm(views, "calibrating", unit="frame", disable=None))
    if sensitivity:
        print(_tabulate_sensitivity(model, spec, scales, layers, views[:_SENSITIVITY_FRAMES]))
    if fine_tune_steps:
        model = fine_tune.fine_tune_network(
            network, scales, float_layers, sources, fine_tune_steps, worker_count
        )
    quantized = remove_rounding_ties(insert_qdq(model, scales, float_layers))
    write_model(out, quantized, replace(spec, precision="int8"))
    write_atomically(out.with_suffix(".cache"), format_cache(scales))


def _tabulate_sensitivity(
    model: onnx.ModelProto,
    spec: ModelSpec,
    scales: dict[str, float],
    layers: list[str],
    views: list[np.ndarray],
) -> str:
    """How far the rows move from FP32 with each layer alone in INT8, worst first."""

    def compute_rows(variant: onnx.ModelProto) -> np.ndarray:
        backend, rows = OpenVinoBackend(variant, spec), []
        for view in views:
            rows.append(backend.run_batch(view[None])["rows"])
        return np.concatenate(rows)

    reference = compute_rows(model)
    on_lines = reference[..., PROBABILITY] >= np.percentile(reference[..., PROBABILITY], 70)
    variants = {layer: set(layers) - {layer} for layer in layers}
    variants["all"] = set()
    table = []
    for name, float_layers in tqdm(variants.items(), "sensitivity", disable=None):
        change = np.abs(
            compute_rows(insert_qdq(model, scales, float_layers, skips=name == "all")) - reference
        )
        table.append((change[on_lines][:, COLUMN].mean(), change[..., PROBABILITY].mean(), name))
    lines = [
        f"| {name} | {column:.3f} | {probability:.4f} |"
        for column, probability, name in sorted(table, reverse=True)
    ]
    return "\n".join(
        ["| Layer in INT8 | Column shift, view px | Probability shift |", "|---|---|---|", *lines]
    )
