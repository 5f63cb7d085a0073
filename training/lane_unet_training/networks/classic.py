"""The classic U-Net: GroupNorm, joined skips, and a class for background and each of four lines."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from lane_unet_ros.model_spec import InputLayout
from lane_unet_training.networks.base import LaneNetwork, NetworkLogits, Target
from lane_unet_training.networks.losses import (
    compute_line_distances,
)

_WIDTHS = (32, 48, 64, 96)
_MASK_HALF_WIDTH = 8 / 1280  # of the image's width


class _Excite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, channels // 4, 1),
            nn.ReLU(),
            nn.Conv2d(channels // 4, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features)


class _GroupNorm(nn.GroupNorm):
    """Outside training it averages one axis at a time: one float32 sum of millions is off by 1e-3."""

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            return super().forward(features)

        def compute_group_mean(values: Tensor) -> Tensor:
            channels = values.mean(3).mean(2).reshape(-1, self.num_groups, size)
            return channels.mean(2, keepdim=True).repeat(1, 1, size).reshape(-1, self.num_channels, 1, 1)

        size = self.num_channels // self.num_groups
        centred = features - compute_group_mean(features)
        gain = self.weight[:, None, None] / (compute_group_mean(centred * centred) + self.eps).sqrt()
        return centred * gain + self.bias[:, None, None]


def _create_double_conv(inputs: int, outputs: int, excite: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv2d(width, outputs, 3, padding=1), _GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, _Excite(outputs) if excite else nn.Identity())


class ClassicUNet(LaneNetwork):
    layout = InputLayout.create(1280, 400, crop_top=320 / 720)
    row_stride = 1

    def __init__(self, transposed: bool = False, excite: bool = False) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(_WIDTHS))
        self.encoder: nn.ModuleList = nn.ModuleList(
            [_create_double_conv(3, _WIDTHS[0], excite)]
            + [nn.Sequential(nn.MaxPool2d(2), _create_double_conv(a, b, excite)) for a, b in pairs]
        )
        self.widen = nn.ModuleList(
            nn.ConvTranspose2d(b, b, 2, 2) if transposed else nn.Upsample(scale_factor=2.0, mode="bilinear")
            for _, b in pairs[::-1]
        )
        self.refine = nn.ModuleList(_create_double_conv(a + b, a, excite) for a, b in pairs[::-1])
        self.head = nn.Conv2d(_WIDTHS[0], 5, 1)

    def forward(self, image: Tensor) -> NetworkLogits:
        features, skips = (image - 128) / 64, []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for widen, refine, skip in zip(self.widen, self.refine, skips[-2::-1], strict=True):
            features = refine(torch.cat([widen(features), skip], 1))
        logits = self.head(features).float()
        slots = logits[:, 1:] - logits[:, :1]
        return NetworkLogits(slots, slots.amax(1, keepdim=True))

    def compute_lane_loss(self, logits: NetworkLogits, target: Target) -> Tensor:
        columns = logits.slots.shape[-1]
        distance, nearest = compute_line_distances(target, columns).min(1)
        classes = torch.where(distance < _MASK_HALF_WIDTH * columns, nearest + 1, 0)
        # Inverse frequency, bounded as in ENet, so that an absent class has no infinite weight.
        frequency = torch.bincount(classes.flatten(), minlength=5) / classes.numel()
        weights = 1 / torch.log(1.1 + frequency)
        class_logits = functional.pad(logits.slots, (0, 0, 0, 0, 1, 0))
        return functional.cross_entropy(class_logits, classes, weights, reduction="none").mean((1, 2))
