"""The ego lane's possible error from an exit that has not been recognized yet.

A solid outermost boundary that leaves pulls the fitted road after it, by its share of the support. The road
then seems to begin a bend towards that side, and the lane's widening passes for the body's pitch.
"""

from __future__ import annotations

import math

from lane_unet_ros.jit import Matrix, compile_function
from lane_unet_ros.records import Record
from lane_unet_ros.tracking.ego_lane import MAX_EXIT_ROUGHNESS
from lane_unet_ros.tracking.ego_state import EgoState
from lane_unet_ros.tracking.road_model import HEADING, MEAN_PITCH, PITCH, STATIONS_M, compute_direction
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

_STATION = int(STATIONS_M.searchsorted(22.0))  # the curvature is averaged up to there
_MEAN_TIME_CONSTANT_S, _PEAK_TIME_CONSTANT_S = 1.5, 0.6
_MAX_BEND = 2e-3  # 1/m, from the recent mean curvature
_USUAL_PITCH_RAD, _MAX_PITCH_RAD = 0.004, 0.01
_MAX_PARALLEL_SLOPE_STD = 0.01
# The errors grow from this far behind the vehicle: by this ratio of the bend, and by the pitch as a slope.
_ORIGIN_M, _BEND_RATIO = 10.0, 0.3


@compile_function
def update_exit_symptoms(ego: EgoState, road: RoadState, tracks: Tracks, dt: float) -> None:
    """Take this frame's lane, `dt` seconds after the last frame."""
    retained = math.exp(-dt / _PEAK_TIME_CONSTANT_S)
    ego.peak_exit_bend *= retained
    ego.peak_exit_pitch *= retained
    if not ego.is_defined:
        return
    curvature = (compute_direction(road.state, _STATION)[0] - road.state[HEADING]) / STATIONS_M[_STATION]
    gain = 1 - math.exp(-dt / _MEAN_TIME_CONSTANT_S) if road.age else 1.0
    ego.mean_curvature += gain * (curvature - ego.mean_curvature)
    if road.expected_roughness >= MAX_EXIT_ROUGHNESS:  # not `roughness`, which a steep exit raises
        return
    left, right = tracks[ego.left_line], tracks[ego.right_line]
    pitch = min(road.state[PITCH] - road.state[MEAN_PITCH] - _USUAL_PITCH_RAD, _MAX_PITCH_RAD)
    for track in (left, right):
        if track.support and _may_be_exit(ego, road, tracks, track):
            share = track.support / (left.support + right.support)
            bend = share * (curvature - ego.mean_curvature) * math.copysign(1.0, track.position)
            ego.peak_exit_bend = max(ego.peak_exit_bend, min(bend, _MAX_BEND))
            ego.peak_exit_pitch = max(ego.peak_exit_pitch, share * pitch)


@compile_function
def _may_be_exit(ego: EgoState, road: RoadState, tracks: Tracks, track: Record) -> bool:
    """Return whether `track` is solid, with no parallel line beyond it other than a recent exit's."""
    outer_count = 0
    for line in range(road.line_count):
        outer = tracks[line]
        is_beyond = outer.is_usable and outer.position == 2 * track.position
        outer_count += is_beyond and outer.slope_std < _MAX_PARALLEL_SLOPE_STD
    is_gore = ego.exit_memory > 0 and ego.exit_side == track.position
    return track.dashed_logit < 0 and (is_gore or outer_count == 0)


@compile_function
def add_exit_errors(covariance: Matrix, ego: EgoState, is_cubic: bool) -> None:
    """Add to the `covariance` of a cubic's coefficients, or else of the offset, heading and curvature."""
    bend, pitch = _BEND_RATIO * ego.peak_exit_bend, ego.peak_exit_pitch
    by_bend = (bend * _ORIGIN_M**2 / 2, bend * _ORIGIN_M, bend / 2 if is_cubic else bend)
    by_pitch = (pitch * _ORIGIN_M, pitch, 0.0)
    for row in range(len(by_bend)):
        for column in range(len(by_bend)):
            covariance[row, column] += by_bend[row] * by_bend[column] + by_pitch[row] * by_pitch[column]
