"""A lighter teacher than `dino`: the fast network's decoder and loss on a pretrained ResNet-18."""

from __future__ import annotations

import re

import torch
from torch import nn

from lane_unet_ros.errors import LaneError
from lane_unet_training.networks.base import Residual, create_conv_bn_relu
from lane_unet_training.networks.fast import Context, FastUNet
from lane_unet_training.networks.pretrained import download_weights

BACKBONE = "timm/resnet18.a1_in1k"
_IMAGENET_STD = 57.6  # in gray levels; its mean is near enough to the 128 that is taken off
_LAYERS = {
    "conv1": "body.0.0",
    "bn1": "body.0.1",
    "conv2": "body.1.0",
    "bn2": "body.1.1",
    "downsample": "shortcut",
}


class ResNetTeacher(FastUNet):
    widths = (64, 128, 256, 512)
    decoder_widths = (32, 64, 128)

    def create_encoder(self) -> nn.ModuleList:
        stages = [
            nn.Sequential(Residual(a, b, 1 + (a != b)), Residual(b, b, 1))
            for a, b in zip((64, *self.widths), self.widths, strict=False)
        ]
        stem = nn.Sequential(create_conv_bn_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1))
        stages[-1].append(Context(self.widths[-1], self.layout))
        return nn.ModuleList([nn.Sequential(stem, stages[0]), *stages[1:]])

    def clamp_weights(self) -> None:
        """The fast network's bound does not fit a ResNet's stem."""

    def equalize_channels(self) -> None:
        """The fast network's rescaling does not fit a ResNet's stem."""

    def load_backbone(self) -> None:
        """ImageNet weights from the Hugging Face Hub."""
        weights = download_weights(BACKBONE)
        renamed = {}
        for name, value in weights.items():
            if block := re.fullmatch(r"layer(\d)\.(\d)\.(\w+)\.(.*)", name):
                stage = {"1": "0.1"}.get(block[1], str(int(block[1]) - 1))
                renamed[f"{stage}.{block[2]}.{_LAYERS[block[3]]}.{block[4]}"] = value
            elif name.startswith("bn1"):
                renamed[name.replace("bn1", "0.0.0.1")] = value
        renamed["0.0.0.0.weight"] = torch.flip(weights["conv1.weight"], [1]) / _IMAGENET_STD  # RGB to BGR
        unexpected = self.encoder.load_state_dict(renamed, strict=False).unexpected_keys
        if unexpected:
            raise LaneError(f"{BACKBONE} has an unexpected layer, {unexpected[0]}")
