"""Augmentation of the scene: occlusion, wear, shadows, night and glare.

Each effect takes and returns (B, 3, H, W) BGR images in 0..1. Literals are the ranges of random draws.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lane_unet_ros.datasets.class_maps import OBSTACLE, PAINT, ROAD
from lane_unet_training.data.random_source import RandomSource
from lane_unet_training.data.warp import compute_cell_fractions


class Scene(NamedTuple):
    classes: Tensor  # (B, 1, H / 2, W / 2)
    far_row: Tensor  # (B, 1, 1, 1) as a fraction of the view's height


def paste_obstacles(random: RandomSource, images: Tensor, classes: Tensor, probability: float) -> None:
    """In place, lay the vehicles and the bonnet of each sample's pair over it."""
    indices = random.draw_subset(len(images), probability)
    pairs = (indices ^ 1).clamp(max=len(images) - 1)
    if len(indices):
        is_obstacle = classes[pairs] == OBSTACLE
        gain = images[indices].mean((1, 2, 3), keepdim=True) / (images[pairs].mean((1, 2, 3), True) + 0.02)
        pasted = images[pairs] * gain.clamp(0.2, 1.5)
        images[indices] = torch.lerp(images[indices], pasted, _upsample_mask(is_obstacle, images))
        classes[indices] = classes[indices].masked_fill(is_obstacle, OBSTACLE)


def fade_paint(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Wear the paint, in patches, towards the colour of the road beside it."""
    uniform = partial(random.draw_uniform, len(images))
    is_road = (scene.classes == ROAD).float()
    small = functional.interpolate(images, is_road.shape[2:], mode="area")
    sums = functional.avg_pool2d(torch.cat([small * is_road, is_road], 1), (4, 16), ceil_mode=True)
    sums = functional.interpolate(sums, images.shape[2:], mode="bilinear")
    is_paint = functional.max_pool2d((scene.classes == PAINT).float(), 3, 1, 1)
    wear = uniform(0.3, 0.8) + 0.2 * random.draw_smooth_noise(len(images), (24, 32), images.shape[2:])
    weight = wear.clamp(0, 0.88) * _upsample_mask(is_paint, images) * (sums[:, 3:] > 0.1)
    return torch.lerp(images, sums[:, :3] / (sums[:, 3:] + 1e-4), weight)


def shade_road(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Make the pavement darker or paler, as asphalt and concrete are."""
    is_road = _upsample_mask((scene.classes == ROAD) | (scene.classes == PAINT), images)
    return images * (1 + is_road * random.draw_uniform(len(images), -0.55, 0.3))


def cast_shadows(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Add the shadows of trees, and that of a wall along the road."""
    count, (u, v) = len(images), _compute_coordinates(images)
    uniform, below = partial(random.draw_uniform, count), v - scene.far_row
    leaves = sum(random.draw_smooth_noise(count, grid, images.shape[2:]) for grid in ((12, 6), (48, 24)))
    wall = ((u - 0.5 - below * uniform(-1.2, 1.2)) * uniform(-1, 1).sign() * 150).clamp(0, 1)
    shadow = torch.maximum((2 * leaves + uniform(-3, 1)).clamp(0, 1), wall * (uniform(0, 1) < 0.3))
    return images * (1 - uniform(0.3, 0.8) * shadow * (below * 30).clamp(0, 1))


def simulate_night(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Darken the sky, and light the road with a headlight cone and tinted street lamps."""
    count, (u, v) = len(images), _compute_coordinates(images)
    uniform, below = partial(random.draw_uniform, count), v - scene.far_row
    cone = torch.exp(-(((u - uniform(0.4, 0.6)) / uniform(0.1, 0.5)) ** 2)) * (below * uniform(1, 5)).clamp(
        0, 1
    )
    lamps = (0.5 * random.draw_smooth_noise(count, (5, 6), images.shape[2:])).exp()
    light = uniform(-3.0, -0.7).exp() * lamps * (below * 6 + 1).clamp(0.25, 1) + uniform(0, 0.6) * cone
    warmth = uniform(-0.15, 0.6)
    tint = torch.cat([-1.2 * warmth, 0 * warmth, 0.6 * warmth], 1).exp()
    # A frame that is dark already keeps its brightness.
    daylight = ((images.mean((1, 2, 3), keepdim=True) - 0.12) / 0.15).clamp(0, 1)
    images = images * (1 + daylight * (light * tint - 1)) + uniform(0, 0.05)
    return add_lamps(random, images, scene)


def add_lamps(random: RandomSource, images: Tensor, scene: Scene, lamp_count: int = 8) -> Tensor:
    """Add lamps near the horizon, with halos and the vertical streaks of a wet road."""
    u, v = _compute_coordinates(images)
    uniform = partial(random.draw_uniform, len(images), shape=(lamp_count, 1, 1))
    radius = uniform(-5.5, -3.5).exp()
    across, down = (u - uniform(0.05, 0.95)) / radius, v - scene.far_row - uniform(-0.3, 0.1)
    down_in_radii = down / (2.7 * radius)
    streaks = (down > 0) * (-down / uniform(0.1, 0.6)).exp() * uniform(-0.5, 0.3).clamp(min=0)
    # Each glow is separable, so their sum is one matrix product.
    columns = torch.cat([(-(across**2)).exp(), (-across.abs() / 4).exp()], 1)
    rows = torch.cat([(-(down_in_radii**2)).exp() + streaks, 0.25 * (-down_in_radii.abs() / 4).exp()], 1)
    colors = torch.cat([uniform(0.1, 1), uniform(0.3, 1), uniform(0.8, 1)], 2) * (uniform(0, 1) < 0.7)
    return images + torch.einsum("blch,blw->bchw", colors.repeat(1, 2, 1, 1) * rows.mT, columns[:, :, 0])


def add_glare(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    (u, v), uniform = _compute_coordinates(images), partial(random.draw_uniform, len(images))
    across = (u - uniform(0.1, 0.9)) / uniform(0.03, 0.35)
    down = (v - scene.far_row * uniform(0, 2)) / uniform(0.1, 0.9)
    return images + uniform(0.25, 1) * (1 - images) / (1 + across**2 + down**2)


def add_reflection(random: RandomSource, images: Tensor, scene: Scene) -> Tensor:
    """Reflect the top of another frame in the windscreen."""
    top = images.roll(1, 0)[:, :, : images.shape[2] // 5].flip(2)
    reflection = functional.interpolate(top, images.shape[2:], mode="bilinear")
    return images + random.draw_uniform(len(images), 0.04, 0.25) * (reflection - 0.3)


def _compute_coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return (W,) columns and (H, 1) rows, as fractions."""
    v, u = (compute_cell_fractions(side, images.device) for side in images.shape[2:])
    return u, v[:, None]


def _upsample_mask(mask: Tensor, images: Tensor) -> Tensor:
    return functional.interpolate(mask.float(), images.shape[2:], mode="bilinear")
