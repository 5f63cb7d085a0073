"""Traffic, and the bonnet and wiper of the own vehicle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from lane_unet_ros.datasets.class_maps import OBSTACLE
from lane_unet_ros.rendering.backdrop import create_photo_texture
from lane_unet_ros.rendering.canvas import Canvas
from lane_unet_ros.rendering.road import Pose
from lane_unet_ros.rendering.scene import Scene

_MIN_VEHICLE_SPACING_M = (8, 2.3)  # along and across the road
_OWN_LANE_HALF_WIDTH_M = 2.4  # a vehicle nearer than this to the side is in the way


def draw_traffic(canvas: Canvas, scene: Scene, pose: Pose) -> None:
    """Draw vehicles at a constant distance from the own one, and parked ones in towns."""
    image, rng = canvas.image, scene.create_rng(4)
    placements: list[tuple[float, float, int]] = []
    for _ in range(scene.traffic):
        t = rng.choice(scene.lane_centers) + rng.normal(0, 0.25)
        if scene.urban and rng.random() < 0.35:
            t = rng.choice([scene.edges[0] + 0.3, scene.edges[1] - 0.3])
        distance_m, seed = 2 + 75 * rng.random() ** 1.5, int(rng.integers(2**31))
        is_clear = all(
            abs(distance_m - s) > _MIN_VEHICLE_SPACING_M[0] or abs(t - other_t) > _MIN_VEHICLE_SPACING_M[1]
            for s, other_t, _ in placements
        )
        if (
            is_clear
            and distance_m < canvas.visible_range_m
            and (distance_m > (6 if scene.urban else 9) or abs(t - pose.t) > _OWN_LANE_HALF_WIDTH_M)
        ):
            placements.append((distance_m, float(t), seed))
    background = image.copy()
    for distance_m, t, seed in sorted(placements, reverse=True):
        _draw_vehicle(canvas, pose.s + distance_m, t, pose.t, np.random.default_rng(seed))
    if placements and scene.backdrop is not None:  # bodywork reflects its surroundings
        gloss = rng.uniform(0, 0.6)
        reflective = cv2.addWeighted(
            image, 1, create_photo_texture(scene, image.shape, rng), gloss, -100 * gloss
        )
        cv2.copyTo(reflective, cv2.cvtColor(cv2.absdiff(image, background), cv2.COLOR_BGR2GRAY), image)


def _draw_vehicle(canvas: Canvas, s: float, t: float, camera_t: float, rng: np.random.Generator) -> None:
    is_truck = rng.random() < 0.15
    half_width, top, length = (1.25, 3.4, 9.0) if is_truck else (0.9, rng.uniform(1.35, 1.9), 4.4)
    body = rng.choice([25, 50, 120, 190, 240]) * np.clip(1 + rng.normal(0, 0.04, 3), 0, 2)
    if rng.random() < 0.25:
        body = rng.uniform(10, 200, 3)
    dark, glass = np.full(3, rng.uniform(4, 28)), rng.uniform(10, 70) * np.array([1.15, 1.05, 1])
    near_side_t = half_width if camera_t > t else -half_width
    roof_taper = 1.0 if is_truck else 0.78
    belt_height = top * (0.98 if is_truck else 0.62)
    polygons: list[tuple[Sequence[tuple[float, float, float]], np.ndarray]] = []

    def add_rear_panel(
        a: float, b: float, low: float, high: float, color: np.ndarray, taper: float = 1
    ) -> None:
        corners = [(0.0, a, low), (0.0, b, low), (0.0, b * taper, high), (0.0, a * taper, high)]
        polygons.append((corners, color))

    def add_side_panel(a: float, b: float, low: float, high: float, color: np.ndarray) -> None:
        polygons.append(
            (
                [
                    (a, near_side_t, low),
                    (b, near_side_t, low),
                    (b, near_side_t, high),
                    (a, near_side_t, high),
                ],
                color,
            )
        )

    shadow_shift, shadow_half_width = rng.normal(0, 0.4), half_width * 1.08
    shadow_start = -rng.uniform(0, 0.9)
    footprint = [
        (shadow_start, -shadow_half_width + shadow_shift, 0),
        (shadow_start, shadow_half_width + shadow_shift, 0),
        (length, shadow_half_width, 0),
        (length, -shadow_half_width, 0),
    ]
    polygons.append((footprint, dark * 1.4))
    if abs(camera_t - t) > half_width:
        add_side_panel(0, length, 0.25, belt_height, body * rng.uniform(0.6, 1))
        add_side_panel(0.1, length * 0.72, belt_height, top, body * 0.8)
        add_side_panel(0.5, length * 0.68, belt_height + 0.03, top - 0.08, glass)
        add_side_panel(0.2, length, 0.45, 0.52, body * rng.uniform(0.3, 1.5))
        rim_angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
        for axle in (0.8, length - 0.9):
            for radius, color in ((0.35, dark), (0.2, np.full(3, rng.uniform(40, 170)))):
                rim = [
                    (axle + radius * np.cos(a), near_side_t, 0.35 + radius * np.sin(a)) for a in rim_angles
                ]
                polygons.append((rim, color))
    add_rear_panel(-half_width * 0.95, half_width * 0.95, 0.12, 0.4, dark)
    add_rear_panel(-half_width, half_width, 0.35, belt_height, body)
    add_rear_panel(-half_width, half_width, belt_height, top, body * 0.9, roof_taper)
    add_rear_panel(-half_width * 0.85, half_width * 0.85, belt_height + 0.03, top - 0.08, glass, roof_taper)
    add_rear_panel(-half_width, half_width, 0.35, 0.55, body * rng.uniform(0.3, 0.9))
    add_rear_panel(-0.2, 0.2, 0.6, 0.75, np.full(3, rng.uniform(100, 230)))
    lamp = np.array([25, 25, rng.uniform(90, 255)])
    for side in (-1, 1):
        add_rear_panel(side * half_width * 0.65, side * half_width * 0.97, 0, 0.35, dark)
        add_rear_panel(side * half_width * 0.6, side * half_width * 0.97, 0.75, 0.92, lamp)
    corners = np.array([corner for outline, _ in polygons for corner in outline])
    pixels = canvas.project(s + corners[:, 0], t + corners[:, 1], corners[:, 2])
    start = 0
    for outline, color in polygons:
        canvas.fill_polygon(pixels[start : start + len(outline)], color, OBSTACLE)
        start += len(outline)


def draw_own_vehicle(canvas: Canvas, scene: Scene, top: float) -> None:
    """Draw the bonnet from row `top` down, with a reflection of the road, and sometimes a wiper."""
    image, classes, rng = canvas.image, canvas.classes, scene.create_rng(5)
    height, width = image.shape[:2]
    x = np.linspace(0, width, 24)
    edge = top + (height - top) * rng.uniform(0, 0.9) * (2 * x / width - rng.uniform(0.8, 1.2)) ** 2
    outline = np.concatenate([np.stack([x, edge], 1), [[width, height + 9], [0, height + 9]]])
    painted = image.copy()
    bonnet_canvas = replace(canvas, image=painted, classes=None)
    color = rng.uniform(5, 130) * (1 + rng.normal(0, 0.15, 3))
    bonnet_canvas.fill_polygon(outline, color)
    bonnet_canvas.fill_polygon(
        outline + (0, (height - top) * rng.uniform(0.2, 0.7)), color * rng.uniform(0, 1.4)
    )
    for _ in range(rng.integers(0, 5)):  # wipers, vents and the dashboard's edges
        part = slice(*sorted(rng.integers(0, len(x), 2)))
        ridge = np.stack(
            [x, edge + (height - top) * (rng.uniform(0.1, 0.9) + rng.normal(0, 0.2) * (x / width - 0.5))], 1
        )
        gray = np.full(3, rng.uniform(0, 190)).tolist()
        cv2.polylines(
            painted, [ridge[part].astype(np.int32)], False, gray, int(rng.integers(1, 7)), cv2.LINE_AA
        )
    first_row = int(top)
    if first_row < height:
        reflection = cv2.blur(
            image[int(first_row * rng.uniform(0, 0.7)) : first_row][::-1], (int(rng.integers(1, 9)), 2)
        )
        reflection = cv2.resize(reflection, (width, height - first_row))
        gloss = rng.uniform(0, 0.8) ** 1.5
        reflective = cv2.addWeighted(painted[first_row:], 1 - gloss, reflection, gloss, 0)
        is_bonnet = np.arange(first_row, height)[:, None] >= np.interp(np.arange(width), x, edge)
        image[first_row:][is_bonnet] = reflective[is_bonnet]
        if classes is not None:
            classes[first_row:][is_bonnet] = OBSTACLE
    if scene.condition == "rain" and rng.random() < 0.25:
        base_column, tip_column = rng.uniform(0, width, 2).astype(int).tolist()
        cv2.line(
            image, (base_column, height), (tip_column, height // 4), (18, 18, 18), width // 60, cv2.LINE_AA
        )
        if classes is not None:
            cv2.line(classes, (base_column, height), (tip_column, height // 4), [OBSTACLE], width // 60)
