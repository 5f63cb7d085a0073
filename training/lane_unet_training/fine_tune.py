"""Quantization-aware fine-tuning: with its rounding in the loop, the network learns its own float outputs."""

from __future__ import annotations

import copy
from collections.abc import Collection
from functools import partial

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval, parametrize
from tqdm import tqdm

from lane_unet_training.data.loader import CanvasDataset, iterate_batches
from lane_unet_training.data.sources import Source
from lane_unet_training.device import select_device
from lane_unet_training.export import to_onnx
from lane_unet_training.networks import LaneNetwork
from lane_unet_training.networks.base import NetworkLogits
from lane_unet_training.networks.losses import MASK_WEIGHT, ROAD_WEIGHT
from lane_unet_training.optimizers import compute_learning_rate
from lane_unet_training.qdq import WEIGHT_LIMIT

_BATCH_SIZE = 12
_RELATIVE_RATE = 7e-4  # of each tensor's size: folded batch norms leave the layers on unlike scales


class _QuantizedWeight(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, weight: Tensor) -> Tensor:
        scale = weight.detach().abs().amax((1 - self.axis, 2, 3), keepdim=True).clamp(min=1e-8) / WEIGHT_LIMIT
        return weight + ((weight / scale).round() * scale - weight).detach()


def _quantize_input(scale: float, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(inputs[0], scale, 0, -128, 127)


def _compute_distillation_loss(logits: NetworkLogits, float_logits: NetworkLogits) -> Tensor:
    """Return the cross-entropy against the float outputs. Labels would add their noise to the rounding's."""

    def compare_softmaxes(actual: Tensor, expected: Tensor) -> Tensor:
        actual, expected = (functional.pad(each, (0, 1)).log_softmax(-1) for each in (actual, expected))
        return -(expected.exp() * actual).sum(-1).mean()

    compare_sigmoids = functional.binary_cross_entropy_with_logits
    on_line = float_logits.mask.sigmoid()
    loss = compare_softmaxes(logits.slots, float_logits.slots) + MASK_WEIGHT * compare_sigmoids(
        logits.mask, on_line
    )
    along_lines = zip(
        (*logits.attributes, logits.paint), (*float_logits.attributes, float_logits.paint), strict=True
    )
    for actual, expected in along_lines:
        if actual is not None and expected is not None:
            loss = loss + MASK_WEIGHT * compare_sigmoids(actual, expected.sigmoid(), on_line)
    if logits.road is not None and float_logits.road is not None:
        loss = loss + ROAD_WEIGHT * compare_softmaxes(
            logits.road.movedim(1, -1), float_logits.road.movedim(1, -1)
        )
    return loss


def fine_tune_network(
    network: LaneNetwork,
    scales: dict[str, float],
    float_layers: Collection[str],
    sources: list[Source],
    steps: int,
    worker_count: int,
) -> onnx.ModelProto:
    """The float graph with weights that suit these activation scales."""
    float_network = copy.deepcopy(network).eval()
    for block in network.eval().modules():
        if isinstance(block, nn.Sequential) and len(block) > 1 and isinstance(block[1], nn.BatchNorm2d):
            block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var]
    layers, hooks = [], []
    for node in to_onnx(network).graph.node:
        if node.op_type.startswith("Conv") and node.name not in float_layers:
            layer = network.get_submodule(node.input[1].removeprefix("network.").removesuffix(".weight"))
            parametrize.register_parametrization(
                layer, "weight", _QuantizedWeight(int(node.op_type == "ConvTranspose"))
            )
            hooks.append(layer.register_forward_pre_hook(partial(_quantize_input, scales[node.input[0]])))
            layers.append(layer)

    device = select_device()
    network.to(device)
    float_network.to(device)
    peaks = [_RELATIVE_RATE * each.detach().abs().mean().item() for each in network.parameters()]
    optimizer = torch.optim.Adam([{"params": [each]} for each in network.parameters()])
    layout = network.layout
    batches = iterate_batches(CanvasDataset(sources, layout), device, _BATCH_SIZE, [1], 0, worker_count)
    for step in tqdm(range(steps), "fine-tuning", unit="step", disable=None):
        images = next(batches)((layout.width, layout.height), layout.height // network.row_stride).images
        images = images.contiguous(memory_format=torch.channels_last)
        optimizer.zero_grad()
        with torch.no_grad():
            float_logits = float_network(images)
        _compute_distillation_loss(network(images), float_logits).backward()
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            group["lr"] = compute_learning_rate(peak, step, step / steps)
        optimizer.step()

    for layer, hook in zip(layers, hooks, strict=True):
        parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
        hook.remove()
    return to_onnx(network.cpu())
