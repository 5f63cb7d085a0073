"""One table of model files: size, mac_count, speed and accuracy."""

from __future__ import annotations

import math
from pathlib import Path

import onnx

from lane_unet_ros.evaluation.run import Options, run_model
from lane_unet_ros.evaluation.validation import validate
from lane_unet_ros.inference.model_file import read_model

_METRICS = {
    "Latency, ms": "latency_p50",
    "TuSimple accuracy": "tusimple_accuracy",
    "Pixel IoU": "pixel_iou",
    "F1": "f1",
}


def compare_models(models: list[Path], data: list[Path]) -> str:
    rows = [["Model", "Precision", "Parameters, M", "GMAC", *_METRICS]]
    rows.append(["---"] * len(rows[0]))
    for path in models:
        model, spec = read_model(path)
        run = run_model(data, Options(settings={"model": str(path), "backend": "openvino"}))
        values = {metric.name: metric.value for group in validate(run) for metric in group.metrics}
        parameters, mac_count = count_weights_and_macs(model)
        scores = [f"{values[name]:.3f}" if name in values else "" for name in _METRICS.values()]
        rows.append(
            [
                f"{path.name} ({spec.architecture})",
                spec.precision,
                f"{parameters / 1e6:.2f}",
                f"{mac_count / 1e9:.2f}",
                *scores,
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def count_weights_and_macs(model: onnx.ModelProto) -> tuple[int, int]:
    """The convolutions' weights, and their multiply-adds for one frame."""
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {
        value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*graph.value_info, *graph.output)
    }
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    parameters = mac_count = 0
    for node in graph.node:
        if node.op_type.startswith("Conv"):
            weights = math.prod(shapes[node.input[1]])
            parameters += weights
            mac_count += weights * math.prod(
                shapes[node.output[0] if node.op_type == "Conv" else node.input[0]][2:]
            )
    return parameters, mac_count
