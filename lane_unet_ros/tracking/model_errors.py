"""The errors that the filter does not model, from symptoms that come with them.

The filter averages the frames' errors as if they were independent. Those of a seam that passes for a worn
line, or of a line that leaves for an exit, last for seconds. The factors were fitted on rendered drives.
"""

from __future__ import annotations

import math

import numpy as np

from lane_unet_ros.jit import Matrix, compile_function
from lane_unet_ros.tracking.ego_lane import is_either_faint
from lane_unet_ros.tracking.ego_state import EgoState, compute_width_scale, count_measured_boundaries
from lane_unet_ros.tracking.exit_errors import add_exit_errors, update_exit_symptoms
from lane_unet_ros.tracking.road_filter import AHEAD_STATION
from lane_unet_ros.tracking.road_model import (
    CURVATURE,
    HEADING,
    LATERAL_VELOCITY,
    compute_curvature_variation,
    compute_direction,
)
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

# A width that differs from its mean may be the road's, or one boundary may have drifted off its paint.
_MEAN_WIDTH_LENGTH_M = 300.0
_CENTER_DRIFT_RATIO, _WIDTH_DRIFT_RATIO = 0.4, 0.4  # of that difference
_MAX_DRIFT_M = 0.25  # so that a lane whose width has really changed stays fit to steer by
# A solid line has paint on every row. With little support, what is measured may be a seam or a reflection.
_CENTER_FAINT_STD_M, _WIDTH_FAINT_STD_M = 0.11, 0.16  # times 1 / (1 + support)
_OUTWEIGHED_FAINTNESS = 0.25  # of any boundary, dashed too, that is faint beside the other
_FAINT_QUADRATIC_PER_M = 1e-3  # and such a line may miss a bend ahead
_FAINT_TIME_CONSTANT_S = 4.0
# Paint that fits badly is also biased. These are times the boundaries' mean outlier ratio.
_OUTLIER_STD_M, _OUTLIER_STD_RAD = 0.1, 0.02
_OUTLIER_TIME_CONSTANT_S = 1.5
_POOR_FIT_OUTLIER_RATIO, _POOR_FIT_STD_M = 0.2, 0.4  # times the excess: the fit may be in a wrong minimum
# A frame with more outliers than usual may have fitted some of them, far ahead.
_USUAL_OUTLIER_RATIO, _OUTLIER_QUADRATIC_PER_M = 0.1, 1.5e-3
# While the updates keep turning the road ahead, the estimate lags. These are times that turn.
_TURN_TIME_CONSTANT_S, _TURN_PEAK_TIME_CONSTANT_S = 0.4, 0.3
_MAX_TURN_RAD = 0.05
_TURN_OFFSET_M = 1.1  # as from wrong odometry that is not yet rejected
_KNOCK_RATIO, _MAX_KNOCK_RAD = 0.5, 0.015  # the robust fit can spread a small knock over several frames
_TURN_HEADING_RATIO, _TURN_CURVATURE_PER_M, _TURN_QUADRATIC_PER_M = 0.25, 0.06, 0.012
# Where the lane steps sideways, either this frame or the ones before it are wrong.
_USUAL_CENTER_STEP_M, _MAX_CENTER_STEP_M = 0.05, 0.5
_CENTER_STEP_RATIO, _CENTER_STEP_TIME_CONSTANT_S = 0.4, 0.6
# Lines that move sideways at a rate which their heading does not explain have a wrong heading or offset.
_USUAL_SLIP_MPS, _MAX_SLIP_MPS = 0.08, 0.5
_SLIP_OFFSET_S, _SLIP_HEADING_RATIO, _MIN_SLIP_SPEED_MPS = 0.35, 0.6, 15.0
# The body leans in a bend, which no single frame tells from a lateral shift.
_LEAN_STD_S2, _OFFSET_LEAN_STD_S2 = 0.004, 0.01  # m for each m/s^2: of every curve, and more at x = 0
_ONE_LINE_STD_RAD = 0.005  # one line does not show the pitch, which turns it in the image
_UNKNOWN_SPEED_CURVATURE_RATIO = 0.09  # of the curvature's variation near the vehicle
# A few false points can support any far road for one frame, so the range grows at a limited rate.
_RANGE_GROWTH_MPS = 40.0
_RANGE_END_STD_M, _MIN_RANGE_M = 0.05, 10.0  # a bend that begins near the end of the range is barely seen
_CUBIC_ERROR_RATIO = 0.03  # of c3, times the roughness: far ahead, the network may miss a bend
_SYSTEMATIC_STDS = (0.003, 4e-4, 1.1e-4, 0.004)  # of the offset, heading, curvature and width
_CURVATURE_ERROR_RATIO = 0.01
_WIDE_LANE_STD_M = 0.05  # for each road lane's width beyond the first: tape has no sub-pixel measurement
_WIDTH_ERROR_M2 = 0.1  # times the curvature
# These times the roughness. Near a change of curvature, the road beside the vehicle is extrapolated.
_OFFSET_ERROR_M3, _CURVATURE_ERROR_M = 20.0, 4.0
_MAX_CURVATURE_ERROR = 3e-4  # 1/m; on a rougher road, the filter's own variance covers it
# A new filter has never seen the road beside the vehicle. A large heading suggests a bend that ends there.
_UNSEEN_TIME_CONSTANT_S = 0.7
_UNSEEN_OFFSET_ERROR_M3, _MAX_UNSEEN_STD_M = 150.0, 0.2  # times the roughness
_UNSEEN_BEND_LENGTH_M, _UNSEEN_TURN_M2 = 5.0, 300.0  # the second is times the roughness
_USUAL_HEADING_RAD, _UNSEEN_LENGTH_M = 0.15, 4.0  # the first is times `compute_width_scale`


@compile_function
def update_symptoms(ego: EgoState, road: RoadState, tracks: Tracks, dt: float) -> None:
    """Take this frame's lane, `dt` seconds after the last frame."""
    turn = compute_direction(road.state, AHEAD_STATION)[0] - road.predicted_ahead_heading
    is_predicted = road.line_count > 0 and math.isfinite(road.heading_step_std + turn)
    ego.turn = math.exp(-dt / _TURN_TIME_CONSTANT_S) * ego.turn + (turn if is_predicted else 0.0)
    retained = math.exp(-dt / _TURN_PEAK_TIME_CONSTANT_S)
    ego.peak_turn = max(retained * ego.peak_turn, min(abs(ego.turn), _MAX_TURN_RAD))
    ego.faintness *= math.exp(-dt / _FAINT_TIME_CONSTANT_S)
    ego.peak_center_step *= math.exp(-dt / _CENTER_STEP_TIME_CONSTANT_S)
    ego.predicted_center += road.speed * dt * math.sin(road.state[HEADING])
    distance = abs(road.speed) * dt
    max_range = ego.confirmed_range + _RANGE_GROWTH_MPS * dt if dt else np.inf
    ego.confirmed_range = max(ego.confirmed_range - distance, min(road.visible_range, max_range))
    update_exit_symptoms(ego, road, tracks, dt)
    if not ego.is_defined:
        return

    left, right = tracks[ego.left_line], tracks[ego.right_line]
    _record_center_step(ego, ego.last_center)
    if is_either_faint(left, right):
        ego.faintness = max(ego.faintness, _OUTWEIGHED_FAINTNESS)
    for track in (left, right):
        if track.dashed_logit < 0:
            ego.faintness = max(ego.faintness, 1 / (1 + track.support))
    gain = 1 - math.exp(-dt / _OUTLIER_TIME_CONSTANT_S) if ego.mean_width_length else 1.0
    ego.mean_outlier_ratio += gain * (max(left.outlier_ratio, right.outlier_ratio) - ego.mean_outlier_ratio)
    ego.mean_width_length = min(ego.mean_width_length + distance, _MEAN_WIDTH_LENGTH_M)
    ego.mean_width += (ego.width - ego.mean_width) * (
        distance / ego.mean_width_length if ego.mean_width_length else 1.0
    )


@compile_function
def _record_center_step(ego: EgoState, center: float) -> None:
    step, ego.predicted_center, scale = abs(center - ego.predicted_center), center, compute_width_scale(ego)
    if ego.mean_width_length and step < ego.width / 2:  # a larger one is a lane change
        excess = min(step / scale - _USUAL_CENTER_STEP_M, _MAX_CENTER_STEP_M)
        ego.peak_center_step = max(ego.peak_center_step, excess * scale)


@compile_function
def _compute_drift(ego: EgoState) -> float:
    max_drift = _MAX_DRIFT_M * compute_width_scale(ego)
    return min(abs(ego.width - ego.mean_width), max_drift) if ego.is_defined else 0.0


@compile_function
def _compute_slip(ego: EgoState, road: RoadState, yaw_variance: float) -> float:
    """Return the lines' lateral velocity beyond what the heading, the yaw's error and noise explain."""
    usual = _USUAL_SLIP_MPS * compute_width_scale(ego) + abs(road.speed) * math.sqrt(yaw_variance)
    return min(max(abs(road.state[LATERAL_VELOCITY]) - usual, 0.0), _MAX_SLIP_MPS)


@compile_function
def _add_pose_errors(covariance: Matrix, ego: EgoState, road: RoadState, yaw_variance: float) -> None:
    """Add the errors of the offset and of the heading that all curves share."""
    unusual_heading = max(abs(road.state[HEADING]) - _USUAL_HEADING_RAD * compute_width_scale(ego), 0.0)
    # A wrong yaw turns every curve about the camera.
    covariance[0, 1] -= yaw_variance * road.camera_x
    covariance[1, 0] -= yaw_variance * road.camera_x
    covariance[1, 1] += yaw_variance + (ego.slope_variance if ego.is_defined else 0.0)
    slip = _compute_slip(ego, road, yaw_variance)
    covariance[1, 1] += (_SLIP_HEADING_RATIO * slip / max(road.speed, _MIN_SLIP_SPEED_MPS)) ** 2
    covariance[0, 0] += (
        yaw_variance * road.camera_x**2
        + (_LEAN_STD_S2 * road.speed**2 * road.state[CURVATURE]) ** 2
        + (_OUTLIER_STD_M * ego.mean_outlier_ratio) ** 2
        + (_CENTER_DRIFT_RATIO * _compute_drift(ego)) ** 2
        + (_POOR_FIT_STD_M * max(ego.mean_outlier_ratio - _POOR_FIT_OUTLIER_RATIO, 0.0)) ** 2
        + (_UNSEEN_LENGTH_M * unusual_heading * math.exp(-road.age / _UNSEEN_TIME_CONSTANT_S)) ** 2
        + (_CENTER_FAINT_STD_M * ego.faintness) ** 2
        + (_CENTER_STEP_RATIO * ego.peak_center_step) ** 2
        + (_SLIP_OFFSET_S * slip) ** 2
    )


@compile_function
def add_curve_errors(covariance: Matrix, ego: EgoState, road: RoadState, yaw_variance: float) -> None:
    """Add to the `covariance` of a cubic's coefficients."""
    _add_pose_errors(covariance, ego, road, yaw_variance)
    covariance[2, 2] += (_TURN_QUADRATIC_PER_M * ego.peak_turn) ** 2
    covariance[3, 3] += (_CUBIC_ERROR_RATIO * (road.roughness + road.expected_roughness)) ** 2


@compile_function
def add_centerline_errors(covariance: Matrix, ego: EgoState, tracks: Tracks) -> None:
    """Add what the centreline has beyond a line's errors."""
    covariance[0, 0] += ego.center_variance
    add_exit_errors(covariance, ego, True)
    outlier_ratio = max(tracks[ego.left_line].outlier_ratio, tracks[ego.right_line].outlier_ratio)
    covariance[2, 2] += (_OUTLIER_QUADRATIC_PER_M * max(outlier_ratio - _USUAL_OUTLIER_RATIO, 0.0)) ** 2
    covariance[2, 2] += (_FAINT_QUADRATIC_PER_M * ego.faintness) ** 2
    covariance[1, 1] += (_KNOCK_RATIO * min(ego.peak_turn, _MAX_KNOCK_RAD)) ** 2
    covariance[3, 3] += (_RANGE_END_STD_M / max(ego.confirmed_range, _MIN_RANGE_M) ** 3) ** 2
    if count_measured_boundaries(ego, tracks)[0] < 2:
        covariance[1, 1] += _ONE_LINE_STD_RAD**2


@compile_function
def add_ego_errors(covariance: Matrix, ego: EgoState, road: RoadState, yaw_variance: float) -> None:
    """Add to the `covariance` of the offset, heading, curvature and width."""
    _add_pose_errors(covariance, ego, road, yaw_variance)
    add_exit_errors(covariance, ego, False)
    for row in range(len(_SYSTEMATIC_STDS)):
        covariance[row, row] += _SYSTEMATIC_STDS[row] ** 2
    covariance[3, 3] += (_WIDE_LANE_STD_M * (compute_width_scale(ego) - 1)) ** 2
    curvature = road.state[CURVATURE]
    variation = 0.0 if road.has_odometry else compute_curvature_variation(road.state)
    unseen_std = min(_UNSEEN_OFFSET_ERROR_M3 * (road.roughness + road.expected_roughness), _MAX_UNSEEN_STD_M)
    # This part of the heading may instead be a bend between the vehicle and the visible road.
    unseen_turn = min(abs(road.state[HEADING]), _UNSEEN_TURN_M2 * road.roughness)
    unseen_fraction = math.exp(-road.age / _UNSEEN_TIME_CONSTANT_S)
    covariance[0, 0] += (
        ego.center_variance
        + (math.hypot(unseen_std, _UNSEEN_BEND_LENGTH_M * unseen_turn) * unseen_fraction) ** 2
        + (_OFFSET_ERROR_M3 * road.roughness) ** 2
        + (_TURN_OFFSET_M * ego.peak_turn) ** 2
        + (_OFFSET_LEAN_STD_S2 * road.speed**2 * curvature) ** 2
    )
    covariance[1, 1] += (_OUTLIER_STD_RAD * ego.mean_outlier_ratio) ** 2 + (
        _TURN_HEADING_RATIO * ego.peak_turn
    ) ** 2
    covariance[2, 2] += (
        (_CURVATURE_ERROR_RATIO * curvature) ** 2
        + min(_CURVATURE_ERROR_M * road.expected_roughness, _MAX_CURVATURE_ERROR) ** 2
        + (_TURN_CURVATURE_PER_M * ego.peak_turn) ** 2
        + (_UNKNOWN_SPEED_CURVATURE_RATIO * variation) ** 2
    )
    covariance[3, 3] += (
        ego.width_variance
        + (_WIDTH_ERROR_M2 * curvature) ** 2
        + (_WIDTH_DRIFT_RATIO * _compute_drift(ego)) ** 2
        + (_WIDTH_FAINT_STD_M * ego.faintness) ** 2
    )
