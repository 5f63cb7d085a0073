"""Augmentation of the camera: exposure, colour, optics and noise. See scene_effects for the shapes."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from lane_unet_training.data.random_source import RandomSource
from lane_unet_training.data.scene_effects import Scene


def vary_exposure(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Vary the gamma, the gain and the white balance."""
    normal = partial(random.draw_normal, len(images))
    gain = (normal(0.25) + normal(0.06, (3, 1, 1))).exp()
    return images.clamp(1e-4, 1).log_().mul_(normal(0.22).exp()).exp_().mul_(gain)


def vary_saturation(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    gray = images.mean(1, keepdim=True)
    return gray + (images - gray) * random.draw_uniform(len(images), 0.5, 1.7)


def add_haze(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    uniform = partial(random.draw_uniform, len(images))
    return torch.lerp(images, uniform(0.05, 0.8), uniform(0, 0.55))


def add_vignette(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    return images * (0.35 * random.draw_smooth_noise(len(images), (3, 5), images.shape[2:])).exp()


def vary_sharpness(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Blur, or enhance the edges."""
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    row_sums = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]  # a CPU is slow at avg_pool2d
    blurred = (row_sums[:, :, :-2] + row_sums[:, :, 1:-1] + row_sums[:, :, 2:]) / 9
    return torch.lerp(images, blurred, random.draw_uniform(len(images), -1.5, 1))


def add_noise(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Add grain, and the blotches of colour that compression leaves of it."""
    count, (height, width) = len(images), images.shape[2:]
    blotches = random.draw_normal(count, 0.4, (3, height // 4, width // 4))
    noise = random.draw_normal(count, 1, (1, height, width)) + functional.interpolate(
        blotches, (height, width)
    )
    return images + noise * random.draw_uniform(count, -6, -3.6).exp()
