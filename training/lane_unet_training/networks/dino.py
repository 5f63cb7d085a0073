"""The labelling teacher: a frozen DINOv2 with low-rank adapters (LoRA), under a convolutional decoder."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from lane_unet_training.networks.base import LaneNetwork, NetworkLogits, Residual, Target, create_conv_bn_relu
from lane_unet_training.networks.dino_backbone import DinoBackbone, DinoConfig
from lane_unet_training.networks.fast import FastUNet, create_head, split_head_logits
from lane_unet_training.networks.losses import compute_dense_lane_loss

_BACKBONE = DinoConfig("facebook/dinov2-base", 768, grid=(15, 40), feature_depths=(4, 8, 12), adapter_rank=16)


class DinoTeacher(LaneNetwork):
    layout, row_stride, is_exportable = FastUNet.layout, FastUNet.row_stride, False

    def __init__(self) -> None:
        super().__init__()
        self.encoder = DinoBackbone(_BACKBONE)
        # DINOv2 recognises the lines, and a shallow stem locates them.
        widths = (48, 96, 192)  # at strides 4 and 8, and on the patches
        self.stem = nn.ModuleList(
            [create_conv_bn_relu(3, widths[0], 4, 4), create_conv_bn_relu(*widths[:2], 3, 2)]
        )
        self.project = nn.Sequential(
            create_conv_bn_relu(_BACKBONE.channel_count, widths[2], 1),
            Residual(widths[2], widths[2], 1, dilation=2),
        )
        self.narrow = nn.ModuleList(create_conv_bn_relu(widths[k + 1], widths[k], 1) for k in (1, 0))
        self.refine = nn.ModuleList(Residual(widths[k], widths[k], 1) for k in (1, 0))
        self.head, self.road_head = create_head(widths[0], has_paint=True), nn.Conv2d(widths[1], 2, 1)

    def load_backbone(self) -> None:
        assert isinstance(self.encoder, DinoBackbone)
        self.encoder.load_pretrained_weights()

    def forward(self, image: Tensor) -> NetworkLogits:
        skips = [fine := self.stem[0](image - 128), self.stem[1](fine)]
        features = self.project(self.encoder(image))
        decoded = []
        for narrow, refine, skip in zip(self.narrow, self.refine, skips[::-1], strict=True):
            upsampled = functional.interpolate(narrow(features), skip.shape[2:], mode="bilinear")
            decoded.append(features := refine(upsampled + skip))
        return split_head_logits(self.head(features), self.road_head(decoded[0]))

    def compute_lane_loss(self, logits: NetworkLogits, target: Target) -> Tensor:
        return compute_dense_lane_loss(logits, target)
