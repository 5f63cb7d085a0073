"""Sky and scenery behind the road."""

from __future__ import annotations

import cv2
import numpy as np

from lane_unet_ros.rendering.layers import create_layer
from lane_unet_ros.rendering.noise import create_clouds
from lane_unet_ros.rendering.scene import Scene


def draw_backdrop(scene: Scene, shape: tuple[int, int], horizon: float) -> np.ndarray:
    """Return sky and scenery as (H, W, 3) floats in 0..1. They extend below the `horizon` row."""
    rng = scene.create_rng(2)
    height, width = shape
    if scene.backdrop is not None:
        rows = int(np.clip(horizon + height * rng.uniform(0.05, 0.4), 8, height))
        image = cv2.resize(scene.backdrop, (width, rows))
        image = cv2.copyMakeBorder(image, 0, height - rows, 0, 0, cv2.BORDER_REFLECT)
        return image.astype(np.float32) * np.float32(rng.uniform(0.7, 1.3) / 255)
    elevation = (horizon - np.arange(height, dtype=np.float32)[:, None]) / np.float32(width)
    cloud = np.clip(create_clouds(rng, shape, width / 90) * 0.3 + rng.uniform(0, 0.7) - elevation, 0, 1)
    sky = cv2.merge([np.float32(blue) + cloud * np.float32(0.92 - blue) for blue in (0.9, 0.68, 0.45)])
    skyline = create_clouds(rng, (1, width), width / rng.uniform(40, 150))
    center_distance = np.abs(np.linspace(-1, 1, width, dtype=np.float32))
    is_land = elevation < 0.015 + 0.008 * skyline + center_distance * rng.uniform(0, 0.12)
    foliage = 1 + create_clouds(rng, shape, width / 600) * np.float32(0.3)
    color = np.array([0.17, 0.27, 0.2]) * rng.uniform(0.6, 1.5) + rng.normal(0, 0.02, 3)
    trees = create_layer(foliage, color)
    return np.where(is_land[..., None], trees, sky).astype(np.float32)


def create_photo_texture(scene: Scene, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the scene's photograph, zoomed and tiled over an image of `shape`."""
    assert scene.backdrop is not None
    transform = np.array([[1, 0, rng.uniform(0, 900)], [0, 1, rng.uniform(0, 900)]]) * rng.uniform(0.5, 2)
    return cv2.warpAffine(scene.backdrop, transform, shape[1::-1], borderMode=cv2.BORDER_REFLECT)
