"""Unrelated rendered frames for training: a new road, camera and mount each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.rendering.renderer import Renderer
from lane_unet_ros.rendering.road import Pose, ReferenceLine
from lane_unet_ros.rendering.scene import CONDITIONS, Scene, add_gap, add_ramp, create_random_scene

# A little larger than the network's view, to leave room for augmentation.
_WIDTH, _HEIGHT = 704, 288
_CONDITION_PROBABILITIES = (0.68, 0.12, 0.06, 0.07, 0.03, 0.04)
_SCENERY_WIDTH, _SCENERY_HEIGHT_FRACTION = 800, 0.45
_START_M = 20.0
_COURSE_LENGTH_M = 260.0
_CASE_PROBABILITIES = {
    "tight_bend": 0.12,
    "s_bend": 0.05,
    "line_gap": 0.07,
    "ramp": 0.1,
    "line_under_camera": 0.05,
    "faint_paint": 0.06,
    "ordinary": 0.55,
}
_TIGHT_RADII_M = (10.0, 35.0)
_S_BEND_RADII_M = (25.0, 120.0)


def crop_scenery(photo: np.ndarray) -> np.ndarray:
    """Return the part of a road photograph that lies above most of its road, resized for stills."""
    upper = photo[: int(len(photo) * _SCENERY_HEIGHT_FRACTION)]
    return cv2.resize(
        upper, (_SCENERY_WIDTH, _SCENERY_WIDTH * len(upper) // upper.shape[1]), interpolation=cv2.INTER_AREA
    )


def create_random_still(
    seed: int, index: int, photos: Sequence[np.ndarray] = ()
) -> tuple[Renderer, Scene, Pose]:
    """Return still `index` of series `seed`. `photos`, from `crop_scenery`, are its backdrops."""
    rng = np.random.default_rng([seed, index])
    case = str(rng.choice(list(_CASE_PROBABILITIES), p=list(_CASE_PROBABILITIES.values())))
    scene = create_random_scene(
        rng,
        _create_reference_line(rng, case),
        str(rng.choice(CONDITIONS, p=_CONDITION_PROBABILITIES)),
        plain=case == "ramp",
        max_lane_count={"tight_bend": 2, "s_bend": 3}.get(case, 5),
    )
    if photos and rng.random() < 0.9:
        photo = photos[int(rng.integers(len(photos)))]
        height, width = photo.shape[:2]
        left, right = (rng.uniform(0, 0.25, 2) * width).astype(int)
        crop = photo[int(height * rng.uniform(0, 0.4)) :, left : width - right]
        scene = replace(scene, backdrop=crop[:, :: rng.choice([-1, 1])])

    if scene.urban and case == "ordinary" and rng.random() < 0.22:
        start = _START_M + rng.uniform(-12, 45)
        scene = replace(scene, junction=(start, max(start, _START_M - 5) + rng.uniform(15, 40)))

    is_changing_lane = rng.random() < 0.22
    pose = Pose(
        _START_M,
        rng.choice(scene.lane_centers) + (rng.uniform(-1.9, 1.9) if is_changing_lane else rng.normal(0, 0.3)),
        heading=rng.normal(0, 0.04 if is_changing_lane else 0.01),
        vertical_curvature=rng.normal(0, 0.0005) * (rng.random() < 0.4),
    )
    if scene.lines:
        scene, pose = _apply_case(rng, case, scene, pose)
    # A long lens does not see a tight bend's lines.
    fx = _WIDTH * np.exp(rng.uniform(np.log(0.28), np.log(0.8 if case == "tight_bend" else 1.1)))
    fy = fx * rng.uniform(0.7, 1.4)
    distortion = (rng.uniform(-0.25, 0), 0.05) if rng.random() < 0.15 else ()
    pitch = rng.uniform(-2, 7)
    cy = _HEIGHT * rng.uniform(0.22, 0.42) + fy * np.tan(np.radians(pitch))
    camera = Camera(_WIDTH, _HEIGHT, fx, fy, _WIDTH / 2, float(cy), distortion=distortion)
    height_m = rng.uniform(1.15, 1.8) if rng.random() < 0.8 else rng.uniform(0.8, 2.8)
    mount = Mount(height_m, pitch, rng.normal(0, 2.2), rng.normal(0, 0.8))
    bonnet_fraction = rng.uniform(0.04, 0.42) if rng.random() < 0.5 else 0.0
    if case == "faint_paint":
        bonnet_fraction = rng.uniform(0.25, 0.45)
    elif case == "tight_bend":
        bonnet_fraction /= 2
    return Renderer(camera, mount, bonnet_fraction), scene, pose


def _create_reference_line(rng: np.random.Generator, case: str) -> ReferenceLine:
    if case in ("tight_bend", "s_bend"):
        radius = np.exp(rng.uniform(*np.log(_TIGHT_RADII_M if case == "tight_bend" else _S_BEND_RADII_M)))
        curvature = rng.choice([-1, 1]) / radius
        length = radius * np.radians(rng.uniform(60, 130) if case == "tight_bend" else rng.uniform(12, 40))
        transition = rng.uniform(1, 14)
        # The vehicle is before the bend, at its entry, or in it.
        start = max(_START_M - transition + rng.uniform(-0.7 * length, 16), 1)
        is_reversed = case == "s_bend" or rng.random() < 0.2
        knots = start + np.cumsum([0, transition, length, 2 * transition, length, transition])
        next_curvature = -curvature * is_reversed
        return ReferenceLine(
            [0, *knots, max(_COURSE_LENGTH_M, knots[-1] + 1)],
            [0, 0, curvature, curvature, next_curvature, next_curvature, 0, 0],
            is_winding=True,
        )
    curvature_std = rng.choice([0.0004, 0.0018, 0.005, 0.014], p=[0.4, 0.33, 0.19, 0.08])
    if case == "ramp":
        curvature_std = min(curvature_std, 0.0018)
    first = rng.normal(0, curvature_std)
    later = first + rng.normal(0, curvature_std, 2) * (rng.random() < 0.6)
    return ReferenceLine(
        [0, _START_M, _START_M + rng.uniform(40, 110), _COURSE_LENGTH_M],
        np.clip([first, first, *later], -0.03, 0.03).tolist(),
    )


def _apply_case(rng: np.random.Generator, case: str, scene: Scene, pose: Pose) -> tuple[Scene, Pose]:
    """Return `scene` and `pose` with the lines or the lateral position that `case` names."""
    nearest_indices = np.argsort([abs(line.offset - pose.t) for line in scene.lines])
    if case == "line_gap":
        start = _START_M + rng.uniform(-25, 35)
        scene = add_gap(scene, int(rng.choice(nearest_indices[:2])), start, start + rng.uniform(30, 150))
    elif case == "ramp":
        is_merge, is_dashed = bool(rng.random() < 0.4), bool(rng.random() < 0.5)
        s = _START_M + (rng.uniform(10, 110) if is_merge else rng.uniform(-70, 40))
        scene = add_ramp(scene, s, rng.uniform(0.025, 0.12), is_merge=is_merge, is_dashed=is_dashed)
        pose = replace(pose, t=scene.lane_centers[int(rng.random() < 0.2)] + rng.normal(0, 0.3))
    elif case == "line_under_camera":
        pose = replace(pose, t=scene.lines[nearest_indices[0]].offset + rng.normal(0, 0.15))
    elif case == "faint_paint":
        strength = rng.uniform(0.28, 0.5)
        lines = tuple(replace(line, strength=strength * rng.uniform(0.85, 1.2)) for line in scene.lines)
        scene = replace(scene, lines=lines)
    return scene, pose
