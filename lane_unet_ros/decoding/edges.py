"""Road edges: where the drivable area meets the roadside (a kerb, a verge, a barrier), and not a vehicle."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from lane_unet_ros.decoding.row_fit import compute_row_bases, fit_rows
from lane_unet_ros.jit import Float32Matrix, Matrix, Tensor3, compile_function, compile_kernel
from lane_unet_ros.model_spec import DRIVABLE, ROAD, ROADSIDE, compute_cell_centres
from lane_unet_ros.preprocessing.view import View

_UPSAMPLING = 2  # of the network's grid
_SEED_MARGIN = 0.3  # of the road's width: the search's column keeps this far from both edges
_MIN_ROW_COUNT = 6
_OBSTACLE_LOGIT_MARGIN = 1.0  # by which an edge's cells beat an obstacle's logit of 0


class Edges(NamedTuple):
    """The left and the right edge on R rows, far to near, in view pixels."""

    rows: np.ndarray  # (R,)
    columns: np.ndarray  # (2, R) smoothed
    weights: np.ndarray  # (2, R) from 0 to 1; 0 where the edge is hidden or out of view


def decode_edges(outputs: Mapping[str, np.ndarray], view: View) -> Edges | None:
    """Return the edges of the road ahead; None if the model has no road output."""
    if ROAD not in outputs:
        return None
    drivable, roadside = (
        cv2.resize(outputs[ROAD][channel], None, fx=_UPSAMPLING, fy=_UPSAMPLING)
        for channel in (DRIVABLE, ROADSIDE)
    )
    row_count, is_track = len(drivable), view.is_track
    columns, weights = _fit_edges(
        drivable, roadside, view.pinhole.width, is_track, *compute_row_bases(row_count)
    )
    return Edges(compute_cell_centres(row_count, view.pinhole.height), columns, weights)


@compile_kernel
def _fit_edges(
    drivable: Float32Matrix,
    roadside: Float32Matrix,
    width: int,
    is_track: bool,
    bases: Tensor3,
    penalties: Matrix,
) -> tuple[Matrix, Matrix]:
    row_count, cell_count = drivable.shape
    bounds = _find_bounding_cells(drivable, roadside)
    columns, weights = np.zeros(bounds.shape), np.ones(bounds.shape)
    for side in range(len(bounds)):
        direction, is_visible = 1 - 2 * side, np.zeros(row_count, np.bool_)  # towards the road
        for row in range(row_count):
            outer, cell = bounds[side, row], float(min(max(bounds[side, row], 0), cell_count - 1))
            if 0 <= outer < cell_count:
                inner = min(max(outer + direction, 0), cell_count - 1)
                outer_margin = drivable[row, outer] - roadside[row, outer]
                inner_margin = drivable[row, inner] - roadside[row, inner]
                logit = min(drivable[row, inner], roadside[row, outer])
                is_visible[row] = inner_margin > 0 and logit > _OBSTACLE_LOGIT_MARGIN
                if is_visible[row]:  # the edge is where the two logits cross
                    cell += direction * outer_margin / (outer_margin - inner_margin)
            columns[side, row] = (cell + 0.5) * (width / cell_count) - 0.5
        fitted, inliers = fit_rows(
            columns[side], weights[side], is_visible, width, is_track, bases, penalties
        )
        is_long = inliers.sum() >= _MIN_ROW_COUNT
        for row in range(row_count):
            columns[side, row], weights[side, row] = fitted[row], inliers[row] * is_long
    return columns, weights


@compile_function
def _find_bounding_cells(drivable: np.ndarray, roadside: np.ndarray) -> np.ndarray:
    """Return the (2, R) nearest roadside cells left and right of the road; outside the grid where none is.

    The road is followed upwards from the bottom's middle, so that another beyond a median is left out.
    """
    row_count, cell_count = drivable.shape
    bounds, seed, has_started = np.full((2, row_count), -1), cell_count // 2, False
    for row in range(row_count - 1, -1, -1):
        left = right = seed
        while left >= 0 and roadside[row, left] <= max(drivable[row, left], 0):
            left -= 1
        while right < cell_count and roadside[row, right] <= max(drivable[row, right], 0):
            right += 1
        if left == right and has_started:
            break
        has_started = has_started or drivable[row, seed] > max(roadside[row, seed], 0)
        if has_started:
            bounds[0, row], bounds[1, row] = left, right
            margin = int(_SEED_MARGIN * (right - left))
            seed = min(max(seed, left + margin), right - margin)
    return bounds
