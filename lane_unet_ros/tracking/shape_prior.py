"""A heavy-tailed prior on the road's shape.

Most roads are arcs and clothoids with parallel lines, but a few have abrupt bends and exits. A Gaussian
prior is either noisy on the first kind or biased on the second. Here the curvature's slopes and their changes
have variances that grow with the terms themselves, which iteratively reweighted least squares solves.
Each line's divergence has its track's `slope_std`.
"""

from __future__ import annotations

import numpy as np

from lane_unet_ros.jit import Matrix, Vector, compile_function
from lane_unet_ros.tracking.road_model import (
    CURVATURE,
    DIVERGENCE_LENGTH_M,
    KNOT_COUNT,
    KNOT_SPACINGS_M,
    KNOTS_M,
    QUADRATIC,
    SLOPE,
    get_line_state,
)
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

# Scales on a highway of the curvature's slope between two knots, and of its change at a knot, in 1/m^2.
_SLOPE_SCALE = 2.5e-5
_SLOPE_CHANGE_SCALE = 8e-6
_TAIL_WEIGHT = 0.7  # of a term's own square in its variance
_NOISE_TERM = 1e-4  # 1/m^2; a term well below this is noise, and does not widen its own prior
_NEIGHBOUR_WEIGHT = 0.1  # of the adjacent terms' squares
# All of those scales grow by the curvature's variation along the road, over this length.
_TRANSITION_LENGTH_M = 40.0
_NOISE_VARIATION = 3e-3  # 1/m; a variation well below this is not yet a bend
_LATERAL_JERK_MPS3 = 1.0  # and by this over the speed cubed
_MIN_SPEED_MPS = 10.0
_MAX_ROUGHNESS = 0.005  # 1/m^2; without a limit, one false point can widen the prior that admits it
_FIRST_MEASURED_KNOT = 2
_VARIATION_MARGIN_M = 5.0
_BEND_RATIO = 0.3  # and by this times the squared curvature: tight bends are short

_SLOPE_COUNT = KNOT_COUNT - 1
_SLOPES = np.diff(np.eye(KNOT_COUNT), axis=0) / KNOT_SPACINGS_M[:, None]
_TERMS = np.vstack([_SLOPES, np.diff(_SLOPES, axis=0)])  # the slopes and their changes, by the curvatures
_TERM_KNOT_COUNT = 3  # each has at most this many adjacent knots


@compile_function
def compute_speed_roughness(speed: float) -> float:
    """Return the scale of the curvature's slope, in 1/m^2, on a road that is driven at `speed`."""
    return _LATERAL_JERK_MPS3 / max(abs(speed), _MIN_SPEED_MPS) ** 3


@compile_function
def compute_roughness(state: Vector, visible_range: float) -> float:
    """Return the scale of the curvature's slope, in 1/m^2, that the bends in sight suggest."""
    high = low = state[CURVATURE + _FIRST_MEASURED_KNOT]
    for knot in range(_FIRST_MEASURED_KNOT + 1, KNOT_COUNT):
        if knot == _FIRST_MEASURED_KNOT + 1 or KNOTS_M[knot] <= visible_range + _VARIATION_MARGIN_M:
            high, low = max(high, state[CURVATURE + knot]), min(low, state[CURVATURE + knot])
    variation = (high - low) ** 3 / ((high - low) ** 2 + _NOISE_VARIATION**2)
    return min(variation / _TRANSITION_LENGTH_M + _BEND_RATIO * max(high, -low) ** 2, _MAX_ROUGHNESS)


@compile_function
def add_prior_information(information: Matrix, road: RoadState, tracks: Tracks, relaxation: float) -> None:
    """Add the information matrix of the zero-mean Gaussian that matches the prior at `road.state`.

    `relaxation` multiplies the curvature's variances, so that a first pass can leave a local minimum.
    """
    tails = np.empty(len(_TERMS))
    for term in range(len(_TERMS)):
        value = 0.0
        for knot in range(KNOT_COUNT):
            value += _TERMS[term, knot] * road.state[CURVATURE + knot]
        tails[term] = value**4 / (value**2 + _NOISE_TERM**2)
    for term in range(len(_TERMS)):
        first = term % _SLOPE_COUNT
        variance = (_SLOPE_SCALE if term < _SLOPE_COUNT else _SLOPE_CHANGE_SCALE) ** 2
        variance += _TAIL_WEIGHT * tails[term] + (road.roughness + road.expected_roughness) ** 2
        if first > 0:
            variance += _NEIGHBOUR_WEIGHT * tails[term - 1]
        if term + 1 != _SLOPE_COUNT and term + 1 < len(_TERMS):
            variance += _NEIGHBOUR_WEIGHT * tails[term + 1]
        end = min(first + _TERM_KNOT_COUNT, KNOT_COUNT)
        for row in range(first, end):
            weight = _TERMS[term, row] / (variance * relaxation)
            for column in range(first, end):
                information[CURVATURE + row, CURVATURE + column] += weight * _TERMS[term, column]
    for line in range(road.line_count):
        slope, quadratic = get_line_state(line) + SLOPE, get_line_state(line) + QUADRATIC
        information[slope, slope] += 1 / tracks[line].slope_std ** 2
        information[quadratic, quadratic] += (DIVERGENCE_LENGTH_M / tracks[line].slope_std) ** 2
