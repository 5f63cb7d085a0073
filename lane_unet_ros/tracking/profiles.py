"""How each value of the setting `profile` maps a vehicle onto the tracker, whose constants are a car's."""

from __future__ import annotations

import math
from typing import NamedTuple


class Profile(NamedTuple):
    """Limits are in the tracker's units: lengths divided by `compute_length_scale`."""

    camera_height: float  # that the real one is scaled to
    max_scale: float
    min_speed: float  # of plausible odometry
    max_lateral_acceleration: float
    min_roughness: float  # the scale of the curvature's slope that any part of the road may have
    range_support: float  # rows of paint at full contrast, at and past the end of the visible range
    outer_slope_std: float  # of an outer line against the road, at least; it grows with the line's divergence
    heading_bias_deg: float  # of the lines on a straight, which no averaging removes from the yaw
    max_transient_deg: float  # of their heading near a change of curvature

    def compute_length_scale(self, camera_height_m: float) -> float:
        """Return the metres in one of the tracker's units of length."""
        return min(camera_height_m / self.camera_height, self.max_scale)


PROFILES = {
    "road": Profile(1.2, 1.0, -4.0, 15.0, 0.0, 1.0, 0.002, 0.04, 1.15),
    # A track's bends are about one lane width in radius. This height makes them span several of the knots.
    # They begin with no clothoid, and their lines are the network's, with no sub-pixel measurement.
    "robot": Profile(4.0, math.inf, -15.0, 150.0, 0.004, 0.0, 0.01, 1.0, 5.0),
}
