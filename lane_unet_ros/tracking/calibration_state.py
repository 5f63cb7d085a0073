"""The calibration that one frame is processed with."""

from __future__ import annotations

from typing import NamedTuple

from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.result import Calibration


class CalibrationState(NamedTuple):
    mount: Mount  # nominal where it is unknown
    yaw_variance: float  # of the mount's yaw, rad^2
    view: View
    is_view_calibrated: bool  # the view is level with the road
    is_pitch_known: bool
    is_metric: bool  # curves and the ego lane can be published
    summary: Calibration
