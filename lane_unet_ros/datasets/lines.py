"""Geometry of polylines in an image, which run from near to far."""

from __future__ import annotations

import numpy as np

from lane_unet_ros.datasets.labels import LabelledLane

_NEAR_FRACTION = 0.4  # of a line's rows, from its near end


def interpolate_columns(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a near-to-far polyline's x at each row; NaN past its ends."""
    if len(points) < 2:
        return np.full(len(rows), np.nan)
    return np.interp(rows, points[::-1, 1], points[::-1, 0], left=np.nan, right=np.nan)


def compute_near_slope(points: np.ndarray) -> float:
    """Return the columns per row at a line's near end. Its sign is the line's side, whatever the yaw."""
    rows = points[0, 1] - np.array([0, _NEAR_FRACTION]) * (points[0, 1] - points[-1, 1])
    near, far = interpolate_columns(points, rows)
    return float((near - far) / max(rows[0] - rows[1], 1e-6))


def compute_positions(lanes: list[LabelledLane]) -> list[int]:
    """Return each line's position: as labelled, or else from geometry, since labels have no order."""
    slopes = np.array([compute_near_slope(lane.points) for lane in lanes])
    left_count = int((slopes < 0).sum())
    ranks = np.argsort(np.argsort(slopes)).tolist()
    return [
        lane.position or left_count - rank - (rank >= left_count)
        for lane, rank in zip(lanes, ranks, strict=True)
    ]
