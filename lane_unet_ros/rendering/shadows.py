"""Shadows on the road's surface."""

from __future__ import annotations

import cv2
import numpy as np

from lane_unet_ros.rendering.ground import Ground, compute_box_cover
from lane_unet_ros.rendering.noise import sample_noise
from lane_unet_ros.rendering.scene import Scene


def draw_shadows(image: np.ndarray, ground: Ground, rng: np.random.Generator) -> None:
    """Draw the shadows of trees, or the straight shadows of walls, poles and bridges."""
    shadow_type = rng.choice(["trees", "wall", "across"], p=[0.55, 0.25, 0.2])
    if shadow_type == "trees":
        scale = rng.uniform(1.5, 9)
        leaves = sample_noise(rng, ground.t * scale, ground.s * (scale * rng.uniform(0.5, 1.2)))
        leaves += ground.t * np.float32(rng.normal(0, 0.2)) + np.float32(rng.normal(-0.2, 0.6))
        shadow = np.clip(leaves * np.float32(rng.uniform(1.5, 6)), 0, 1)
    elif shadow_type == "wall":
        shadow = ground.compute_side_cover(rng.uniform(-7, 7), rng.choice([-1, 1]))
    else:
        shadow_s = (ground.s + ground.t * rng.normal(0, 0.6) + rng.uniform(0, 45)) % 45
        shadow = compute_box_cover(np.abs(shadow_s - 22), rng.choice([0.3, 4, 14]), ground.span_s)
    depth, blue_shift = rng.uniform(0.3, 0.85), rng.uniform(0, 0.08)
    image *= cv2.merge([1 - shadow * np.float32(depth + shift) for shift in (-blue_shift, 0, blue_shift / 2)])


def draw_photo_shadows(
    image: np.ndarray, ground: Ground, scene: Scene, detail: np.ndarray, rng: np.random.Generator
) -> None:
    """Draw stains, and shade along a road edge, with the shapes in a photograph's `detail`."""
    gain = 1 + np.clip(detail, -2.5, 2.5) * np.float32(rng.uniform(0, 0.09) * (rng.random() < 0.5))
    if scene.condition == "day" and rng.random() < 0.45:
        # Shade along the road has edges like a line's, and leaves sunlit streaks like paint.
        side = rng.choice([-1, 1])
        edge_distance = (ground.t - np.float32(scene.edges[int(side > 0)])) * np.float32(-side)
        edge_distance += detail * np.float32(rng.choice([0.02, 0.3, 1.5]) * rng.uniform(0.5, 1.5))
        penumbra = ground.span_t + np.float32(rng.uniform(0.02, 0.3))
        shade_width = np.float32(rng.exponential(2.5) + 0.3)
        shade = np.clip((shade_width - edge_distance) / penumbra, 0, 1)
        if rng.random() < 0.4:  # sunlight passes under a rail
            shade *= np.clip(
                (edge_distance - shade_width + np.float32(rng.uniform(0.2, 1.2))) / penumbra, 0, 1
            )
        gain *= 1 - shade * np.float32(rng.uniform(0.3, 0.8))
    image *= gain[..., None]
