"""A teacher's lines, weighed against the paint in the class map.

Views agree on a kerb or a snow bank as well as on a line, so agreement alone is no filter.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from lane_unet_ros.datasets.class_maps import OBSTACLE, PAINT, ROADSIDE
from lane_unet_ros.datasets.labels import LabelledLane
from lane_unet_ros.decoding.lines import classify_marking, decode_lines
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.model_spec import ROWS, InputLayout
from lane_unet_ros.preprocessing.view import View

MIN_PROBABILITY = 0.25  # a less probable line is no label
_MIN_ROW_COUNT, _MIN_PAINTED_ROW_COUNT = 6, 3
_CONFIRMED_CONFIDENCE = 0.6  # with paint under it, such a line is certain
_UNPAINTED_FACTOR = 0.7  # on the probability of a line that is in view but shows no paint
_SEARCH_KERNEL = np.ones((3, 5), np.uint8)  # class map cells around a line
_LINE_THICKNESS_CELLS = 7
_MIN_STRAY_PAINT_CELLS, _MAX_STRAY_PAINT_FRACTION = 30, 0.25


def extract_lanes(rows: np.ndarray, size: tuple[int, int], classes: np.ndarray | None) -> list[LabelledLane]:
    """Return the lanes on a canvas of `size`, each with the probability that it is a lane line."""
    lines, lanes = decode_lines({ROWS: rows}, _create_canvas_view(size), MIN_PROBABILITY), []
    for index, (position, probability, dashed, yellow, *_) in enumerate(lines.records.tolist()):
        inliers = np.flatnonzero(lines.points["weight"][index])
        points = np.stack([lines.points["column"][index], lines.rows], 1)[inliers[0] : inliers[-1] + 1][::-1]
        points = points[(points[:, 0] > -0.5) & (points[:, 0] < size[0] - 0.5)]
        if len(points) < _MIN_ROW_COUNT:
            continue
        if classes is not None:
            probability = _weigh_line(probability, _convert_to_cells(points, size, classes), classes)
        if probability >= MIN_PROBABILITY:
            # A row stands for the cell around it.
            points = np.vstack(
                [1.5 * points[0] - 0.5 * points[1], points, 1.5 * points[-1] - 0.5 * points[-2]]
            )
            marking, color = classify_marking(dashed, yellow)
            lanes.append(LabelledLane(points, position, marking, color, probability=probability))
    return lanes


def has_stray_paint(lanes: list[LabelledLane], size: tuple[int, int], classes: np.ndarray) -> bool:
    """Return whether so much paint lies on no lane that a line may be missing."""
    paint = (classes == PAINT).astype(np.uint8)
    paint_count = cv2.countNonZero(paint)
    cv2.polylines(
        paint,
        [_convert_to_cells(lane.points, size, classes) for lane in lanes],
        False,
        (0,),
        _LINE_THICKNESS_CELLS,
    )
    return cv2.countNonZero(paint) > max(_MIN_STRAY_PAINT_CELLS, _MAX_STRAY_PAINT_FRACTION * paint_count)


def _weigh_line(confidence: float, cells: np.ndarray, classes: np.ndarray) -> float:
    def find_near(value: int) -> np.ndarray:
        return cv2.dilate((classes == value).astype(np.uint8), _SEARCH_KERNEL)[cells[:, 1], cells[:, 0]] > 0

    if find_near(PAINT).sum() >= _MIN_PAINTED_ROW_COUNT:
        return min(confidence / _CONFIRMED_CONFIDENCE, 1.0)
    is_visible = classes[cells[:, 1], cells[:, 0]] != OBSTACLE
    if is_visible.mean() < 0.5:  # traffic hides it
        return confidence
    is_road_edge = find_near(ROADSIDE)[is_visible].mean() > 0.5
    return 0.0 if is_road_edge else confidence * _UNPAINTED_FACTOR


def _convert_to_cells(points: np.ndarray, size: tuple[int, int], classes: np.ndarray) -> np.ndarray:
    cell_counts = np.array(classes.shape[::-1])
    return np.clip((points + 0.5) * cell_counts / size, 0, cell_counts - 1).astype(np.int32)


@cache
def _create_canvas_view(size: tuple[int, int]) -> View:
    return View.create_uncalibrated(Camera.nominal(*size), InputLayout.create(*size, crop_top=0))
