"""The network's segmentation, turned into masks only when someone asks for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lane_unet_ros.decoding.lines import LinePoints, Lines
from lane_unet_ros.jit import ByteMatrix, Float32Matrix, IndexVector, Vector, compile_kernel
from lane_unet_ros.model_spec import DRIVABLE, MASK, ROAD, ROADSIDE
from lane_unet_ros.preprocessing.view import View

_THRESHOLD_LOGIT = -1.0  # better in poor light than Otsu's, and than 0
_MAX_LINE_DISTANCE = 0.06  # of the view's width; a farther pixel belongs to no reported line


@dataclass(frozen=True, eq=False)
class Segmentation:
    outputs: Mapping[str, np.ndarray]  # the network's
    view: View
    lines: Lines
    values: list[int]  # each line's value in the mask; 0 if it is not reported
    unzoomed: Segmentation | None = None  # of a zoomed still's first pass, which shows more of the road

    def compute_lane_mask(self) -> np.ndarray:
        """Return a uint8 image of the source's size: 0, or the value of the nearest line."""
        width, height = self.view.pinhole.width, self.view.pinhole.height
        if not self.values:
            return np.zeros((self.view.camera.height, self.view.camera.width), np.uint8)
        logits = cv2.resize(self.outputs[MASK].astype(np.float32), (width, height))
        return self.view.unwarp(
            _label_pixels(logits, self.lines.rows, self.lines.points, np.array(self.values))
        )

    def compute_drivable_mask(self) -> np.ndarray | None:
        """Return a uint8 image of the source's size, 255 where drivable; None if the model cannot say."""
        return self._drivable_mask.copy() if ROAD in self.outputs else None

    def sample_drivable(self, rays: np.ndarray) -> np.ndarray | None:
        """Return the probability of drivable road along (..., 3) optical rays; NaN outside the view."""
        if ROAD not in self.outputs:
            return None
        logits = self._drivable_view.sample_along_rays(self._drivable_logits, rays)
        return np.asarray(1 + np.tanh(logits / 2)) / 2

    @property
    def _drivable_view(self) -> View:
        return (self.unzoomed or self).view

    @cached_property
    def _drivable_mask(self) -> np.ndarray:
        return self._drivable_view.unwarp((self._drivable_logits > 0) * np.uint8(255))

    @cached_property
    def _drivable_logits(self) -> np.ndarray:
        """The logits of each pixel of `_drivable_view`; their mean on the rows that two passes show."""
        logits, pinhole = compute_drivable_logits(self.outputs[ROAD]), self.view.pinhole
        if not self.unzoomed:
            return np.asarray(cv2.resize(logits, (pinhole.width, pinhole.height)))
        whole, whole_pinhole = self.unzoomed._drivable_logits.copy(), self.unzoomed.view.pinhole
        scale = whole_pinhole.fy / pinhole.fy
        top = round(whole_pinhole.cy + 0.5 - (pinhole.cy + 0.5) * scale)
        band = whole[top : top + round(pinhole.height * scale)]
        band[:] = (band + cv2.resize(logits, band.shape[::-1])) / 2
        return whole


def compute_drivable_logits(road: np.ndarray) -> np.ndarray:
    """Return the ROAD output's logits of drivable road against the likelier of roadside and obstacle."""
    return np.asarray(road[DRIVABLE] - np.maximum(road[ROADSIDE], 0))


@compile_kernel
def _label_pixels(
    logits: Float32Matrix, line_rows: Vector, line_points: LinePoints, values: IndexVector
) -> ByteMatrix:
    height, width = logits.shape
    labels, columns = np.zeros(logits.shape, np.uint8), np.empty(len(values))
    for row in range(height):
        position = min(max((row - line_rows[0]) / (line_rows[1] - line_rows[0]), 0.0), len(line_rows) - 1.0)
        index = min(int(position), len(line_rows) - 2)
        for line in range(len(values)):
            above, below = line_points[line, index].column, line_points[line, index + 1].column
            columns[line] = above + (position - index) * (below - above)
        for column in range(width):
            if logits[row, column] > _THRESHOLD_LOGIT:
                min_distance = _MAX_LINE_DISTANCE * width
                for line in range(len(values)):
                    if abs(columns[line] - column) < min_distance:
                        min_distance, labels[row, column] = abs(columns[line] - column), values[line]
    return labels
