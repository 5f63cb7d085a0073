"""From the network's rows to smooth lines in the view."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np

from lane_unet_ros.decoding.row_fit import OUTLIER_THRESHOLD, compute_row_bases, fit_rows
from lane_unet_ros.jit import (
    Float32Matrix,
    Float32Tensor3,
    Matrix,
    Tensor3,
    Vector,
    compile_function,
    compile_kernel,
)
from lane_unet_ros.model_spec import (
    COLUMN,
    DASHED,
    PAINT,
    PROBABILITY,
    ROWS,
    SLOT_POSITIONS,
    YELLOW,
    compute_cell_centres,
)
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.records import define_record, get_record_type

_MIN_ROW_COUNT = 4
_VISIBLE_FRACTION = 0.45  # of a line's peak probability: rows above it belong to the line
_DUPLICATE_DISTANCE = 0.02  # of the view's width
_MAX_DUPLICATE_FRACTION = 0.6  # of a line's rows that may lie that near to another line
_MIN_SPLIT_PROBABILITY = 0.1  # of a row, in each of two slots that share a line
_MAX_EXTRAPOLATION_RATIO = 1.0  # of its detected length, a line continues under the bonnet
_SIDE_MARGIN_PX = 1.0  # view rows: paint that the image's side cuts cannot be located
_MIN_PROBABILITY_STEP = 0.05  # between rows, for locating a line's far end between them
_MIN_ATTRIBUTE_LOGIT = 0.4  # nearer to 0 than this, a marking or colour is unknown
# A line has paint if so many of its rows pass the first logit. The second admits a row as a measurement.
_MIN_PAINTED_ROW_COUNT, _MIN_LINE_PAINT_LOGIT, _MIN_ROW_PAINT_LOGIT = 2, -1.0, -3.0

_get_rows = cache(compute_cell_centres)


LINE = define_record(
    slot_position=int,
    confidence=float,
    dashed_logit=float,
    yellow_logit=float,
    far_row=float,
    near_row=float,
    has_paint=bool,  # the network finds some along it
    # From `weigh_evidence`.
    is_confident=bool,
    has_clear_paint=bool,
    is_edge=bool,  # the tracker adds road edges as further records
)
LINE_POINT = define_record(
    column=float,  # fitted, and extrapolated linearly past the line's ends
    weight=float,  # 0 for outliers and off the line
    is_painted=bool,  # paint is visible there; always, for a model with no paint output
)
LineRecords = Annotated[np.ndarray, get_record_type(LINE)[::1]]
LinePoints = Annotated[np.ndarray, get_record_type(LINE_POINT)[:, ::1]]


class Lines(NamedTuple):
    """N lines, left to right, on the network's R rows. All coordinates are view pixels."""

    rows: Vector  # (R,)
    records: LineRecords  # (N,)
    points: LinePoints  # (N, R)

    def get_row_range(self) -> tuple[float, float]:
        """Return the farthest and the nearest row on which the network found a line."""
        rows = self.rows[self.points["weight"].any(axis=0)]
        return rows.item(0), rows.item(-1)


def classify_marking(dashed: float, yellow: float, has_color: bool = True) -> tuple[str, str]:
    """Return the marking and the colour for their logits. A gray image shows no colour."""
    yellow = yellow if has_color else 0.0
    return (
        "unknown" if abs(dashed) < _MIN_ATTRIBUTE_LOGIT else "dashed" if dashed > 0 else "solid",
        "unknown" if abs(yellow) < _MIN_ATTRIBUTE_LOGIT else "yellow" if yellow > 0 else "white",
    )


def decode_lines(outputs: Mapping[str, np.ndarray], view: View, min_confidence: float) -> Lines:
    output = np.ascontiguousarray(outputs[ROWS], np.float32)
    row_count = output.shape[1]
    rows = _get_rows(row_count, view.pinhole.height)
    paint_logits = outputs[PAINT] if PAINT in outputs else np.full(output.shape[:2], np.inf)
    records, points = _decode_slots(
        output,
        np.ascontiguousarray(paint_logits, np.float32),
        rows,
        view.pinhole.width,
        view.is_track,
        view.bottom_row,
        min_confidence,
        *compute_row_bases(row_count),
    )
    return Lines(rows, records, points)


@compile_kernel
def _decode_slots(
    output: Float32Tensor3,
    paint_logits: Float32Matrix,
    rows: Vector,
    width: int,
    is_track: bool,
    bottom_row: float,
    min_confidence: float,
    bases: Tensor3,
    penalties: Matrix,
) -> tuple[LineRecords, LinePoints]:
    shape = slot_count, row_count = output.shape[:2]
    columns, probabilities, weights = np.empty(shape), np.empty(shape), np.zeros(shape)
    for slot in range(slot_count):
        for row in range(row_count):
            columns[slot, row], probabilities[slot, row] = (
                output[slot, row, COLUMN],
                output[slot, row, PROBABILITY],
            )
    _merge_split_slots(columns, probabilities, width)
    confidences = np.empty(slot_count)
    for slot in range(slot_count):
        confidences[slot] = _fit_slot(
            columns[slot],
            probabilities[slot],
            weights[slot],
            width,
            is_track,
            min_confidence,
            bases,
            penalties,
        )
    slots = _suppress_conflicts(columns, weights, confidences, width)

    records, points = np.zeros(len(slots), LINE), np.empty((len(slots), row_count), LINE_POINT)
    for index, slot in enumerate(slots):
        line, weight_sum, painted_count = records[index], 0.0, 0
        line.slot_position, line.confidence = SLOT_POSITIONS[slot], confidences[slot]
        line.far_row, line.near_row = _locate_ends(
            rows, weights[slot], probabilities[slot], columns[slot], width, bottom_row
        )
        for row in range(row_count):
            point, weight = points[index, row], weights[slot, row]
            point.column, point.weight = columns[slot, row], weight
            point.is_painted = paint_logits[slot, row] > _MIN_ROW_PAINT_LOGIT
            painted_count += weight > 0 and paint_logits[slot, row] > _MIN_LINE_PAINT_LOGIT
            line.dashed_logit += weight * output[slot, row, DASHED]
            line.yellow_logit += weight * output[slot, row, YELLOW]
            weight_sum += weight
        line.dashed_logit /= weight_sum
        line.yellow_logit /= weight_sum
        line.has_paint = painted_count >= _MIN_PAINTED_ROW_COUNT
    return records, points


@compile_function
def _merge_split_slots(columns: np.ndarray, probabilities: np.ndarray, width: int) -> None:
    """In place, give one slot the whole probability of a line that two share, as one under the camera."""
    slot_count, row_count = columns.shape
    for left in range(slot_count - 1):
        right, shared_count, left_count, right_count, difference = left + 1, 0, 0, 0, 0.0
        for row in range(row_count):
            is_left_active = probabilities[left, row] > _MIN_SPLIT_PROBABILITY
            is_right_active = probabilities[right, row] > _MIN_SPLIT_PROBABILITY
            is_near = abs(columns[right, row] - columns[left, row]) < _DUPLICATE_DISTANCE * width
            left_count += is_left_active
            right_count += is_right_active
            shared_count += is_near and is_left_active and is_right_active
            difference += probabilities[right, row] - probabilities[left, row]
        if shared_count < max(_MIN_ROW_COUNT, _MAX_DUPLICATE_FRACTION * min(left_count, right_count)):
            continue  # distinct lines are near each other only at the horizon
        weaker, stronger = (left, right) if difference >= 0 else (right, left)
        for row in range(row_count):
            if abs(columns[right, row] - columns[left, row]) < _DUPLICATE_DISTANCE * width:
                probabilities[stronger, row] = min(
                    probabilities[stronger, row] + probabilities[weaker, row], 1.0
                )
                probabilities[weaker, row] = 0.0


@compile_function
def _fit_slot(
    columns: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    width: int,
    is_track: bool,
    min_confidence: float,
    bases: np.ndarray,
    penalties: np.ndarray,
) -> float:
    """In place, smooth a slot's `columns` and set its `weights`. Return its confidence, or -1 for no line."""
    peak = _compute_peak_probability(probabilities)
    if not peak >= min_confidence:
        return -1.0
    is_visible = np.empty(len(columns), np.bool_)
    for row in range(len(columns)):
        is_visible[row] = probabilities[row] > _VISIBLE_FRACTION * peak
    fitted, fit_weights = fit_rows(columns, probabilities, is_visible, width, is_track, bases, penalties)
    inlier_count, visible_count, total = 0, 0, 0.0
    for row in range(len(columns)):
        columns[row], weights[row] = fitted[row], fit_weights[row]
        visible_count += is_visible[row]
        if weights[row] > 0:
            inlier_count += 1
            total += probabilities[row]
    confidence = total / (
        (inlier_count + visible_count) / 2
    )  # the inliers' mean, less a half for each outlier
    return confidence if inlier_count >= _MIN_ROW_COUNT and confidence >= min_confidence else -1.0


@compile_function
def _compute_peak_probability(probabilities: np.ndarray) -> float:
    """Return the largest probability that _MIN_ROW_COUNT rows reach."""
    largest = np.zeros(_MIN_ROW_COUNT)  # in descending order
    for probability in probabilities:
        for rank in range(_MIN_ROW_COUNT):
            if probability > largest[rank]:
                largest[rank], probability = probability, largest[rank]
    return largest[-1]


@compile_function
def _suppress_conflicts(
    columns: np.ndarray, weights: np.ndarray, confidences: np.ndarray, width: int
) -> np.ndarray:
    """Return the slots to keep, in order. Of two that conflict, the more confident one is kept."""
    slot_count = len(confidences)
    is_kept, remaining = np.zeros(slot_count, np.bool_), confidences.copy()
    for _ in range(slot_count):
        slot = 0
        for other in range(slot_count):
            slot = other if remaining[other] > remaining[slot] else slot
        if remaining[slot] < 0:
            break
        remaining[slot], has_conflict = -1.0, False
        for other in range(slot_count):
            has_conflict |= is_kept[other] and _has_conflict(
                columns, weights, min(slot, other), max(slot, other), width
            )
        is_kept[slot] = not has_conflict
    return is_kept.nonzero()[0]


@compile_function
def _has_conflict(columns: np.ndarray, weights: np.ndarray, left: int, right: int, width: int) -> bool:
    """Return whether two slots are on one line, cross, or are out of order."""
    left_count = right_count = left_duplicate_count = right_duplicate_count = crossing_count = 0
    for row in range(columns.shape[1]):
        gap = columns[right, row] - columns[left, row]
        is_on_left, is_on_right = weights[left, row] > 0, weights[right, row] > 0
        left_count += is_on_left
        right_count += is_on_right
        # Two slots can each take a part of one line, so a line is compared past its own rows.
        if abs(gap) < _DUPLICATE_DISTANCE * width:
            left_duplicate_count += is_on_left
            right_duplicate_count += is_on_right
        crossing_count += is_on_left and is_on_right and gap < -OUTLIER_THRESHOLD * width
    duplicate_fraction = max(left_duplicate_count / left_count, right_duplicate_count / right_count)
    return duplicate_fraction > _MAX_DUPLICATE_FRACTION or crossing_count > 1


@compile_function
def _locate_ends(
    rows: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    columns: np.ndarray,
    width: int,
    bottom_row: float,
) -> tuple[float, float]:
    """Return a line's far row, to a fraction of a row, and its near row, extrapolated towards the edge."""
    row_step, first, last = rows[1] - rows[0], 0, len(rows) - 1
    while weights[first] == 0:
        first += 1
    while weights[last] == 0:
        last -= 1
    inner, outer = probabilities[first], probabilities[max(first - 1, 0)]
    threshold = _VISIBLE_FRACTION * probabilities[min(first + _MIN_ROW_COUNT - 1, last)]
    overhang = (inner - threshold) / max(inner - outer, _MIN_PROBABILITY_STEP)
    far = max(rows[first] - row_step * min(max(overhang, 0.0), 1.0), 0.0)

    near, column = rows[last], columns[last]
    slope = (column - columns[last - 1]) / row_step
    rows_to_side = (width - 0.5 - column if slope > 0 else column + 0.5) / max(abs(slope), 1e-6)
    reaches_bottom = last >= len(rows) - 2
    extrapolation = math.inf if reaches_bottom else max(_MAX_EXTRAPOLATION_RATIO * (near - far), 2 * row_step)
    return far, min(near + min(extrapolation, rows_to_side - _SIDE_MARGIN_PX), max(bottom_row, near))
