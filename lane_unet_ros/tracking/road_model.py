"""The road model: a reference curve parametrized by arc length, and lines at lateral offsets from it.

The reference curve starts at the vehicle frame's origin with the road's heading. Its curvature is linear
in the arc length s between knots, so it is a spline of clothoids, and it holds through any angle.
Line i lies at the lateral offset  t_i(s) = offset_i + slope_i s + quadratic_i s^2.

Lengths are metres for a car. For a small robot, the tracker divides them by `Profile.compute_length_scale`.
"""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from lane_unet_ros.geometry.linear import BLOCK_WIDTH
from lane_unet_ros.jit import Vector, compile_function
from lane_unet_ros.records import define_record, get_record_type

KNOTS_M = np.array([0.0, 3.0, 6.0, 9.5, 13.5, 18.5, 25.0, 33.0, 43.0, 56.0, 72.0])
KNOT_COUNT = len(KNOTS_M)
KNOT_SPACINGS_M = np.diff(KNOTS_M)

# The state vector. The first three are not measured, and act through the process model.
MEAN_PITCH, LATERAL_VELOCITY, HEADING_RATE, PITCH, ROLL, VERTICAL_CURVATURE, HEAVE, HEADING = range(8)
CURVATURE = HEADING + 1  # at the first knot
SHARED_SIZE = CURVATURE + KNOT_COUNT
SHAPE_SIZE = SHARED_SIZE - HEADING  # the heading and the curvatures
# Three states follow for each line.
LINE_SIZE = 3
OFFSET, SLOPE, QUADRATIC = range(LINE_SIZE)
STATE_CAPACITY = 3 * BLOCK_WIDTH
MAX_LINE_COUNT = (STATE_CAPACITY - SHARED_SIZE) // LINE_SIZE
DIVERGENCE_LENGTH_M = 35.0  # times a quadratic coefficient, it compares with a slope

_MAX_TURN_RAD = 2.2  # the curve is cut here, before a tight bend closes into a loop
_MIN_RADIUS_RATIO = 0.2  # bounds 1 - curvature * offset near a bend's centre
_NEAR_KNOT_COUNT = 5
STATION_COUNT = 36
_STATION_FRACTIONS = np.linspace(0, 1, STATION_COUNT)
STATIONS_M = 20.0 * _STATION_FRACTIONS + 56.0 * _STATION_FRACTIONS**2  # where the curve is evaluated

STATION = define_record(
    # The reference curve at one of STATIONS_M, in the vehicle frame.
    heading=float,
    curvature=float,
    x=float,
    y=float,
    cos=float,
    sin=float,
    leftward=(float, SHAPE_SIZE),  # the position's derivatives by the shape states, across the curve
    backward=(float, SHAPE_SIZE),  # and along it
)
Stations = Annotated[np.ndarray, get_record_type(STATION)[::1]]


@compile_function
def get_line_state(line: int) -> int:
    """Return the index of the first state of `line`. For the line count, that is the state's size."""
    return SHARED_SIZE + LINE_SIZE * line


def _build_interpolation_matrix(arc_lengths: np.ndarray) -> np.ndarray:
    """Return the (N, K) weights of the knots in the curvature at N arc lengths; constant past the ends."""
    return np.column_stack([np.interp(arc_lengths, KNOTS_M, weights) for weights in np.eye(KNOT_COUNT)])


def _build_heading_matrix() -> np.ndarray:
    breakpoints = np.union1d(STATIONS_M, KNOTS_M)  # between these, the trapezoidal rule is exact
    weights = _build_interpolation_matrix(breakpoints)
    areas = np.diff(breakpoints)[:, None] * (weights[1:] + weights[:-1]) / 2
    turns = np.vstack([np.zeros(KNOT_COUNT), areas.cumsum(0)])
    return np.column_stack([np.ones(STATION_COUNT), turns[np.searchsorted(breakpoints, STATIONS_M)]])


# Each station's heading and curvature are linear in the shape states.
HEADING_FROM_SHAPE = _build_heading_matrix()
_CURVATURE_FROM_SHAPE = np.column_stack([np.zeros(STATION_COUNT), _build_interpolation_matrix(STATIONS_M)])


@compile_function
def compute_direction(state: Vector, station: int) -> tuple[float, float]:
    """Return the reference curve's heading and curvature at `STATIONS_M[station]`."""
    heading = curvature = 0.0
    for term in range(SHAPE_SIZE):
        heading += HEADING_FROM_SHAPE[station, term] * state[HEADING + term]
        curvature += _CURVATURE_FROM_SHAPE[station, term] * state[HEADING + term]
    return heading, curvature


@compile_function
def compute_curvature_variation(state: Vector) -> float:
    """Return the range of the curvatures from the vehicle to the nearest well measured road."""
    low = high = state[CURVATURE]
    for knot in range(1, _NEAR_KNOT_COUNT):
        low, high = min(low, state[CURVATURE + knot]), max(high, state[CURVATURE + knot])
    return high - low


@compile_function
def count_stations_before(arc_length: float) -> int:
    count = 0
    while count < STATION_COUNT and STATIONS_M[count] < arc_length:
        count += 1
    return count


@compile_function
def compute_reference_curve(state: Vector) -> np.ndarray:
    """Return the STATION records of the shape in `state`, integrated by the trapezoidal rule."""
    stations = np.empty(STATION_COUNT, STATION)
    # The tangent's integral, weighted by each shape state's part in the heading. The first weight is 1.
    x, y = np.zeros(SHAPE_SIZE), np.zeros(SHAPE_SIZE)
    last_cos = last_sin = 0.0
    for index in range(STATION_COUNT):
        station, last = stations[index], max(index - 1, 0)
        station.heading, station.curvature = compute_direction(state, index)
        if index >= 2 and not abs(station.heading) <= _MAX_TURN_RAD:
            return stations[:index]
        cos, sin = math.cos(station.heading), math.sin(station.heading)
        half_step = (STATIONS_M[index] - STATIONS_M[last]) / 2
        for term in range(SHAPE_SIZE):
            weight, last_weight = HEADING_FROM_SHAPE[index, term], HEADING_FROM_SHAPE[last, term]
            x[term] += half_step * (cos * weight + last_cos * last_weight)
            y[term] += half_step * (sin * weight + last_sin * last_weight)
            station.leftward[term] = x[term] * cos + y[term] * sin
            station.backward[term] = y[term] * cos - x[term] * sin
        station.x, station.y, station.cos, station.sin = x[0], y[0], cos, sin
        last_cos, last_sin = cos, sin
    return stations


@compile_function
def locate_point(stations: Stations, x: float, y: float, index: int) -> tuple[int, float, float]:
    """Return the station nearest to (x, y), searched from `index`, and the point's road coordinates.

    Those are the arc length past that station and the offset to the left, from its osculating circle.
    """
    nearest = (x - stations[index].x) ** 2 + (y - stations[index].y) ** 2
    for direction in (1, -1):
        while 0 <= index + direction < len(stations):
            station = stations[index + direction]
            distance = (x - station.x) ** 2 + (y - station.y) ** 2
            if not distance < nearest:
                break
            index, nearest = index + direction, distance
    station = stations[index]
    along = (x - station.x) * station.cos + (y - station.y) * station.sin
    across = (y - station.y) * station.cos - (x - station.x) * station.sin
    step = along / max(1.0 - station.curvature * across, _MIN_RADIUS_RATIO)
    return index, step, across - 0.5 * station.curvature * step * along
