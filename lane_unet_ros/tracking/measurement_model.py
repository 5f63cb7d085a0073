"""The filter's measurement model: each point's distance from its line, and the Jacobian."""

from __future__ import annotations

import numpy as np

from lane_unet_ros.jit import IndexVector, compile_function
from lane_unet_ros.records import NO_INDEX
from lane_unet_ros.tracking.observations import Observations, project_to_ground
from lane_unet_ros.tracking.road_model import (
    HEADING,
    HEADING_FROM_SHAPE,
    HEAVE,
    LINE_SIZE,
    OFFSET,
    PITCH,
    QUADRATIC,
    ROLL,
    SHAPE_SIZE,
    SHARED_SIZE,
    SLOPE,
    STATIONS_M,
    VERTICAL_CURVATURE,
    Stations,
    compute_reference_curve,
    get_line_state,
    locate_point,
)
from lane_unet_ros.tracking.road_state import RoadState

_MIN_COSINE = 0.4  # of a line's heading: a row's centre is ill-defined on a line that runs across the image


# A line's points depend on the states from PITCH to SHARED_SIZE, and on that line's own.
_FIRST_LINE_TERM = SHARED_SIZE - PITCH
TERM_COUNT = _FIRST_LINE_TERM + LINE_SIZE


@compile_function
def get_term_state(term: int, line: int) -> int:
    """Return the state's index for row `term` of the Jacobian of `line`."""
    return PITCH + term + (LINE_SIZE * line if term >= _FIRST_LINE_TERM else 0)


@compile_function
def locate_observations(points: Observations, road: RoadState) -> np.ndarray:
    """Set the points' ground and road coordinates by the shared states, and return the reference curve."""
    project_to_ground(points, road.state, road.camera_height, road.camera_x, road.camera_y)
    stations = compute_reference_curve(road.state)
    for line in range(points.shape[0]):
        index = 0
        for row in range(points.shape[1] - 1, -1, -1):
            point = points[line, row]
            if point.inverse_std > 0:
                index, step, point.offset = locate_point(stations, point.x, point.y, index)
                point.station, point.arc_length = index, STATIONS_M[index] + step
    return stations


@compile_function
def linearize_measurements(
    points: Observations, stations: Stations, road: RoadState, lines: IndexVector
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, R) residuals and the (N, TERM_COUNT, R) Jacobians, both in standard deviations.

    A step of the state lowers the residuals by its product with the Jacobian.
    `lines` has the filter's line for each of the N detections, or NO_INDEX.
    """
    residuals, jacobians = np.zeros(points.shape), np.zeros((len(points), TERM_COUNT, points.shape[1]))
    for detection in range(len(points)):
        if lines[detection] == NO_INDEX:
            continue
        first, jacobian = get_line_state(lines[detection]), jacobians[detection]
        offset, slope, quadratic = road.state[first], road.state[first + SLOPE], road.state[first + QUADRATIC]
        for row in range(points.shape[1]):
            point = points[detection, row]
            if not point.inverse_std > 0:
                continue
            station, s = stations[point.station], point.arc_length
            step = s - STATIONS_M[point.station]
            turn = station.curvature * step
            cos, sin = station.cos - turn * station.sin, station.sin + turn * station.cos
            weight = point.inverse_std / max(cos, _MIN_COSINE)
            residuals[detection, row] = residual = weight * (
                point.offset - offset - (slope + quadratic * s) * s
            )
            for term in range(SHAPE_SIZE):
                derivative = (
                    HEADING_FROM_SHAPE[point.station, term] + station.curvature * station.backward[term]
                )
                jacobian[HEADING - PITCH + term, row] = weight * (station.leftward[term] + step * derivative)
            jacobian[_FIRST_LINE_TERM + OFFSET, row] = weight
            jacobian[_FIRST_LINE_TERM + SLOPE, row] = weight * s
            jacobian[_FIRST_LINE_TERM + QUADRATIC, row] = weight * s * s

            # The pose moves a point along its ray, and sideways. The line's own small slope is neglected.
            # `residual` is the weight's own change. Without it, the fit would shrink the road.
            left, down, depth = point.left, point.down, point.depth
            by_down = ((left * cos - sin) * depth * weight - residual) / point.grazing
            by_left = cos * depth * weight
            jacobian[0, row] = by_down + down * (by_down * down - by_left * left)
            jacobian[ROLL - PITCH, row] = -(by_down * left + by_left * down)
            jacobian[VERTICAL_CURVATURE - PITCH, row] = by_down * depth / 2
            jacobian[HEAVE - PITCH, row] = -by_down * road.camera_height / depth
    return residuals, jacobians
