"""What is measured on one frame."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from lane_unet_ros.datasets.labels import LabelledFrame, LabelledLane
from lane_unet_ros.datasets.lines import compute_positions
from lane_unet_ros.evaluation import metrics
from lane_unet_ros.evaluation.class_score import ClassScore
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.model_spec import SLOT_POSITIONS
from lane_unet_ros.result import Result

MASK_WIDTH = 15 / 1280  # of the image's width: the width of the network's training masks
DISTANCES_M = (10.0, 30.0)
_MAX_ASSOCIATION_DISTANCE_M = 1.5  # lateral, between a labelled line and its curve


@dataclass(slots=True)
class LabelScore:
    conditions: tuple[str, ...]
    tusimple: metrics.TuSimpleScore | None
    lane_counts: tuple[int, int, int]  # matched, predicted, ground truth
    missed_positions: list[int]
    false_positions: list[int]
    has_ego_lines: bool  # both are labelled
    pixel_counts: np.ndarray  # (5, 3): any line and then each slot; intersection, predicted, ground truth
    image_area: int
    confidences: list[tuple[float, bool]]  # of each predicted line, and whether it matches a label
    attribute_matches: list[bool]  # of each matched ego line whose marking and colour are labelled
    id_pairs: list[tuple[int, int]]  # the labelled and the predicted id of the ego lines
    lateral_errors: list[tuple[float, float, float]] = field(default_factory=list)  # x, error, stated sigma
    has_full_range: bool | None = None  # both ego lines are observed to 30 m; None with no labels in metres
    curvature: float = math.nan


@dataclass(slots=True)
class FrameScore:
    """Values that a frame lacks are NaN."""

    stamp: float | None
    latency_s: float
    motion: Motion | None
    both_ego_lines_observed: bool
    ego_confidence: float  # of the weaker ego line; 0 unless both are observed
    offset_fraction: float
    offset: float = math.nan
    heading: float = math.nan
    curvature: float = math.nan
    width: float = math.nan
    iou: float = math.nan  # of the mask, against the labels or else against the previous frame
    label: LabelScore | None = None
    classes: ClassScore | None = None


def score_frame(result: Result, motion: Motion | None) -> FrameScore:
    confidences = [lane.confidence for lane in result.lanes if abs(lane.position) == 1 and lane.observed]
    ego, offset_fraction = result.ego, result.road.offset_fraction
    score = FrameScore(
        result.stamp,
        sum(result.stage_durations_s.values()),
        motion,
        len(confidences) == 2,
        min(confidences) if len(confidences) == 2 else 0.0,
        math.nan if offset_fraction is None else offset_fraction,
    )
    if ego:
        score.offset, score.heading, score.curvature, score.width = (
            ego.offset,
            ego.heading,
            ego.curvature,
            ego.width,
        )
    return score


def compute_mask_iou(first: np.ndarray, second: np.ndarray) -> float:
    union = cv2.countNonZero(cv2.max(first, second))
    return cv2.countNonZero(cv2.min(first, second)) / union if union else math.nan


def score_labels(result: Result, mask: np.ndarray, labelled: LabelledFrame) -> LabelScore:
    height, width = mask.shape
    lines = [lane for lane in labelled.lanes if len(lane.points) >= 2]
    # Rendered labels include a third line on each side, which no detector reports.
    ground_truth = [
        (position, lane)
        for position, lane in zip(compute_positions(lines), lines, strict=True)
        if abs(lane.position or 0) <= max(SLOT_POSITIONS)
    ]
    predicted = [lane.points for lane in result.lanes]
    matches = dict(metrics.match_lanes(predicted, [lane.points for _, lane in ground_truth], (height, width)))
    tusimple = None
    if labelled.rows:
        all_points = [lane.points for lane in labelled.lanes]
        tusimple = metrics.compute_tusimple_score(predicted, all_points, np.array(labelled.rows), width)
    ego_pairs = [
        (result.lanes[index], ground_truth[label_index][1])
        for index, label_index in matches.items()
        if abs(ground_truth[label_index][0]) == 1
    ]
    score = LabelScore(
        conditions=labelled.conditions,
        tusimple=tusimple,
        lane_counts=(len(matches), len(predicted), len(ground_truth)),
        missed_positions=[
            item[0] for index, item in enumerate(ground_truth) if index not in matches.values()
        ],
        false_positions=[lane.position for index, lane in enumerate(result.lanes) if index not in matches],
        has_ego_lines={1, -1} <= {position for position, _ in ground_truth},
        pixel_counts=_count_pixels(result, mask, ground_truth),
        image_area=mask.size,
        confidences=[(lane.confidence, index in matches) for index, lane in enumerate(result.lanes)],
        attribute_matches=[
            (lane.marking, lane.color) == (label.marking, label.color)
            for lane, label in ego_pairs
            if "unknown" not in (label.marking, label.color)
        ],
        id_pairs=[
            (label.id, lane.id)
            for lane, label in ego_pairs
            if label.id is not None and result.stamp is not None
        ],
    )
    if result.calibration.status in ("given", "learned"):
        _score_metres(score, result, labelled)
    return score


def _count_pixels(
    result: Result, mask: np.ndarray, ground_truth: list[tuple[int, LabelledLane]]
) -> np.ndarray:
    height, width = mask.shape
    class_count = len(SLOT_POSITIONS) + 1  # 0 is the background
    labelled_classes = np.zeros_like(mask)
    for position, lane in ground_truth:
        if position in SLOT_POSITIONS:
            is_line = metrics.draw_lane(lane.points, (height, width), MASK_WIDTH * width) > 0
            labelled_classes[is_line] = SLOT_POSITIONS.index(position) + 1
    class_table = np.zeros(256, np.uint8)
    class_table[1 : len(result.lanes) + 1] = [
        SLOT_POSITIONS.index(lane.position) + 1 for lane in result.lanes
    ]
    joint = cv2.LUT(mask, class_table) * class_count + labelled_classes
    confusion = np.bincount(joint[joint > 0], minlength=class_count**2).reshape(class_count, class_count)
    by_slot = np.stack([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)], axis=1)[1:]
    return np.vstack([(confusion[1:, 1:].sum(), *by_slot.sum(axis=0)[1:]), by_slot])


def _score_metres(score: LabelScore, result: Result, labelled: LabelledFrame) -> None:
    ego_lines = [lane for lane in labelled.lanes if lane.position in (1, -1) and lane.ground is not None]
    if len(ego_lines) < 2:
        return
    curves = [lane.curve for lane in result.lanes if lane.observed and lane.curve]
    full_range_count = 0
    for line in ego_lines:
        assert line.ground is not None
        x, y = line.ground.T
        # Associated by distance, not by position: under the vehicle, millimetres decide a line's side.
        near_y = np.interp(DISTANCES_M[0], x, y)
        curve = min(curves, key=lambda item: abs(float(item.y(DISTANCES_M[0])) - near_y), default=None)
        if curve is None or abs(curve.y(DISTANCES_M[0]) - near_y) > _MAX_ASSOCIATION_DISTANCE_M:
            continue
        full_range_count += curve.range[1] >= DISTANCES_M[-1]
        for distance in DISTANCES_M:
            if distance <= min(curve.range[1], x[-1]):
                powers = distance ** np.arange(len(curve.coefficients))
                error = float(curve.y(distance) - np.interp(distance, x, y))
                score.lateral_errors.append((distance, error, math.sqrt(powers @ curve.covariance @ powers)))
    score.has_full_range = full_range_count == 2
    score.curvature = float(
        np.mean([math.nan if line.curvature is None else line.curvature for line in ego_lines])
    )
