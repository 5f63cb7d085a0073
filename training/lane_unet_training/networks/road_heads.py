"""Heads for the drivable area. Each takes feature maps and returns `NetworkLogits.road`.

The first three maps are the encoder's at strides 8 and 16, and the decoder's at stride 16.
"""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from lane_unet_training.networks.base import Residual, create_conv_bn_relu


class ShallowRoadHead(nn.Module):
    """Enough for a robot's track."""

    def __init__(self, fine_channels: int, coarse_channels: int) -> None:
        super().__init__()
        self.coarse = nn.Sequential(
            create_conv_bn_relu(coarse_channels, fine_channels, 1),
            create_conv_bn_relu(fine_channels, fine_channels, dilation=2),
        )
        self.fine = create_conv_bn_relu(fine_channels, fine_channels, 1)
        self.refine = create_conv_bn_relu(fine_channels, fine_channels, 1)
        self.classify = nn.Conv2d(fine_channels, 2, 3, padding=1)

    def forward(self, fine: Tensor, _: Tensor, decoded: Tensor) -> Tensor:
        context = functional.interpolate(self.coarse(decoded), scale_factor=2.0)
        return self.classify(self.refine(context + self.fine(fine)))


class DeepRoadHead(nn.Module):
    """A U-Net of its own: features that suit lines say little of vehicles, bonnets and pavements."""

    def __init__(self, fine_channels: int, coarse_channels: int) -> None:
        super().__init__()
        block, width, deep_width = create_conv_bn_relu, 3 * fine_channels // 2, 2 * fine_channels
        self.encoded, self.decoded = block(coarse_channels, width, 1), block(coarse_channels, width, 1)
        self.deep = nn.Sequential(
            block(width, deep_width, 3, 2),
            Residual(deep_width, deep_width, 1),
            Residual(deep_width, deep_width, 1, dilation=3),
            block(deep_width, width, 1),
        )
        self.coarse = nn.Sequential(block(width, width), block(width, fine_channels, 1))
        self.fine, self.refine = block(fine_channels, fine_channels, 1), block(fine_channels, fine_channels)
        self.classify = nn.Conv2d(fine_channels, 2, 3, padding=1)

    def forward(self, fine: Tensor, encoded: Tensor, decoded: Tensor) -> Tensor:
        # This ReLU changes no value. It marks the sum as a feature map, which `quantize` stores in INT8.
        merged = functional.relu(self.encoded(encoded) + self.decoded(decoded))
        coarse = self.coarse(functional.interpolate(self.deep(merged), scale_factor=2.0) + merged)
        return self.classify(self.refine(functional.interpolate(coarse, scale_factor=2.0) + self.fine(fine)))


class PretrainedRoadHead(ShallowRoadHead):
    """Adds a pretrained backbone's features, which are a fourth map of any size, to the decoder's."""

    def __init__(self, fine_channels: int, coarse_channels: int, backbone_channels: int) -> None:
        super().__init__(fine_channels, coarse_channels)
        self.project = nn.Sequential(
            nn.Dropout2d(0.25),
            create_conv_bn_relu(backbone_channels, coarse_channels, 1),
            create_conv_bn_relu(coarse_channels, coarse_channels)[:2],
        )
        self.refine = create_conv_bn_relu(fine_channels, fine_channels)

    def forward(self, fine: Tensor, encoded: Tensor, decoded: Tensor, pretrained: Tensor) -> Tensor:  # type: ignore[override]
        projected = functional.interpolate(self.project(pretrained), decoded.shape[2:], mode="bilinear")
        return super().forward(fine, encoded, functional.relu(projected + decoded))
