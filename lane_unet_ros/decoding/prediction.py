"""One pass of the network over one frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lane_unet_ros.decoding.lines import Lines
from lane_unet_ros.decoding.segmentation import compute_drivable_logits
from lane_unet_ros.model_spec import ROAD
from lane_unet_ros.preprocessing.preprocessor import ModelInput
from lane_unet_ros.preprocessing.view import View

_MIN_DRIVABLE_FRACTION = 0.15  # of a row that shows the road


class Prediction(NamedTuple):
    lines: Lines
    model_input: ModelInput
    outputs: Mapping[str, np.ndarray]  # by the names in `ModelSpec.outputs`
    unzoomed: Prediction | None = None  # the first pass, if this one is zoomed

    @property
    def view(self) -> View:
        return self.model_input.view


def select_zoomed_view(prediction: Prediction) -> View | None:
    """Return a view of the rows that hold the road, or None if the prediction's own view is close enough."""
    lines = prediction.lines
    row_range = lines.get_row_range() if len(lines.records) else _compute_drivable_row_range(prediction)
    return row_range and prediction.view.get_zoomed_view(*row_range)


def _compute_drivable_row_range(prediction: Prediction) -> tuple[float, float] | None:
    """Above a large bonnet, the road can be too small for its lines to be found."""
    view = prediction.view
    if ROAD not in prediction.outputs or view.is_track:
        return None
    fractions = (compute_drivable_logits(prediction.outputs[ROAD]) > 0).mean(axis=1)
    indices, step = np.flatnonzero(fractions > _MIN_DRIVABLE_FRACTION), view.pinhole.height / len(fractions)
    return (indices.item(0) * step, (indices.item(-1) + 1) * step - 1) if len(indices) > 1 else None
