"""The lines of a still, which has no earlier frames."""

from __future__ import annotations

from functools import partial

import numpy as np

from lane_unet_ros.decoding.lines import Lines, classify_marking
from lane_unet_ros.decoding.markings import MarkingMeasurements
from lane_unet_ros.decoding.polylines import fit_polylines
from lane_unet_ros.decoding.prediction import Prediction
from lane_unet_ros.result import Lane, Road
from lane_unet_ros.settings import Settings
from lane_unet_ros.tracking.calibration_state import CalibrationState
from lane_unet_ros.tracking.edges import estimate_edges
from lane_unet_ros.tracking.road_estimate import RoadEstimate
from lane_unet_ros.tracking.tracker import Tracker

_MIN_SHARED_ROW_COUNT = 4


def estimate_single_frame(
    prediction: Prediction, markings: MarkingMeasurements, calibration: CalibrationState, settings: Settings
) -> RoadEstimate:
    if calibration.is_metric:
        return Tracker(settings).update_tracks(prediction, markings, calibration, 0.0, None)
    # Through an unknown lens and mount, the network's slots are a better guide than the offsets.
    lines, view = prediction.lines, prediction.view
    # A weak line, such as one behind traffic, is reported only beside a confident one, and is not observed.
    is_confident, is_observed = lines.records["is_confident"], lines.records["has_clear_paint"].tolist()
    polylines, point_counts = fit_polylines(lines, markings, view)
    lanes: list[Lane] = []
    mask_values = [0] * len(polylines)
    for index, (position, confidence, dashed, yellow, *_) in enumerate(lines.records.tolist()):
        if point_counts[index] >= 2 and is_confident.any():
            mask_values[index] = lane_id = len(lanes) + 1
            marking, color = classify_marking(dashed, yellow, markings.has_color)
            points = polylines[index, : point_counts[index]]
            lanes.append(Lane(lane_id, position, confidence, is_observed[index], marking, color, points))
    road = Road("no_calibration", offset_fraction=_compute_offset_fraction(lines, is_observed))
    return RoadEstimate(
        lanes,
        mask_values,
        road,
        partial(estimate_edges, prediction.outputs, view, None, np.empty(0), 0.0, 1.0),
    )


def _compute_offset_fraction(lines: Lines, is_observed: list[bool]) -> float | None:
    """In any pinhole image, a straight line's columns per row are proportional to its lateral offset."""
    positions = lines.records["slot_position"].tolist()
    if 1 not in positions or -1 not in positions:
        return None
    pair = [positions.index(1), positions.index(-1)]
    rows = np.flatnonzero(lines.points["weight"][pair].all(axis=0))
    if len(rows) < _MIN_SHARED_ROW_COUNT or not all(is_observed[index] for index in pair):
        return None
    columns = lines.points["column"][pair]
    left, right = (columns[:, rows[len(rows) // 2]] - columns[:, rows[-1]]).tolist()
    return (left + right) / 2 / (left - right) if left > right else None
