"""What is wrong with one frame's result, in words: against its labels, or else by its own evidence."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lane_unet_ros.datasets.lines import interpolate_columns
from lane_unet_ros.evaluation.class_score import ClassScore
from lane_unet_ros.evaluation.frame_score import DISTANCES_M, LabelScore
from lane_unet_ros.result import Lane, Result

_LOW_CONFIDENCE_THRESHOLD = 0.8
_MAX_LINE_SPEED = 0.7  # image widths a second; a fast lane change reaches a third of that
_MIN_JUMP = 0.025  # of the image's width, however short the frame interval
_MIN_JUMPED_FRACTION = 0.3  # of a line's points
_MAX_LATERAL_ERROR_RATIO = 0.01  # of the distance ahead
_MIN_PAINT_ON_LINES, _MIN_DRIVABLE_IOU = 0.5, 0.8  # of one frame
_OUTER_LINE_SEVERITY = 0.5
_HARD_EXAMPLE_REASONS = ("low confidence", "lost line", "implausible geometry", "jump")


class Fault(NamedTuple):
    reason: str
    description: str
    severity: float  # 1 for a wrong or missing ego line


def get_hard_example_reasons(faults: list[Fault]) -> list[str]:
    """Return the reasons, among those of `faults`, that make a frame worth labelling."""
    return [reason for reason in _HARD_EXAMPLE_REASONS if any(fault.reason == reason for fault in faults)]


def find_unlabelled_faults(result: Result, previous: Result | None, image_width: int) -> Iterator[Fault]:
    for position in (1, -1):
        lane, name = result.lane(position), _format_line_name(position)
        if lane is None:
            yield Fault("missing line", f"no {name}", 1.0)
            continue
        if not lane.observed:
            yield Fault("lost line", f"the {name} is only predicted", 0.5)
        elif lane.confidence < _LOW_CONFIDENCE_THRESHOLD:
            description = f"the {name} has confidence {lane.confidence:.2f}"
            yield Fault("low confidence", description, (1 - lane.confidence) / 2)
        if previous and previous.stamp is not None and result.stamp is not None:
            max_shift = image_width * max(_MAX_LINE_SPEED * (result.stamp - previous.stamp), _MIN_JUMP)
            if _has_jumped(lane, previous, max_shift):
                yield Fault("jump", f"the {name} jumped", 1.0)
    if result.road.ego_status == "implausible":
        yield Fault("implausible geometry", "the ego lane's width or curvature is implausible", 1.0)


def find_label_faults(score: LabelScore) -> Iterator[Fault]:
    for position in score.missed_positions:
        yield _create_line_fault("missed line", "no line matches the labelled {}", position)
    for position in score.false_positions:
        yield _create_line_fault("false line", "the {} matches no label", position)
    for distance in DISTANCES_M:
        error = max((abs(error) for x, error, _ in score.lateral_errors if x == distance), default=0.0)
        if error > _MAX_LATERAL_ERROR_RATIO * distance:
            yield Fault(
                "lateral error", f"an ego line is {error:.2f} m off at {distance:.0f} m", min(error, 1.0)
            )


def find_class_faults(score: ClassScore) -> Iterator[Fault]:
    for position in score.unpainted_positions:
        yield _create_line_fault("no paint", "no paint is under the {}", position)
    if not math.isnan(score.paint_on_lines) and score.paint_on_lines < _MIN_PAINT_ON_LINES:
        missed = 1 - score.paint_on_lines
        yield Fault("missed paint", f"{missed:.0%} of the paint is on no line", missed)
    intersection, union = score.drivable_pixels or (0, 0)
    if intersection < _MIN_DRIVABLE_IOU * union:
        iou = intersection / union
        yield Fault("drivable area", f"the drivable area has IoU {iou:.2f}", 1 - iou)


def _has_jumped(lane: Lane, previous: Result, max_shift: float) -> bool:
    same_track = next((item for item in previous.lanes if item.id == lane.id), None)
    if same_track is None:
        return previous.lane(lane.position) is not None  # a new track has replaced another
    shifts = np.abs(interpolate_columns(same_track.points, lane.points[:, 1]) - lane.points[:, 0])
    return bool((shifts > max_shift).mean() > _MIN_JUMPED_FRACTION)


def _create_line_fault(reason: str, template: str, position: int) -> Fault:
    severity = 1.0 if abs(position) == 1 else _OUTER_LINE_SEVERITY
    return Fault(reason, template.format(_format_line_name(position)), severity)


def _format_line_name(position: int) -> str:
    side = "left" if position > 0 else "right"
    return f"{side} ego line" if abs(position) == 1 else f"outer {side} line"
