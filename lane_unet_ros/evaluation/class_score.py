"""One frame's lines and drivable area against its class map."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from lane_unet_ros.datasets.class_maps import PAINT, ROAD
from lane_unet_ros.evaluation.metrics import CULANE_WIDTH, draw_lane
from lane_unet_ros.result import Result


@dataclass(frozen=True, slots=True)
class ClassScore:
    is_rendered: bool
    observed_count: int  # of lines
    unpainted_positions: tuple[int, ...]  # of the observed lines that cover no paint pixel
    paint_on_lines: float  # the fraction of paint pixels; NaN if the frame has none
    drivable_pixels: tuple[int, int] | None  # intersection and union; None if the model has no such output


def score_classes(
    result: Result, classes: np.ndarray, shape: tuple[int, int], is_rendered: bool
) -> ClassScore:
    """Score `result` for an image of `shape` (height, width). `classes` may have another size."""
    classes = cv2.resize(classes, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    is_paint = classes == PAINT
    is_covered, unpainted_positions = np.zeros(shape, bool), []
    for lane in result.lanes:
        is_line = draw_lane(lane.points, shape, CULANE_WIDTH * shape[1]) > 0
        is_covered |= is_line
        if lane.observed and not (is_line & is_paint).any():
            unpainted_positions.append(lane.position)
    drivable_pixels = None
    if (drivable_mask := result.drivable_mask()) is not None:
        predicted, ground_truth = drivable_mask > 0, is_paint | (classes == ROAD)
        drivable_pixels = int((predicted & ground_truth).sum()), int((predicted | ground_truth).sum())
    return ClassScore(
        is_rendered,
        sum(lane.observed for lane in result.lanes),
        tuple(unpainted_positions),
        float(is_covered[is_paint].mean()) if is_paint.any() else math.nan,
        drivable_pixels,
    )
