"""The public benchmarks' measures of lanes in an image. Lanes are (N, 2) pixels, near to far."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lane_unet_ros.datasets.lines import interpolate_columns

_TUSIMPLE_TOLERANCE_PX, _TUSIMPLE_MIN_ACCURACY, _TUSIMPLE_MAX_LANES = 20, 0.85, 4
_TUSIMPLE_WIDTH, _TUSIMPLE_MAX_EXTRA_LANES = 1280, 2
_ABSENT_COLUMN = -100.0
_MAX_COORDINATE = 1e5  # pixels; OpenCV draws with 32-bit integers
CULANE_WIDTH = 30 / 1640  # of the image's width
CULANE_IOU = 0.5


class TuSimpleScore(NamedTuple):
    accuracy: float
    false_positives: float
    false_negatives: float


def compute_tusimple_score(
    predicted: Sequence[np.ndarray],
    ground_truth: Sequence[np.ndarray],
    rows: np.ndarray,
    width: int = _TUSIMPLE_WIDTH,
) -> TuSimpleScore:
    """Return one frame's score by TuSimple's rules, in which a row that both lanes lack is correct."""
    if len(predicted) > len(ground_truth) + _TUSIMPLE_MAX_EXTRA_LANES:
        return TuSimpleScore(0.0, 0.0, 1.0)
    sampled = [np.nan_to_num(interpolate_columns(points, rows), nan=_ABSENT_COLUMN) for points in predicted]
    accuracies = []
    for points in ground_truth:
        slope = np.polyfit(points[:, 1], points[:, 0], 1)[0] if len(points) > 1 else 0.0
        tolerance = _TUSIMPLE_TOLERANCE_PX * width / _TUSIMPLE_WIDTH * np.hypot(1, slope)
        columns = np.nan_to_num(interpolate_columns(points, rows), nan=_ABSENT_COLUMN)
        if np.isin(points[:, 1], rows).all():  # labelled on exactly these rows, perhaps with gaps
            columns[:] = _ABSENT_COLUMN
            columns[np.searchsorted(rows, points[:, 1])] = points[:, 0]
        accuracies.append(
            max((float(np.mean(np.abs(lane - columns) < tolerance)) for lane in sampled), default=0.0)
        )
    matched = sum(accuracy >= _TUSIMPLE_MIN_ACCURACY for accuracy in accuracies)
    total, missed = sum(accuracies), len(ground_truth) - matched
    if len(ground_truth) > _TUSIMPLE_MAX_LANES:  # the worst of five is not counted
        total, missed = total - min(accuracies), max(missed - 1, 0)
    lane_count = max(min(len(ground_truth), _TUSIMPLE_MAX_LANES), 1)
    return TuSimpleScore(
        total / lane_count,
        (len(predicted) - matched) / len(predicted) if predicted else 0.0,
        missed / lane_count,
    )


def draw_lane(points: np.ndarray, shape: tuple[int, int], width: float) -> np.ndarray:
    canvas = np.zeros(shape, np.uint8)
    cv2.polylines(
        canvas,
        [np.clip(points, -_MAX_COORDINATE, _MAX_COORDINATE).round().astype(np.int32)],
        False,
        (1,),
        max(round(width), 1),
    )
    return canvas


def match_lanes(
    predicted: Sequence[np.ndarray], ground_truth: Sequence[np.ndarray], shape: tuple[int, int]
) -> list[tuple[int, int]]:
    """Return the index pairs that CULane's rules accept: one to one, at an IoU over 0.5."""
    masks = [
        [draw_lane(points, shape, CULANE_WIDTH * shape[1]) for points in lanes]
        for lanes in (predicted, ground_truth)
    ]
    areas = [[cv2.countNonZero(lane) for lane in lanes] for lanes in masks]
    overlaps = []
    for i, j in itertools.product(range(len(predicted)), range(len(ground_truth))):
        intersection = cv2.countNonZero(masks[0][i] & masks[1][j])
        overlaps.append((intersection / max(areas[0][i] + areas[1][j] - intersection, 1), i, j))
    # Over 0.5 a lane has one candidate unless lanes overlap each other, so greedy matching is optimal.
    pairs: list[tuple[int, int]] = []
    for iou, i, j in sorted(overlaps, reverse=True):
        if iou > CULANE_IOU and all(i != a and j != b for a, b in pairs):
            pairs.append((i, j))
    return pairs


def compute_f1(matched: float, predicted: float, ground_truth: float) -> float:
    return 2 * matched / (predicted + ground_truth) if predicted + ground_truth else 1.0
