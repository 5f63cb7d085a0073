"""Where the camera sits on the vehicle. Vehicle frame: x forward, y left, z up (REP 103)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

BODY_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


def compute_rotation(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """Rz(yaw) Ry(pitch) Rx(roll): positive pitch looks down, positive yaw to the left."""
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    cy, sy = math.cos(yaw), math.sin(yaw)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


@dataclass(frozen=True)
class Mount:
    """The camera's pose, with its height above the road."""

    height: float
    pitch_deg: float = 0.0
    yaw_deg: float = 0.0
    roll_deg: float = 0.0
    x: float = 0.0
    y: float = 0.0

    @cached_property
    def vehicle_from_optical(self) -> np.ndarray:
        angles = map(math.radians, (self.roll_deg, self.pitch_deg, self.yaw_deg))
        return compute_rotation(*angles) @ BODY_FROM_OPTICAL

    def rays_from_vehicle(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) points in the vehicle frame to rays in the optical frame."""
        return (points - (self.x, self.y, self.height)) @ self.vehicle_from_optical
