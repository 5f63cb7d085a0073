"""The curves and the ego lane as published: in metres, with their covariance, and only if fit to steer by."""

from __future__ import annotations

import math

import numpy as np

from lane_unet_ros.geometry.linear import multiply_row, transform_covariance
from lane_unet_ros.jit import Matrix, Tensor3, Vector, compile_function
from lane_unet_ros.records import NO_INDEX, Record
from lane_unet_ros.result import EGO_SOURCES, EGO_STATUSES
from lane_unet_ros.tracking.curves import (
    COEFFICIENT_COUNT,
    compute_cubic_covariance,
    compute_mean_offset,
    count_visible_stations,
    fit_cubic,
    linearize_cubic,
    scale_cubic,
    select_projection,
)
from lane_unet_ros.tracking.ego_state import EgoState, count_measured_boundaries
from lane_unet_ros.tracking.model_errors import add_centerline_errors, add_curve_errors, add_ego_errors
from lane_unet_ros.tracking.road_model import (
    CURVATURE,
    HEADING,
    LATERAL_VELOCITY,
    QUADRATIC,
    SLOPE,
    STATE_CAPACITY,
    STATIONS_M,
    compute_reference_curve,
    count_stations_before,
    get_line_state,
)
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

_MAX_STD_RATIO = 0.3 / 3.6  # of the lane's width
# The centreline must be within that limit for this time ahead, bounded by these distances.
_STEERING_TIME_S, _MIN_STEERING_DISTANCE_M, _MAX_STEERING_DISTANCE_M = 0.8, 5.0, 8.0
_SHORT_RANGE_M = 15.0  # of a cubic in a tight bend, where x is well below the arc length
_MIN_POINT_COUNT = 10
_MIN_DIVISOR = 0.2

# Factors on the filter's own standard deviations, set on rendered drives.
_EGO_STD_SCALES = np.array([1.0, 0.9, 0.55, 0.6])

_VALID, _NO_LANE, _IMPLAUSIBLE, _UNCERTAIN, _MOUNT_UNCERTAIN = map(
    EGO_STATUSES.index, ("valid", "no_lane", "implausible", "uncertain", "mount_uncertain")
)
_BOTH_LINES, _ONE_LINE, _EDGES, _PREDICTED = map(
    EGO_SOURCES.index, ("both_lines", "one_line", "edges", "predicted")
)
# Rows of the coefficients and the covariances, after those of the lines.
CENTERLINE, EGO = -2, -1


@compile_function
def fit_curves(
    ego: EgoState, road: RoadState, tracks: Tracks, yaw_variance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the coefficients, the covariances, the centreline's points and the cubics' largest x.

    The first two have a row for each track, set if `_has_curve`, and then CENTERLINE and EGO.
    """
    coefficients = np.zeros((road.line_count + 2, COEFFICIENT_COUNT))
    covariances = np.zeros((road.line_count + 2, COEFFICIENT_COUNT, COEFFICIENT_COUNT))
    left, right, shift = ego.left_line, ego.right_line, ego.shift
    if not ego.is_defined:
        left, shift = NO_INDEX, 0.0
        for line in range(road.line_count):
            if _has_curve(tracks[line]) and (
                left == NO_INDEX or abs(tracks[line].offset) < abs(tracks[left].offset)
            ):
                left = right = line
        if left == NO_INDEX:
            return coefficients, covariances, np.empty((0, 2)), 0.0
    stations = compute_reference_curve(road.state)
    projection = select_projection(road, stations, left, right, shift)
    derivatives = linearize_cubic(stations, projection)
    for row in range(road.line_count + ego.is_defined):
        if row < road.line_count and not _has_curve(tracks[row]):
            continue
        first, second, row_shift = (row, row, 0.0) if row < road.line_count else (left, right, shift)
        covariance = covariances[row]
        error_ratio = fit_cubic(road, stations, projection, first, second, row_shift, coefficients[row])
        compute_cubic_covariance(road, derivatives, first, second, coefficients[row], error_ratio, covariance)
        add_curve_errors(covariance, ego, road, yaw_variance)

    points = np.empty((count_visible_stations(road, stations) * ego.is_defined, 2))
    for index in range(len(points)):
        station, offset = stations[index], shift + compute_mean_offset(road, left, right, STATIONS_M[index])
        points[index, 0], points[index, 1] = (
            station.x - offset * station.sin,
            station.y + offset * station.cos,
        )
    if ego.is_defined:
        add_centerline_errors(covariances[CENTERLINE], ego, tracks)
        _compute_ego(ego, road, coefficients[EGO], covariances[EGO])
        add_ego_errors(covariances[EGO], ego, road, yaw_variance)
    return coefficients, covariances, points, stations[len(projection) - 1].x


@compile_function
def _has_curve(track: Record) -> bool:
    return track.is_usable and track.position != 0


@compile_function
def _compute_ego(ego: EgoState, road: RoadState, values: Vector, covariance: Matrix) -> None:
    """Write the offset, heading, curvature and width of the lane's centre where it crosses x = 0."""
    jacobian, size = np.zeros((len(values), STATE_CAPACITY)), get_line_state(road.line_count)
    jacobian[1, HEADING] = jacobian[2, CURVATURE] = 1.0
    for first, side in ((get_line_state(ego.left_line), 1), (get_line_state(ego.right_line), -1)):
        jacobian[0, first] += 0.5
        jacobian[1, first + SLOPE] += 0.5
        jacobian[2, first + QUADRATIC] += 1.0
        jacobian[3, first] += side
    for row in range(len(values)):
        values[row] = multiply_row(jacobian, row, road.state, size)
        for column in range(size):
            jacobian[row, column] *= _EGO_STD_SCALES[row]
    offset, heading, curvature = values[0] + ego.shift, values[1], values[2]
    values[0] = offset / max(math.cos(heading), _MIN_DIVISOR)
    values[1] = heading + curvature * offset * math.tan(heading)
    values[2] = curvature / max(1 - curvature * offset, _MIN_DIVISOR)
    values[3] = ego.width

    transform_covariance(jacobian, road.covariance, size, covariance)


@compile_function
def _count_certain_points(covariance: Matrix, point_count: int, max_x: float, width: float) -> int:
    """Return how many of the centreline's points, from the nearest, are within the limit on their error.

    The cubic's variance at x stands for that at the same arc length, and grows as an angle's past its range.
    """
    for index in range(point_count):
        x, growth = STATIONS_M[index], 1.0
        if 0 < max_x < min(x, _SHORT_RANGE_M):
            x, growth = max_x, x / max_x
        powers, variance = (1.0, x, x * x, x * x * x), 0.0
        for row in range(COEFFICIENT_COUNT):
            for column in range(COEFFICIENT_COUNT):
                variance += powers[row] * covariance[row, column] * powers[column]
        if not variance * growth**2 <= (_MAX_STD_RATIO * width) ** 2:
            return index
    return point_count


@compile_function
def validate_lane(
    ego: EgoState,
    road: RoadState,
    tracks: Tracks,
    coefficients: Matrix,
    covariances: Tensor3,
    points: Matrix,
    max_x: float,
    yaw_variance: float,
    scale: float,
) -> tuple[int, int, int, float, float, float]:
    """Judge the outputs of `fit_curves`, and multiply them by `scale` in place.

    Return the indices in EGO_STATUSES and EGO_SOURCES; the count and the largest x of the points that are
    fit to steer by; the offset over the width, or NaN; and the vehicle's leftward velocity in the lane.
    """
    status, source, count, range_x, offset_fraction = _NO_LANE, 0, 0, 0.0, np.nan
    if ego.is_defined:
        count = _count_certain_points(covariances[CENTERLINE], len(points), max_x, ego.width)
        if ego.min_width <= ego.width <= ego.max_width:
            offset_fraction = coefficients[EGO, 0] / ego.width
        steering_distance = min(
            max(_STEERING_TIME_S * road.speed, _MIN_STEERING_DISTANCE_M), _MAX_STEERING_DISTANCE_M
        )
        is_centerline_certain = count == len(points) or STATIONS_M[count] >= steering_distance
        is_offset_certain = covariances[EGO, 0, 0] <= (_MAX_STD_RATIO * ego.width) ** 2
        if not (math.isfinite(offset_fraction) and abs(coefficients[EGO, 2]) <= ego.max_curvature):
            status = _IMPLAUSIBLE
        elif not (is_offset_certain and is_centerline_certain):
            yaw_part = yaw_variance * (steering_distance - road.camera_x) ** 2
            status = _MOUNT_UNCERTAIN if 2 * yaw_part > (_MAX_STD_RATIO * ego.width) ** 2 else _UNCERTAIN
        else:
            line_count, edge_count = count_measured_boundaries(ego, tracks)
            status, source = (
                _VALID,
                _EDGES if edge_count else (_PREDICTED, _ONE_LINE, _BOTH_LINES)[line_count],
            )
            visible_range = min(road.visible_range, ego.confirmed_range)
            count = min(count, max(count_stations_before(visible_range) + 1, _MIN_POINT_COUNT))
    for index in range(count):
        range_x = max(range_x, min(points[index, 0], max_x) * scale)
        points[index, 0] *= scale
        points[index, 1] *= scale
    for row in range(len(coefficients) - 1):
        scale_cubic(coefficients[row], covariances[row], scale)
    scale_cubic(coefficients[EGO], covariances[EGO], scale)
    coefficients[EGO, 3] *= scale**3  # the width is a length, where a cubic has its last coefficient
    for other in range(COEFFICIENT_COUNT):
        covariances[EGO, 3, other] *= scale**3
        covariances[EGO, other, 3] *= scale**3
    velocity = -(road.speed * math.sin(coefficients[EGO, 1]) + road.state[LATERAL_VELOCITY]) * scale
    return status, source, count, range_x, offset_fraction, velocity
