"""The iterated extended Kalman filter's update, from all lines at once.

The recursion carries the measurements under a wide Gaussian process model. The heavy-tailed shape prior is
applied anew on each frame and never stored, so a shape that it once suppressed cannot become a certainty.
"""

from __future__ import annotations

import numpy as np

from lane_unet_ros.geometry.linear import REORDER_SUMS, copy_matrix, invert_in_place, multiply_row
from lane_unet_ros.jit import IndexVector, Matrix, Tensor3, Vector, compile_function, compile_kernel
from lane_unet_ros.records import NO_INDEX
from lane_unet_ros.tracking.frame_fit import evaluate_fit
from lane_unet_ros.tracking.measurement_model import (
    TERM_COUNT,
    get_term_state,
    linearize_measurements,
    locate_observations,
)
from lane_unet_ros.tracking.observations import Observations
from lane_unet_ros.tracking.road_model import (
    CURVATURE,
    KNOT_COUNT,
    KNOTS_M,
    PITCH,
    STATE_CAPACITY,
    Stations,
    get_line_state,
)
from lane_unet_ros.tracking.road_state import RoadBuffer, RoadState
from lane_unet_ros.tracking.shape_prior import add_prior_information, compute_roughness
from lane_unet_ros.tracking.track_state import Tracks

# Each linearization is solved in passes: the Cauchy scale in standard deviations, and the prior's relaxation.
_PASSES = np.array([(3.0, 3.0), (0.5, 1.0)])
_FIRST_PASSES = np.array([(300.0, 1.0), (60.0, 1.0), (20.0, 10.0)])  # one for each linearization of a new fit
_FIRST_RANGE_M = 20.0
_ROUGH_ROAD = 1e-4  # 1/m^2; at this roughness, the Cauchy scales have widened by half of the most
_MAX_WIDENING = 2.0
_MAX_ITERATIONS = 3
# The linearization is repeated after a larger step in the pitch, or in a visible curvature.
_LINEAR_PITCH_RAD, _LINEAR_CURVATURE = 0.003, 0.004


@compile_kernel
def update_road(
    buffer: RoadBuffer,
    tracks: Tracks,
    points: Observations,
    stations: Stations,
    lines: IndexVector,
    is_initializing: bool,
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Minimize the robust cost by Gauss-Newton, from `road.state`, with which `points` were located.

    `lines` has the filter's line for each detection, or NO_INDEX; with none, only the prior is applied.
    Return the residuals in standard deviations, the results of `evaluate_fit`, and the update's squared
    Mahalanobis distance.
    """
    road = buffer[()]
    size = get_line_state(road.line_count)
    predicted_information, information = np.empty((size, STATE_CAPACITY)), road.recursive_covariance
    copy_matrix(road.recursive_covariance, predicted_information, size)
    invert_in_place(predicted_information, size)
    # Vectors are relative to the prediction, so that a precise state loses no digits.
    step, gradient = np.zeros(STATE_CAPACITY), np.zeros(STATE_CAPACITY)
    first_iteration = -len(_FIRST_PASSES) if is_initializing else 0
    for iteration in range(first_iteration, _MAX_ITERATIONS):
        if iteration > first_iteration:
            stations = locate_observations(points, road)
        start = road.state.copy()
        residuals, jacobians = linearize_measurements(points, stations, road, lines)
        passes = _PASSES if iteration >= 0 else _FIRST_PASSES[iteration - first_iteration :][:1]
        for index in range(len(passes)):
            roughness = road.roughness + road.expected_roughness
            cauchy_scale = passes[index, 0] * (1 + _MAX_WIDENING * roughness / (roughness + _ROUGH_ROAD))
            copy_matrix(predicted_information, information, size)
            _add_measurements(information, gradient, road, lines, residuals, jacobians, cauchy_scale)
            _solve_with_prior(road, tracks, information, gradient, passes[index, 1], step)
            _subtract_step(residuals, jacobians, lines, step)
            road.roughness = compute_roughness(road.state, road.visible_range or _FIRST_RANGE_M)
        if iteration >= 0 and _is_step_linear(road, start):
            break

    invert_in_place(information, size)
    for index in range(size):
        step[index] = multiply_row(road.recursive_covariance, index, gradient, size)
    innovation = 0.0
    for index in range(size):
        road.recursive_state[index] += step[index]
        innovation += step[index] * multiply_row(predicted_information, index, step, size)
    fits, outlier_ratio = evaluate_fit(road, tracks, points, lines, residuals)
    return residuals, fits, outlier_ratio, innovation


@compile_function(fastmath=REORDER_SUMS)
def _add_measurements(
    information: Matrix,
    gradient: Vector,
    road: RoadState,
    lines: IndexVector,
    residuals: Matrix,
    jacobians: Tensor3,
    cauchy_scale: float,
) -> None:
    """Add the points to `information`, and set `gradient` to theirs at `road.recursive_state`."""
    row_count = residuals.shape[1]
    weights, weighted = np.empty(row_count), np.empty(row_count)
    gradient.fill(0.0)
    for detection in range(len(lines)):
        line, jacobian = lines[detection], jacobians[detection]
        if line == NO_INDEX:
            continue
        for row in range(row_count):
            weights[row] = cauchy_scale**2 / (cauchy_scale**2 + residuals[detection, row] ** 2)
        for term in range(TERM_COUNT):
            index, total = get_term_state(term, line), 0.0
            for row in range(row_count):
                weighted[row] = weights[row] * jacobian[term, row]
                total += weighted[row] * residuals[detection, row]
            gradient[index] += total
            for other_term in range(term + 1):
                other, total = get_term_state(other_term, line), 0.0
                for row in range(row_count):
                    total += weighted[row] * jacobian[other_term, row]
                information[index, other] += total
                gradient[index] += total * (road.state[other] - road.recursive_state[other])
                if other != index:
                    information[other, index] += total
                    gradient[other] += total * (road.state[index] - road.recursive_state[index])


@compile_function(fastmath=REORDER_SUMS)
def _solve_with_prior(
    road: RoadState, tracks: Tracks, information: Matrix, gradient: Vector, relaxation: float, step: Vector
) -> None:
    """Set `road.state` and `road.covariance` with the shape prior, and `step` to the state's change."""
    size = get_line_state(road.line_count)
    copy_matrix(information, road.covariance, size)
    add_prior_information(road.covariance, road, tracks, relaxation)
    total_gradient = gradient.copy()
    for row in range(size):
        for column in range(size):
            prior_information = road.covariance[row, column] - information[row, column]
            total_gradient[row] -= prior_information * road.recursive_state[column]
    invert_in_place(road.covariance, size)
    for index in range(size):
        value = road.recursive_state[index] + multiply_row(road.covariance, index, total_gradient, size)
        step[index], road.state[index] = value - road.state[index], value


@compile_function(fastmath=REORDER_SUMS)
def _subtract_step(residuals: Matrix, jacobians: Tensor3, lines: IndexVector, step: Vector) -> None:
    for detection in range(len(lines)):
        if lines[detection] != NO_INDEX:
            for term in range(TERM_COUNT):
                change = step[get_term_state(term, lines[detection])]
                for row in range(residuals.shape[1]):
                    residuals[detection, row] -= change * jacobians[detection, term, row]


@compile_function
def _is_step_linear(road: RoadState, start: Vector) -> bool:
    for knot in range(KNOT_COUNT):
        if abs(road.state[CURVATURE + knot] - start[CURVATURE + knot]) >= _LINEAR_CURVATURE:
            return False
        if KNOTS_M[knot] >= road.visible_range:
            break
    return abs(road.state[PITCH] - start[PITCH]) < _LINEAR_PITCH_RAD
