"""A rendered drive: one scene, and a vehicle that oscillates laterally and may change lane."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.rendering.road import Pose, ReferenceLine
from lane_unet_ros.rendering.scene import Scene, create_random_scene

_START_M = 20.0
_RUN_OUT_M = 250
_KNOT_SPACING_M = 90.0
_CURVATURE_STD = 0.0018  # 1/m
_LATERAL_ACCELERATION_MPS2, _MAX_BEND_SPEED_MPS = 2.0, 25  # in a constant bend
_WEAVE_AMPLITUDE_M, _WEAVE_FREQUENCY_HZ = 0.22, 0.14
_DIFFERENCE_STEP_S = 0.01
_LANE_CHANGE_S = 5.0
_HILL_CURVATURE = 5e-4  # amplitude, 1/m
_HILL_WAVELENGTH_M = 500


def add_vibration(pose: Pose, time: float, phases: np.ndarray) -> Pose:
    """Return `pose` with the body's oscillation on its springs at `time`. `phases` are six angles, rad."""

    def compute_wave(phase_index: int, frequency_hz: float) -> float:
        return float(np.sin(2 * np.pi * frequency_hz * time + phases[phase_index]))

    return replace(
        pose,
        pitch_deg=pose.pitch_deg + 0.25 * compute_wave(1, 1.3) + 0.15 * compute_wave(2, 0.37),
        roll_deg=pose.roll_deg + 0.2 * compute_wave(3, 0.9),
        heave=pose.heave + 0.01 * compute_wave(5, 1.1),
    )


@dataclass(frozen=True)
class Drive:
    scene: Scene
    speed: float
    lane: int  # an index into the scene's lane centres
    lane_change_time: float | None  # when a change to the next lane begins, s
    hills: bool
    phases: np.ndarray

    @classmethod
    def create_random(
        cls,
        seed: int,
        duration_s: float,
        condition: str = "day",
        radius: float | None = None,
        lane_change: bool = False,
        hills: bool = False,
    ) -> Drive:
        """`radius` is a constant bend to the left, or to the right if negative. Without, the road winds."""
        rng = np.random.default_rng([seed, 2**31])  # no still has this number
        speed = float(
            rng.uniform(16, 28)
            if radius is None
            else min(np.sqrt(_LATERAL_ACCELERATION_MPS2 * abs(radius)), _MAX_BEND_SPEED_MPS)
        )
        length = _START_M + speed * duration_s + _RUN_OUT_M
        knots = np.arange(0, length + 2 * _KNOT_SPACING_M, _KNOT_SPACING_M)
        curvatures = (
            np.repeat(rng.normal(0, _CURVATURE_STD, len(knots)), 2)[: len(knots)]
            if radius is None
            else knots * 0 + 1 / radius
        )
        scene = create_random_scene(
            rng, ReferenceLine(knots.tolist(), curvatures.tolist()), condition, plain=True
        )
        lane_change_time = max(duration_s - _LANE_CHANGE_S, 0) / 2 if lane_change else None
        return cls(
            scene,
            speed,
            int(rng.integers(len(scene.lane_centers))),
            lane_change_time,
            hills,
            rng.uniform(0, 7, 6),
        )

    def compute_pose(self, time: float) -> Pose:
        s, t = _START_M + self.speed * time, self._compute_lateral_position(time)
        lateral_velocity = (
            self._compute_lateral_position(time + _DIFFERENCE_STEP_S)
            - self._compute_lateral_position(time - _DIFFERENCE_STEP_S)
        ) / (2 * _DIFFERENCE_STEP_S)
        hill_wave = float(np.sin(2 * np.pi * (self.speed / _HILL_WAVELENGTH_M) * time + self.phases[4]))
        pose = Pose(
            s,
            t,
            float(np.arctan(lateral_velocity / self.speed)),
            vertical_curvature=_HILL_CURVATURE * hill_wave * self.hills,
        )
        return add_vibration(pose, time, self.phases)

    def compute_motion(self, time: float) -> Motion:
        """Return exact odometry at `time`."""
        pose = self.compute_pose(time)
        curvature = self.scene.reference_line.get_curvature(pose.s)
        heading_rate = (
            self.compute_pose(time + _DIFFERENCE_STEP_S).heading
            - self.compute_pose(time - _DIFFERENCE_STEP_S).heading
        ) / (2 * _DIFFERENCE_STEP_S)
        return Motion(self.speed * (1 - curvature * pose.t), self.speed * curvature + heading_rate)

    def _compute_lateral_position(self, time: float) -> float:
        centers = self.scene.lane_centers
        t = centers[self.lane] + _WEAVE_AMPLITUDE_M * np.sin(
            2 * np.pi * _WEAVE_FREQUENCY_HZ * time + self.phases[0]
        )
        if self.lane_change_time is not None:
            progress = np.clip((time - self.lane_change_time) / _LANE_CHANGE_S, 0, 1)
            target = centers[self.lane - 1 if self.lane else 1]
            t += (target - centers[self.lane]) * (progress - np.sin(2 * np.pi * progress) / (2 * np.pi))
        return float(t)
