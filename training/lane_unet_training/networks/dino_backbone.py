"""A frozen DINOv2, with or without low-rank adapters (LoRA)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lane_unet_training.networks.pretrained import download_weights

_DEPTH, _HEAD_WIDTH, _PATCH_PX = 12, 64, 14
_PRETRAINED_GRID_SIDE = 37
_IMAGENET_MEAN, _IMAGENET_STD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # RGB gray levels
_LAYER_NORM_EPSILON = 1e-6


class DinoConfig(NamedTuple):
    repository: str
    width: int
    grid: tuple[int, int]  # rows and columns of patches
    feature_depths: tuple[int, ...]  # the blocks whose outputs are returned
    adapter_rank: int  # 0 for no adapters

    @property
    def channel_count(self) -> int:
        return len(self.feature_depths) * self.width


class _AdaptedLinear(nn.Module):
    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, inputs), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)
        self.down = nn.Parameter(torch.randn(rank, inputs) * inputs**-0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(tokens, torch.addmm(self.weight, self.up, self.down), self.bias)


class _Block(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (
            nn.LayerNorm(width, _LAYER_NORM_EPSILON).requires_grad_(False) for _ in "12"
        )
        self.qkv, self.dense = _AdaptedLinear(width, 3 * width, rank), _AdaptedLinear(width, width, rank)
        self.fc1, self.fc2 = _AdaptedLinear(width, 4 * width, rank), _AdaptedLinear(4 * width, width, rank)
        self.layer_scales = nn.Parameter(torch.ones(2, width), requires_grad=False)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        tokens = torch.addcmul(tokens, self.layer_scales[0], self.dense(attended))
        hidden = functional.gelu(self.fc1(self.norm2(tokens)))
        return torch.addcmul(tokens, self.layer_scales[1], self.fc2(hidden))


class DinoBackbone(nn.Module):
    def __init__(self, config: DinoConfig) -> None:
        super().__init__()
        self.config, patch_count = config, config.grid[0] * config.grid[1]
        self.embed = nn.Conv2d(3, config.width, _PATCH_PX, _PATCH_PX).requires_grad_(False)
        # The first row holds the class token too.
        self.positions = nn.Parameter(torch.zeros(1 + patch_count, config.width), requires_grad=False)
        self.blocks = nn.ModuleList(_Block(config.width, config.adapter_rank) for _ in range(_DEPTH))

    def load_pretrained_weights(self) -> None:
        weights, width = download_weights(self.config.repository), self.config.width
        positions = weights["embeddings.position_embeddings"][0]
        grid = positions[1:].T.reshape(1, width, _PRETRAINED_GRID_SIDE, _PRETRAINED_GRID_SIDE)
        grid = functional.interpolate(grid, self.config.grid, mode="bicubic").reshape(width, -1).T
        renamed = {"positions": torch.cat([positions[:1] + weights["embeddings.cls_token"][0], grid])}
        for kind in ("weight", "bias"):
            renamed[f"embed.{kind}"] = weights[f"embeddings.patch_embeddings.projection.{kind}"]
        for depth in range(_DEPTH):
            source, block = f"encoder.layer.{depth}", f"blocks.{depth}"
            renamed[f"{block}.layer_scales"] = torch.stack(
                [weights[f"{source}.layer_scale{k}.lambda1"] for k in "12"]
            )
            for kind in ("weight", "bias"):
                for layer in ("norm1", "norm2", "attention.output.dense", "mlp.fc1", "mlp.fc2"):
                    renamed[f"{block}.{layer.split('.')[-1]}.{kind}"] = weights[f"{source}.{layer}.{kind}"]
                renamed[f"{block}.qkv.{kind}"] = torch.cat(
                    [
                        weights[f"{source}.attention.attention.{part}.{kind}"]
                        for part in ("query", "key", "value")
                    ]
                )
        self.load_state_dict(self.state_dict() | renamed)

    def forward(self, image: Tensor) -> Tensor:
        """Return (B, `channel_count`, *`grid`) features."""
        channels = zip(image.flip(1).split(1, 1), _IMAGENET_MEAN, _IMAGENET_STD, strict=True)
        rgb = torch.cat([(channel - mean) / std for channel, mean, std in channels], 1)
        rgb = functional.interpolate(rgb, [side * _PATCH_PX for side in self.config.grid], mode="bilinear")
        tokens = functional.pad(self.embed(rgb).flatten(2).mT, (0, 0, 1, 0)) + self.positions
        features = []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if depth in self.config.feature_depths:
                features.append(functional.layer_norm(tokens[:, 1:], (self.config.width,)))
        return torch.cat(features, 2).unflatten(1, self.config.grid).permute(0, 3, 1, 2)
