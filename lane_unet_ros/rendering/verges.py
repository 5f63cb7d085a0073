"""What lies beside the pavement: plain verges and kerbs, and verges cut from a photograph."""

from __future__ import annotations

import numpy as np

from lane_unet_ros.datasets.class_maps import ROADSIDE
from lane_unet_ros.rendering.ground import Ground, blend_color
from lane_unet_ros.rendering.layers import blend_layer, create_layer
from lane_unet_ros.rendering.scene import Scene

_VERGE_COLORS = ((0.16, 0.33, 0.24), (0.3, 0.42, 0.5), (0.2, 0.24, 0.27), (0.5, 0.52, 0.53))  # BGR
_GORE_SHOULDER_M = 0.5
_KERB_WIDTH_M = 0.35


def draw_verges(
    image: np.ndarray, ground: Ground, scene: Scene, texture: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the verges and kerbs. Return the ground's (H, W) opacity, which is 0 beyond them."""
    opacity = np.ones_like(ground.t)
    for side, edge in zip((-1, 1), scene.edges, strict=True):
        border: np.ndarray | float = float(edge)
        if side < 0 and scene.has_exit:
            border = border + scene.lines[0].compute_offset(ground.s) - scene.lines[0].offset
        border_roughness_m = 0.0 if scene.urban else rng.uniform(0, 0.12)
        cover = ground.compute_side_cover(border + np.float32(border_roughness_m) * texture, side)
        if side < 0 and scene.has_gore:  # the island between the ramp and the through road
            ramp_edge = scene.lines[1].compute_offset(ground.s) + _GORE_SHOULDER_M
            cover = np.maximum(
                cover, ground.compute_side_cover(float(edge), -1) * ground.compute_side_cover(ramp_edge, 1)
            )
        color = np.array(_VERGE_COLORS[rng.integers(len(_VERGE_COLORS))]) * rng.uniform(0.35, 1.35)
        brightness = 1 + texture * np.float32(rng.uniform(0.03, 0.25))
        _cover_pavement(image, ground, create_layer(brightness, color), cover)
        if scene.urban:  # a kerb: its shaded face, then its top
            for shift, width, level in ((0.05, 0.12, 0.15), (0.22, 0.2, rng.uniform(0.35, 0.7))):
                blend_color(
                    image, *ground.compute_strip_cover(float(edge + side * shift), width), np.full(3, level)
                )
        verge_width = np.float32(side * rng.uniform(0.5, 9)) + np.float32(0.4) * texture
        opacity *= 1 - ground.compute_side_cover(border + verge_width, side)
    return opacity


def draw_photo_verges(
    image: np.ndarray,
    ground: Ground,
    scene: Scene,
    photo: np.ndarray,
    detail: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Cover some verges with `photo`, which is projected onto the ground. `detail` roughens their borders."""
    for side, edge in zip((-1, 1), scene.edges, strict=True):
        if rng.random() < 0.4:
            border = np.float32(edge + side * _KERB_WIDTH_M * scene.urban)
            cover = ground.compute_side_cover(border + detail * np.float32(rng.uniform(0, 0.12)), side)
            _cover_pavement(image, ground, photo * np.float32(rng.uniform(0.4, 1.1) / 255), cover)


def _cover_pavement(image: np.ndarray, ground: Ground, verge: np.ndarray, cover: np.ndarray) -> None:
    blend_layer(image, verge, cover)
    ground.set_class(cover, ROADSIDE)
