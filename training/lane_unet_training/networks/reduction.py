"""From a network's logits to the outputs that a model file declares."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from lane_unet_ros.datasets import class_maps
from lane_unet_ros.model_spec import DRIVABLE, MASK, PAINT, ROAD, ROADSIDE, ROWS
from lane_unet_training.networks.base import NetworkLogits

_PEAK_HALF_WIDTH = 1 / 25  # of the input's width: what a flat outer line spans along a row
_MAX_ROW_COUNT = 50
_MAX_EXPONENT = 30


def reduce_logits(logits: NetworkLogits, input_width: int) -> dict[str, Tensor]:
    """Reduce each slot's row to a sub-pixel column, its probability, and the other logits at that column."""
    slots = logits.slots
    if (stride := int(slots.shape[2]) // _MAX_ROW_COUNT) > 1:
        slots = functional.avg_pool2d(slots, (stride, 1))
    cell_count = int(slots.shape[3])
    cells = torch.arange(cell_count, dtype=torch.float32, device=slots.device)
    peak = slots.amax(-1, keepdim=True)
    odds = (slots - peak).exp()
    # Only the strongest mode counts: the mean of two would be a line that is not there.
    peak_cell = ((slots >= peak) * cells).amax(-1, keepdim=True)  # ArgMax is several times slower
    weights = odds * (_PEAK_HALF_WIDTH * cell_count + 0.5 - (cells - peak_cell).abs()).clamp(0, 1)
    mass = weights.sum(-1, keepdim=True)

    def average_at_peak(values: Tensor) -> Tensor:
        return (weights * values).sum(-1, keepdim=True) / mass

    column = (average_at_peak(cells) + 0.5) * (input_width / cell_count) - 0.5
    probability = mass / (odds.sum(-1, keepdim=True) + (-peak).clamp(max=_MAX_EXPONENT).exp())
    attributes = [average_at_peak(each) for each in logits.attributes] or [mass * 0] * 2
    outputs = {ROWS: torch.cat([column, probability, *attributes], -1), MASK: logits.mask[:, 0]}
    if logits.paint is not None and logits.road is not None:
        outputs |= {PAINT: average_at_peak(logits.paint)[..., 0], ROAD: logits.road}
    return outputs


def classify_road(logits: Tensor) -> Tensor:
    """Return the (B, H, W) most probable classes for `NetworkLogits.road`."""
    drivable, roadside = logits[:, DRIVABLE], logits[:, ROADSIDE]
    classes = torch.where(roadside > 0, class_maps.ROADSIDE, class_maps.OBSTACLE)
    return classes.masked_fill(drivable > roadside.clamp(min=0), class_maps.ROAD)
