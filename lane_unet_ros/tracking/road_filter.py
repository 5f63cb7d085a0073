"""The road filter's initialization and prediction, and changes to its set of states."""

from __future__ import annotations

import math

import numpy as np

from lane_unet_ros.geometry.linear import multiply_row, transform_covariance
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.jit import compile_function, compile_kernel
from lane_unet_ros.tracking.process_model import (
    MARKOV_STATES,
    add_process_noise,
    estimate_speed,
    get_markov_process,
    propagate_state,
)
from lane_unet_ros.tracking.profiles import Profile
from lane_unet_ros.tracking.road_model import (
    CURVATURE,
    HEADING,
    HEADING_RATE,
    KNOTS_M,
    LATERAL_VELOCITY,
    LINE_SIZE,
    MEAN_PITCH,
    PITCH,
    SHARED_SIZE,
    STATE_CAPACITY,
    STATIONS_M,
    compute_direction,
    get_line_state,
)
from lane_unet_ros.tracking.road_state import ROAD_STATE, RoadBuffer, RoadState
from lane_unet_ros.tracking.shape_prior import compute_speed_roughness
from lane_unet_ros.tracking.track_state import Tracks

# Standard deviations before any measurement.
_MEAN_PITCH_STD_RAD, _UNKNOWN_PITCH_STD_RAD = 0.006, 0.2
_HEADING_STD_RAD = 0.3
_CURVATURE_STD, _CURVATURE_WALK_STD = 0.03, 0.01  # 1/m, and its growth per square root of a metre
_NEW_LINE_STDS = (3.0, 0.02, 5e-4)  # offset, slope and quadratic coefficient

_RECENT_ROUGHNESS_RATIO = 0.3
_RECENT_LENGTH_M = 150.0
VISIBLE_STATION = int(STATIONS_M.searchsorted(7.0))  # where the heading is measured, not extrapolated
AHEAD_STATION = int(STATIONS_M.searchsorted(14.0))


def create_road(
    mount: Mount,
    profile: Profile,
    motion: Motion | None,
    is_pitch_known: bool,
    yaw_std: float,
    mean_pitch: float,
) -> RoadBuffer:
    """Return a ROAD_STATE with no lines."""
    road, pitches = np.zeros((), ROAD_STATE), [MEAN_PITCH, PITCH]
    road["camera_height"], road["camera_x"], road["camera_y"] = mount.height, mount.x, mount.y
    road["min_roughness"], road["range_support"] = profile.min_roughness, profile.range_support
    road["outer_slope_std"] = profile.outer_slope_std
    road["state"][pitches] = road["recursive_state"][pitches] = mean_pitch
    _initialize_processes(road, yaw_std, *unpack_motion(motion))
    covariance, curvatures = road["recursive_covariance"], slice(CURVATURE, SHARED_SIZE)
    covariance[np.ix_(pitches, pitches)] += (
        _MEAN_PITCH_STD_RAD if is_pitch_known else _UNKNOWN_PITCH_STD_RAD
    ) ** 2
    covariance[HEADING, HEADING] = _HEADING_STD_RAD**2
    covariance[curvatures, curvatures] = _CURVATURE_STD**2 + _CURVATURE_WALK_STD**2 * np.minimum.outer(
        KNOTS_M, KNOTS_M
    )
    road["heading_step_std"] = math.inf
    return road


def unpack_motion(motion: Motion | None) -> tuple[bool, float, float]:
    return (True, motion.speed, motion.yaw_rate) if motion else (False, 0.0, 0.0)


def restate_road(road: RoadBuffer, old: Mount, mount: Mount) -> None:
    """Follow a change from the `old` mount, to first order."""
    pitch, yaw = math.radians(mount.pitch_deg - old.pitch_deg), math.radians(mount.yaw_deg - old.yaw_deg)
    step, offsets = (
        np.zeros(STATE_CAPACITY),
        slice(SHARED_SIZE, SHARED_SIZE + LINE_SIZE * road["line_count"], LINE_SIZE),
    )
    step[MEAN_PITCH] = step[PITCH] = -pitch
    step[HEADING], step[LATERAL_VELOCITY] = yaw, -yaw * road["speed"]
    step[offsets] = (road["state"][offsets] - mount.y) * (mount.height / old.height - 1) - yaw * mount.x
    road["state"] += step
    road["recursive_state"] += step
    road["camera_height"], road["camera_x"], road["camera_y"] = mount.height, mount.x, mount.y


@compile_function
def add_line(road: RoadState, offset: float) -> None:
    first = get_line_state(road.line_count)
    road.line_count += 1
    road.state[first] = road.recursive_state[first] = offset
    for term in range(LINE_SIZE):
        road.recursive_covariance[first + term, first + term] = _NEW_LINE_STDS[term] ** 2


@compile_function
def remove_line(road: RoadState, line: int) -> None:
    """Remove the states of `line`. The last line takes its index."""
    road.line_count -= 1
    for term in range(LINE_SIZE):
        target, source = get_line_state(line) + term, get_line_state(road.line_count) + term
        for state, covariance in (
            (road.state, road.covariance),
            (road.recursive_state, road.recursive_covariance),
        ):
            state[target], state[source] = state[source], 0.0
            for index in range(STATE_CAPACITY):
                covariance[target, index], covariance[source, index] = covariance[source, index], 0.0
            for index in range(STATE_CAPACITY):
                covariance[index, target], covariance[index, source] = covariance[index, source], 0.0


@compile_function
def reset_state(road: RoadState, index: int, value: float) -> None:
    """Set one of MARKOV_STATES to `value`, with its steady-state variance."""
    road.state[index] = road.recursive_state[index] = value
    for other in range(STATE_CAPACITY):
        road.recursive_covariance[index, other] = road.recursive_covariance[other, index] = 0.0
    road.recursive_covariance[index, index] = get_markov_process(road, index)[0] ** 2


@compile_function
def _set_inputs(road: RoadState, yaw_std: float, has_odometry: bool, speed: float, yaw_rate: float) -> None:
    had_odometry = road.has_odometry
    road.yaw_std, road.has_odometry, road.yaw_rate = yaw_std, has_odometry, yaw_rate
    road.speed = speed if has_odometry else estimate_speed(road.state)
    # What the road may do next: by the speed, or with no odometry by the last bends.
    road.expected_roughness = road.min_roughness + (
        compute_speed_roughness(speed) if has_odometry else _RECENT_ROUGHNESS_RATIO * road.recent_roughness
    )
    if has_odometry != had_odometry:
        reset_state(road, HEADING_RATE, 0.0)  # its meaning changes


@compile_kernel
def _initialize_processes(
    buffer: RoadBuffer, yaw_std: float, has_odometry: bool, speed: float, yaw_rate: float
) -> None:
    road = buffer[()]
    _set_inputs(road, yaw_std, has_odometry, speed, yaw_rate)
    for index in MARKOV_STATES:
        reset_state(road, index, road.state[index])


@compile_kernel
def predict_road(
    buffer: RoadBuffer,
    tracks: Tracks,
    dt: float,
    yaw_std: float,
    has_odometry: bool,
    speed: float,
    yaw_rate: float,
) -> None:
    road = buffer[()]
    _set_inputs(road, yaw_std, has_odometry, speed, yaw_rate)
    size, covariance = get_line_state(road.line_count), road.recursive_covariance
    road.age += dt
    retained = math.exp(-abs(road.speed) * dt / _RECENT_LENGTH_M)
    road.recent_roughness = max(retained * road.recent_roughness, road.roughness)
    road.previous_direction[0], road.previous_direction[1] = compute_direction(road.state, VISIBLE_STATION)
    predicted, transition = propagate_state(road, dt)
    heading_variance = dt**2 * covariance[HEADING_RATE, HEADING_RATE]
    transform_covariance(transition, covariance, size, covariance)
    road.heading_step_std = math.sqrt(heading_variance + add_process_noise(covariance, road, tracks, dt))
    differences = np.zeros(STATE_CAPACITY)
    for index in range(size):
        differences[index] = road.recursive_state[index] - road.state[index]
    for index in range(size):
        road.state[index] = predicted[index]
        road.recursive_state[index] = predicted[index] + multiply_row(transition, index, differences, size)
    road.predicted_direction[0], road.predicted_direction[1] = compute_direction(road.state, VISIBLE_STATION)
    road.predicted_ahead_heading = compute_direction(road.state, AHEAD_STATION)[0]
