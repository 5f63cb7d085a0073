"""Faults of the odometry, the mount and the intrinsics, as users' vehicles have them."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.geometry.mount import Mount

FAULTS = (
    "none",
    "odometry_missing",
    "odometry_yaw_sign",
    "odometry_speed_sign",
    "odometry_degrees",
    "odometry_map_frame",
    "odometry_zero",
    "yaw_unknown",
    "angles_unknown",
    "stale_calibration",
    "knock",
    "wrong_mount",
    "wrong_intrinsics",
)
_FAULT_PROBABILITY = 0.6
_YAW_ERRORS_DEG = (1.0, 3.0)
_KNOCK_TIMES_S = (12.0, 22.0)
_INTRINSICS_SCALES = (0.5, 2.0)  # K belongs to an image of this relative size
_UNKNOWN_ANGLES = {
    "yaw_unknown": ("yaw_deg",),
    "angles_unknown": ("pitch_deg", "yaw_deg"),
    "stale_calibration": ("pitch_deg", "yaw_deg"),
    "knock": ("pitch_deg", "yaw_deg"),
}


@dataclass(frozen=True)
class Fault:
    name: str
    yaw_error_deg: float  # of a wrong mount, a stale calibration or a knock
    knock_time_s: float
    intrinsics_scale: float
    map_heading: float  # of the road's start in the map frame, rad

    @property
    def is_mount_learned(self) -> bool:
        return self.name in _UNKNOWN_ANGLES

    def get_true_mount(self, mount: Mount, time: float) -> Mount:
        """Return where the camera is at `time`, given the `mount` that was measured or learned."""
        is_knocked = self.name == "knock" and time >= self.knock_time_s
        if is_knocked or self.name in ("wrong_mount", "stale_calibration"):
            return replace(mount, yaw_deg=mount.yaw_deg + self.yaw_error_deg)
        return mount

    def get_mount_settings(self, mount: Mount) -> dict[str, Any]:
        """Return the detector's settings for the part of `mount` that is given."""
        unknown_names = _UNKNOWN_ANGLES.get(self.name, ())
        return {f"mount.{name}": value for name, value in asdict(mount).items() if name not in unknown_names}

    def corrupt_intrinsics(self, camera: Camera) -> Camera:
        if self.name != "wrong_intrinsics":
            return camera
        scale = self.intrinsics_scale
        return replace(
            camera, fx=camera.fx * scale, fy=camera.fy * scale, cx=camera.cx * scale, cy=camera.cy * scale
        )

    def corrupt_odometry(self, motion: Motion, heading: float) -> Motion | None:
        """`heading` is the vehicle's, relative to the road's start."""
        speed, yaw_rate = motion.speed, motion.yaw_rate
        return {
            "odometry_missing": None,
            "odometry_yaw_sign": Motion(speed, -yaw_rate),
            "odometry_speed_sign": Motion(-speed, yaw_rate),
            "odometry_degrees": Motion(speed, math.degrees(yaw_rate)),
            "odometry_map_frame": Motion(speed * math.cos(self.map_heading + heading), yaw_rate),
            "odometry_zero": Motion(0.0, 0.0),
        }.get(self.name, motion)


def create_fault(seed: int, name: str | None = None) -> Fault:
    """Return the fault of course `seed`. Without a `name`, that is drawn at random too."""
    rng = np.random.default_rng([seed, 2**31 + 2])
    random_name = str(rng.choice(FAULTS[1:])) if rng.random() < _FAULT_PROBABILITY else "none"
    return Fault(
        name or random_name,
        yaw_error_deg=float(rng.choice([-1, 1])) * rng.uniform(*_YAW_ERRORS_DEG),
        knock_time_s=rng.uniform(*_KNOCK_TIMES_S),
        intrinsics_scale=float(rng.choice(_INTRINSICS_SCALES)),
        map_heading=rng.uniform(-math.pi, math.pi),
    )
