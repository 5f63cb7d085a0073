"""How well one frame's points agree with the fitted road, and how far they support it."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from lane_unet_ros.jit import IndexVector, Matrix, Vector, compile_function
from lane_unet_ros.records import NO_INDEX, define_record, get_record_type
from lane_unet_ros.tracking.observations import MIN_MEASURED_CLARITY, Observations
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

_OUTLIER_SIGMAS = 5.0  # a residual of this size counts as half an outlier
_INLIER_SIGMAS = 2.0
_CLEAR_RATIO = 0.15  # of a line's clearest row
_MIN_CLEAR_ROWS = 5.0  # so that one wild point does not reject a faint line
_MAX_RANGE_SUPPORT_RATIO = 0.12  # of all inliers' support: a limit on the profile's `range_support`
_MAX_PARALLEL_SLOPE_STD = 0.005  # lines with a wider prior say little of the road's shape


LINE_FIT = define_record(
    near=float,  # x of the nearest and the farthest point; both 0 with too few inliers
    far=float,
    outlier_ratio=float,
    support=float,  # the inliers' total clarity: as many rows of paint at full contrast
)
LineFits = Annotated[np.ndarray, get_record_type(LINE_FIT)[::1]]


@compile_function
def evaluate_fit(
    road: RoadState, tracks: Tracks, points: Observations, lines: IndexVector, residuals: Matrix
) -> tuple[np.ndarray, float]:
    """Return each detection's LINE_FIT and the outlier ratio of all. Set `road.visible_range`."""
    fits, min_slope_std = np.zeros(len(points), LINE_FIT), np.inf
    for line in lines:
        if line != NO_INDEX:
            min_slope_std = min(min_slope_std, tracks[line].slope_std)
    total_outliers = total_clear_rows = 0.0
    # The arc length and the clarity of each inlier of the parallel lines.
    arc_lengths, clarities, count = np.empty(points.size), np.empty(points.size), 0
    for detection in range(len(points)):
        if lines[detection] == NO_INDEX:
            continue
        is_parallel = tracks[lines[detection]].slope_std <= max(min_slope_std, _MAX_PARALLEL_SLOPE_STD)
        clear_rows, min_clarity = 0.0, MIN_MEASURED_CLARITY
        for point in points[detection]:
            clear_rows, min_clarity = (
                clear_rows + point.clarity,
                max(min_clarity, _CLEAR_RATIO * point.clarity),
            )
        outliers, inlier_count, near, far, fit = 0.0, 0, np.inf, 0.0, fits[detection]
        for row in range(points.shape[1]):
            point, square = points[detection, row], residuals[detection, row] ** 2
            if not point.inverse_std > 0:
                continue
            near, far = min(near, point.x), max(far, point.x)
            outliers += square / (square + _OUTLIER_SIGMAS**2)
            if point.clarity >= min_clarity and square < _INLIER_SIGMAS**2 and point.arc_length > 0:
                inlier_count, fit.support = inlier_count + 1, fit.support + point.clarity
                if is_parallel:
                    arc_lengths[count], clarities[count], count = point.arc_length, point.clarity, count + 1
        clear_rows = max(clear_rows, _MIN_CLEAR_ROWS)
        total_outliers, total_clear_rows = total_outliers + outliers, total_clear_rows + clear_rows
        if inlier_count >= 2:
            fit.near, fit.far, fit.outlier_ratio = near, far, outliers / clear_rows
    if count >= 2:
        road.visible_range = _measure_range(arc_lengths[:count], clarities[:count], road.range_support)
    return fits, total_outliers / total_clear_rows


@compile_function
def _measure_range(arc_lengths: Vector, clarities: Vector, min_support: float) -> float:
    """Return the arc length with enough support at and past it that stray points do not explain it.

    This consumes `arc_lengths`.
    """
    missing_support, arc_length = min(min_support, _MAX_RANGE_SUPPORT_RATIO * clarities.sum()), 0.0
    for rank in range(len(arc_lengths)):
        farthest = arc_lengths.argmax()
        arc_length, arc_lengths[farthest] = arc_lengths[farthest], 0.0
        missing_support -= clarities[farthest]
        if rank and missing_support <= 0:
            break
    return arc_length
