"""Negative samples: images with no lane, some with long edges that meet at a horizon."""

from __future__ import annotations

import cv2
import numpy as np

# A box's corners, and its faces in the order: far, the two sides, bottom, top, near.
_CORNERS = np.array([(x, y, z) for x in (0, 1) for y in (0, 1) for z in (0, 1)])
_FACES = np.array([(1, 3, 7, 5), (0, 1, 3, 2), (4, 5, 7, 6), (2, 3, 7, 6), (0, 1, 5, 4), (0, 2, 6, 4)])


def draw_no_road_image(
    rng: np.random.Generator, size: tuple[int, int], scenery: np.ndarray | None
) -> np.ndarray:
    """Return a room, noise, or a part of `scenery`: a photograph of what is above a road."""
    kind = rng.random()
    if kind < 0.55:
        return _draw_room(rng, size, scenery)
    return _draw_noise(rng, size) if kind < 0.7 or scenery is None else _crop_scenery(rng, size, scenery)


def _draw_noise(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """A flat colour, or noise of any grain."""
    grain = int(rng.choice([1, 2, 6, 24, 96]))
    shape = (max(size[1] // grain, 2), max(size[0] // grain, 2), 3)
    pixels = rng.uniform(-30, 285) + rng.choice([0, 10, 40, 90]) * rng.standard_normal(shape, np.float32)
    return cv2.resize(np.clip(pixels, 0, 255).astype(np.uint8), size)


def _crop_scenery(rng: np.random.Generator, size: tuple[int, int], scenery: np.ndarray) -> np.ndarray:
    height, width = scenery.shape[:2]
    span = int(width * rng.uniform(0.3, 1))
    left = rng.integers(width - span + 1)
    return cv2.resize(scenery[: int(height * rng.uniform(0.6, 1)), left : left + span], size)


def _draw_room(rng: np.random.Generator, size: tuple[int, int], scenery: np.ndarray | None) -> np.ndarray:
    """Walls and furniture in perspective. x is to the right, y down and z ahead, in metres."""
    focal = size[0] * rng.uniform(0.5, 1) * np.array([1, rng.uniform(0.5, 1.1)])
    centre = size * rng.uniform((0.3, -0.1), (0.7, 0.5))
    rotation = cv2.Rodrigues(rng.normal(0, (0.05, 0.3, 0.03)))[0]
    low, high = -rng.uniform((0.7, 0.8), 3), rng.uniform((0.7, 1.0), (3, 1.7))
    length = rng.uniform(3, 14)
    boxes = [(np.append(low, 0.3), np.append(high - low, length))]
    for depth in np.sort(rng.uniform(1, length, rng.integers(2, 14)))[::-1]:
        extent = np.exp(rng.normal((-0.5, -0.6, -0.2), 0.8))
        top = high[1] - extent[1] if rng.random() < 0.6 else rng.uniform(low[1], high[1])
        boxes.append((np.array([rng.uniform(low[0], high[0]) - extent[0] / 2, top, depth]), extent))

    image = _draw_noise(rng, size)
    for index, (corner, extent) in enumerate(boxes):
        points = (corner + _CORNERS * extent) @ rotation
        pixels = (points[:, :2] / np.maximum(points[:, 2:], 0.1) * focal + centre).astype(np.int32)
        color = rng.uniform(20, 240) * np.exp(rng.normal((-0.15, 0, 0.1), 0.13))
        for face in _FACES if index else _FACES[:-1]:
            shade = color * rng.uniform(0.4, 1.3) * np.exp(rng.normal(0, 0.05, 3))
            cv2.fillConvexPoly(image, pixels[face], shade.tolist())
            if index and rng.random() < 0.15:  # a frame, or a lit edge
                cv2.polylines(image, [pixels[face]], True, (color * rng.uniform(0, 2)).tolist(), 2)
    light = cv2.resize(rng.uniform(90, 255, (4, 7)).astype(np.uint8), size)
    image = cv2.multiply(cv2.blur(image, (2, 2)), cv2.cvtColor(light, cv2.COLOR_GRAY2BGR), scale=1 / 180)
    if scenery is None:
        return image
    clutter = rng.uniform(0, 0.5)
    return cv2.addWeighted(
        image, 1, _crop_scenery(rng, size, scenery)[:: rng.choice([-1, 1])], clutter, -100 * clutter
    )
