"""A ResNet-style row classifier: for each line and row, which of 160 cells holds it."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from lane_unet_ros.model_spec import InputLayout
from lane_unet_training.networks.base import LaneNetwork, NetworkLogits, Residual, Target, create_conv_bn_relu
from lane_unet_training.networks.losses import (
    compute_line_distances,
    compute_row_losses,
)

_ROWS, _CELLS, _HIDDEN = 40, 160, 48


class RowClassifier(LaneNetwork):
    layout = InputLayout.create(640, 320, crop_top=0.2)
    row_stride = 8

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(create_conv_bn_relu(3, 32, 5, 2), nn.MaxPool2d(2), Residual(32, 32, 1))
        self.encoder: nn.ModuleList = nn.ModuleList(
            [stem]
            + [
                nn.Sequential(Residual(a, b, 2), Residual(b, b, 1))
                for a, b in ((32, 48), (48, 80), (80, 128))
            ]
        )
        self.squeeze = create_conv_bn_relu(128, 8, 1)
        self.hidden = create_conv_bn_relu(8 * 10 * 20, _HIDDEN, 1)
        self.head = nn.Conv2d(_HIDDEN, 4 * _ROWS * _CELLS, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -5.0)

    def forward(self, image: Tensor) -> NetworkLogits:
        features = image - 128
        for stage in self.encoder:
            features = stage(features)
        features = self.squeeze(features)
        if self.training:  # the low-resolution stage has a smaller grid
            features = functional.interpolate(features, (10, 20), mode="bilinear")
        logits = self.head(self.hidden(features.reshape(-1, 8 * 10 * 20, 1, 1)))
        slots = logits.float().reshape(-1, 4, _ROWS, _CELLS)
        return NetworkLogits(slots, slots.amax(1, keepdim=True))

    def compute_lane_loss(self, logits: NetworkLogits, target: Target) -> Tensor:
        if target.columns.shape[-1] != _ROWS:
            target = target._replace(columns=functional.interpolate(target.columns, _ROWS, mode="linear"))
        weights = (-0.5 * compute_line_distances(target, _CELLS).clamp(max=9) ** 2).exp()
        classification = compute_row_losses(logits.slots, weights, target).mean((1, 2))

        is_present = ~target.columns.isnan()
        columns = (logits.slots.softmax(-1) * torch.arange(_CELLS, device=is_present.device)).sum(-1)
        triples = is_present[..., :-2] & is_present[..., 1:-1] & is_present[..., 2:]
        structure = (columns.diff(2).abs() * triples).mean((1, 2))

        exists = logits.slots.logsumexp(-1).amax(-1)
        existence = functional.binary_cross_entropy_with_logits(
            exists, is_present.any(-1).float(), reduction="none"
        )
        return classification + 0.05 * structure + 0.1 * existence.mean(1)
