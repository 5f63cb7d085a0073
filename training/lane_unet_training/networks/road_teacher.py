"""A teacher of the drivable area that a CPU can train: `fast`, whose road head also reads a frozen DINOv2."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from lane_unet_training.networks.dino_backbone import DinoBackbone, DinoConfig
from lane_unet_training.networks.fast import FastUNet
from lane_unet_training.networks.road_heads import PretrainedRoadHead

_BACKBONE = DinoConfig("facebook/dinov2-small", 384, grid=(12, 28), feature_depths=(9, 12), adapter_rank=0)


class RoadTeacher(FastUNet):
    is_exportable = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.backbone = DinoBackbone(_BACKBONE).requires_grad_(False)
        self.road_head = PretrainedRoadHead(self.widths[1], self.widths[2], _BACKBONE.channel_count)

    def load_backbone(self) -> None:
        self.backbone.load_pretrained_weights()

    def extract_features(self, image: Tensor, has_road: bool = True) -> tuple[Tensor, list[Tensor]]:
        lane_features, road_features = super().extract_features(image, has_road)
        return lane_features, [*road_features, self.backbone(image)] if has_road else []
