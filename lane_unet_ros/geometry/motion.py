"""The vehicle's own motion."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Motion:
    """The vehicle's forward speed, m/s, and its rate of turn to the left, rad/s."""

    speed: float
    yaw_rate: float
