"""The loss terms that the architectures share. Each returns one value for each sample."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from lane_unet_ros.datasets.class_maps import OBSTACLE, PAINT, ROAD, ROADSIDE
from lane_unet_training.data.batch import Batch
from lane_unet_training.data.canvas import UNKNOWN_CLASS
from lane_unet_training.networks.base import LaneNetwork, NetworkLogits, Target
from lane_unet_training.networks.reduction import classify_road

_LINE_STD_CELLS = 0.55  # wide enough for a sub-cell mean, narrow enough to separate far lines
_MASK_HALF_WIDTH_CELLS = 0.75  # a mask 6 input pixels wide
_TYPICAL_ROW_FRACTION, _MAX_ROW_WEIGHT = 0.6, 2.5
MASK_WEIGHT, _ATTRIBUTE_WEIGHT, _PAINT_WEIGHT, ROAD_WEIGHT = 4.0, 0.6, 2.0, 0.7
_ABSENT_DISTANCE_CELLS = 1e4


def compute_losses(network: LaneNetwork, logits: NetworkLogits, batch: Batch) -> Tensor:
    target = _select_target(logits, batch)
    losses = network.compute_lane_loss(logits, target) * batch.has_lane_labels
    if logits.paint is not None and logits.road is not None:
        losses = losses + _PAINT_WEIGHT * _compute_paint_loss(logits.paint, target.classes)
        losses = losses + ROAD_WEIGHT * compute_road_loss(logits.road, target.classes)
    return losses


def compute_line_distances(target: Target, column_count: int) -> Tensor:
    """Return (B, 4, R, C) distances in cells from each cell to each line, along its normal."""
    columns = target.columns * column_count - 0.5
    steps = (columns[..., 1:] - columns[..., :-1]).abs()
    slopes = torch.fmax(functional.pad(steps, (1, 0)), functional.pad(steps, (0, 1))).nan_to_num(0)
    cells = torch.arange(column_count, device=columns.device)
    along_rows = (cells - columns.nan_to_num(-_ABSENT_DISTANCE_CELLS)[..., None]).abs()
    return along_rows * (1 + slopes**2).rsqrt()[..., None]


def compute_row_losses(slots: Tensor, weights: Tensor, target: Target) -> Tensor:
    """Return the (B, 4, R) cross-entropy of each row's softmax against `weights`, or against "absent"."""
    presence = ~target.columns.isnan() * target.probabilities[..., None]
    log_normalizer = functional.softplus(slots.logsumexp(-1))
    return log_normalizer - presence * (weights * slots).sum(-1) / (weights.sum(-1) + 1e-9)


def compute_dense_lane_loss(logits: NetworkLogits, target: Target) -> Tensor:
    """Return the loss of the rows, the mask and the attributes."""
    distances = compute_line_distances(target, logits.slots.shape[-1])
    weights = (distances.clamp(max=6) ** 2 * (-0.5 / _LINE_STD_CELLS**2)).exp()
    # Outer lines cross few rows but count as much: rows are weighted by inverse frequency.
    is_present = ~target.columns.isnan()
    row_fractions = is_present.float().mean(-1, keepdim=True).clamp(min=1e-3)
    row_weights = torch.where(
        is_present, (_TYPICAL_ROW_FRACTION / row_fractions).clamp(1, _MAX_ROW_WEIGHT), 1.0
    )
    row_loss = (compute_row_losses(logits.slots, weights, target) * row_weights).mean((1, 2))

    coverage = (_MASK_HALF_WIDTH_CELLS + 0.5 - distances).clamp(0, 1) * target.probabilities[..., None, None]
    mask_loss = _compute_cross_entropy(logits.mask, coverage.amax(1, keepdim=True)).mean((1, 2, 3))

    normalized_weights = weights / (weights.sum(-1, keepdim=True) + 1e-3)
    on_lines = torch.einsum("bsrc,bkrc->bskr", normalized_weights, torch.cat(logits.attributes, 1))
    expected = target.attributes[..., None].expand_as(on_lines)
    is_known = (expected >= 0) & is_present[:, :, None]
    attribute_loss = (_compute_cross_entropy(on_lines, expected.clamp(min=0)) * is_known).mean((1, 2, 3))
    return row_loss + MASK_WEIGHT * mask_loss + _ATTRIBUTE_WEIGHT * attribute_loss


@torch.no_grad()
def _select_target(logits: NetworkLogits, batch: Batch) -> Target:
    """Return the lines in their own slots, or shifted by `slot_shift` if the network is closer to that."""
    slot_count, row_count, cell_count = logits.slots.shape[1:]
    samples = torch.arange(len(batch.columns), device=batch.columns.device)[:, None]
    own_lines = torch.arange(1, slot_count + 1, device=samples.device).expand(len(samples), -1)
    shifted_lines = own_lines + batch.slot_shift[:, None]

    def measure_support(lines: Tensor) -> Tensor:
        columns = functional.interpolate(batch.columns[samples, lines], row_count)
        cells = (columns.nan_to_num(0) * cell_count).long().clamp(0, cell_count - 1)
        return (logits.slots.gather(-1, cells[..., None])[..., 0].sigmoid() * ~columns.isnan()).sum((1, 2))

    is_shifted = measure_support(shifted_lines) > measure_support(own_lines)
    lines = torch.where(is_shifted[:, None], shifted_lines, own_lines)
    return Target(
        batch.columns[samples, lines],
        batch.probabilities[samples, lines],
        batch.attributes[samples, lines],
        batch.classes,
    )


def _compute_paint_loss(logits: Tensor, classes: Tensor) -> Tensor:
    # A line's column may be a cell off its paint, so the target is dilated along the rows.
    is_paint = functional.adaptive_max_pool2d((classes == PAINT).float(), tuple(logits.shape[2:]))
    losses = _compute_cross_entropy(logits, functional.max_pool2d(is_paint, (1, 3), 1, (0, 1)))
    is_known = functional.interpolate((classes != UNKNOWN_CLASS).float(), logits.shape[2:], mode="area") == 1
    return (losses * is_known).mean((1, 2, 3))


def compute_road_loss(logits: Tensor, classes: Tensor) -> Tensor:
    one_hot = torch.cat([_is_drivable(classes), classes == ROADSIDE, classes == OBSTACLE], 1)
    # The logits are upsampled as the detector does it, so that they learn to place edges within a cell.
    logits = functional.interpolate(logits, scale_factor=2.0, mode="bilinear")
    expected = functional.interpolate(one_hot.float(), logits.shape[2:], mode="area")
    return -(expected * functional.pad(logits, (0, 0, 0, 0, 0, 1)).log_softmax(1)).sum(1).mean((1, 2))


def compute_road_overlap(logits: Tensor, classes: Tensor) -> Tensor:
    """Return the pixel counts of the intersection and the union of the predicted and the labelled road."""
    predicted = classify_road(functional.interpolate(logits, classes.shape[2:], mode="bilinear")) == ROAD
    expected = _is_drivable(classes)[:, 0]
    return torch.stack([(predicted & expected).sum(), (predicted | expected).sum()])


def _is_drivable(classes: Tensor) -> Tensor:
    return (classes == ROAD) | (classes == PAINT)


def _compute_cross_entropy(logits: Tensor, expected: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, expected, reduction="none")
