"""What the change between two frames shows of odometry and of the mount."""

from __future__ import annotations

import math

from lane_unet_ros.jit import compile_function
from lane_unet_ros.tracking.ego_state import EgoState
from lane_unet_ros.tracking.road_filter import VISIBLE_STATION
from lane_unet_ros.tracking.road_model import (
    CURVATURE,
    HEADING,
    PITCH,
    SLOPE,
    compute_curvature_variation,
    compute_direction,
    get_line_state,
)
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

# A step in the heading past both of these may be a knock. A rough road and a lone line raise the threshold.
_JUMP_SIGMAS, _MIN_JUMP_RAD = 3.0, 0.006
_JUMP_ROUGHNESS_M2, _ONE_LINE_JUMP_RAD = 6.0, 0.006
_OUTLIER_HEADING_RAD = 0.03  # times the outlier ratio: the heading's error on paint that fits badly
_ONE_LINE_HEADING_RAD = 0.01  # one line does not show the pitch, which turns it in the image
_JUMP_BEND_LENGTH_M = 4.0
_JUMP_TIME_CONSTANT_S, _SUMMED_JUMP_RATIO, _SUMMED_JUMP_BEND_LENGTH_M = 0.4, 1.5, 12.0
_MAX_JUMP_RAD = 0.028  # a jump becomes the yaw's standard deviation, and a larger one would stop the vehicle


@compile_function
def compare_frames(
    ego: EgoState, road: RoadState, tracks: Tracks, dt: float
) -> tuple[int, float, float, float, tuple[float, ...]]:
    """Return what has changed since the last frame.

    That is: how many boundary lines both frames have measured; the size of a turn of the whole road that
    the vehicle cannot have made, or 0; the change of the road's heading and its mean curvature, at
    VISIBLE_STATION; and the fields of `MountObservation` from `pitch` to `speed`.
    """
    count, slope, displacement, outlier_ratio = 0, 0.0, 0.0, 0.0
    for line in range(road.line_count):
        track = tracks[line]
        # An edge has no position. An outer line's heading depends too much on the pitch.
        is_boundary = ego.is_defined and line in (ego.left_line, ego.right_line) and abs(track.position) == 1
        if is_boundary and track.is_measured and math.isfinite(track.previous_offset):
            count, outlier_ratio = count + 1, max(outlier_ratio, track.outlier_ratio)
            slope += road.state[get_line_state(line) + SLOPE]
            displacement += track.offset - track.previous_offset

    heading, curvature = compute_direction(road.state, VISIBLE_STATION)
    jump = abs(heading - road.predicted_direction[0])
    threshold = max(_JUMP_SIGMAS * road.heading_step_std, _MIN_JUMP_RAD) + _JUMP_ROUGHNESS_M2 * road.roughness
    # A bend that the filter finds late turns the road too, but changes its curvature as it does.
    is_bend = abs(curvature - road.predicted_direction[1]) * _JUMP_BEND_LENGTH_M > jump
    is_jump = count > 0 and jump >= threshold + _ONE_LINE_JUMP_RAD * (count == 1) and not is_bend
    if road.has_odometry and math.isfinite(road.heading_step_std + jump):
        # With a known yaw rate the steps can be summed: the robust fit spreads a knock over several frames.
        retained = math.exp(-dt / _JUMP_TIME_CONSTANT_S)
        ego.heading_steps = retained * ego.heading_steps + heading - road.predicted_direction[0]
        ego.curvature_steps = retained * ego.curvature_steps + curvature - road.predicted_direction[1]
        total = abs(ego.heading_steps)
        if count and total > max(
            _SUMMED_JUMP_RATIO * threshold, abs(ego.curvature_steps) * _SUMMED_JUMP_BEND_LENGTH_M
        ):
            is_jump, jump, ego.heading_steps = True, max(total, jump), 0.0
    observation = (
        road.state[PITCH],
        road.state[HEADING] + slope / max(count, 1),
        road.covariance[HEADING, HEADING]
        + (_OUTLIER_HEADING_RAD * outlier_ratio) ** 2
        + (_ONE_LINE_HEADING_RAD * (count == 1)) ** 2,
        road.state[CURVATURE],
        compute_curvature_variation(road.state),
        displacement / max(count, 1),
        ego.width / road.camera_height,
        road.speed,
    )
    return (
        count,
        min(jump, _MAX_JUMP_RAD) if is_jump else 0.0,
        heading - road.previous_direction[0],
        (curvature + road.previous_direction[1]) / 2,
        observation,
    )
