"""A checkpoint as the float ONNX file that the detector loads."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxslim
import torch
from torch import Tensor, nn

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.model_file import write_model
from lane_unet_ros.inference.openvino_backend import OpenVinoBackend
from lane_unet_ros.model_spec import INPUT, PAINT, PROBABILITY, ROWS, ModelSpec
from lane_unet_ros.rendering.stills import create_random_still
from lane_unet_training.checkpoint import load_checkpoint
from lane_unet_training.networks import LaneNetwork
from lane_unet_training.networks.reduction import reduce_logits

TOLERANCE = 1e-3
_CHECKED_FRAME_COUNT = 2


class DeployedNetwork(nn.Module):
    """Takes the view as uint8, and reduces each row to a few numbers so that little is downloaded."""

    def __init__(self, network: LaneNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return reduce_logits(self.network(image.float().permute(0, 3, 1, 2)), self.network.layout.width)


def to_onnx(network: LaneNetwork) -> onnx.ModelProto:
    example = torch.zeros(2, network.layout.height, network.layout.width, 3, dtype=torch.uint8)
    deployed, stream = DeployedNetwork(network).eval(), io.BytesIO()
    with torch.no_grad():
        output_names = list(deployed(example))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is the one that writes opset 17
        torch.onnx.export(
            deployed,
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=output_names,
            dynamic_axes={name: {0: "batch"} for name in (INPUT, *output_names)},
            opset_version=17,
            dynamo=False,
        )
    return onnxslim.slim(onnx.load_model_from_string(stream.getvalue()))


def load_float_model(checkpoint: Path) -> tuple[LaneNetwork, onnx.ModelProto, ModelSpec]:
    """`export` and `quantize` both start here, so that a calibration cache fits the exported model."""
    network, content = load_checkpoint(checkpoint)
    if not network.is_exportable:
        raise LaneError(f"{checkpoint} is a teacher, which only labels: give it to `label --model`")
    network.equalize_channels()
    model = to_onnx(network)
    outputs = tuple(each.name for each in model.graph.output)
    return network, model, ModelSpec(content["architecture"], "fp32", network.layout, outputs)


def export_model(checkpoint: Path, out: Path) -> float:
    """Write the model, and return how far it is from PyTorch on rendered frames."""
    network, model, spec = load_float_model(checkpoint)
    difference = _measure_difference(network, OpenVinoBackend(model, spec, batch=_CHECKED_FRAME_COUNT))
    if not difference <= TOLERANCE:
        raise LaneError(f"the exported model differs from PyTorch by {difference:.2g}, over {TOLERANCE}")
    write_model(out, model, spec)
    return difference


@torch.no_grad()
def _measure_difference(network: LaneNetwork, backend: OpenVinoBackend) -> float:
    size = (network.layout.width, network.layout.height)
    stills = (create_random_still(0, index) for index in range(_CHECKED_FRAME_COUNT))
    views = np.array([cv2.resize(renderer.draw(scene, pose), size) for renderer, scene, pose in stills])
    expected = {
        name: each.numpy() for name, each in DeployedNetwork(network).eval()(torch.from_numpy(views)).items()
    }
    exported = backend.run_batch(views)
    errors = {name: np.abs(exported[name] - each) for name, each in expected.items()}
    # On a row with no line, the peak is a tie among noise, which either side may break.
    is_on_line = np.maximum(expected[ROWS], exported[ROWS])[..., PROBABILITY] > 0.5
    errors[ROWS] = errors[ROWS] / (size[0], 1, 1, 1)
    for name in {ROWS, PAINT} & errors.keys():
        errors[name] = errors[name][is_on_line]
    return float(max(each.max(initial=0) for each in errors.values()))
