"""Test-time augmentation: what a teacher's predictions agree on over mirror images and zooms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lane_unet_ros.datasets import class_maps
from lane_unet_ros.model_spec import COLUMN, PROBABILITY
from lane_unet_training.data.canvas import Canvas
from lane_unet_training.data.warp import Window, compute_cell_fractions, interpolate_rows, warp_images
from lane_unet_training.labelling.teacher import Teacher, TeacherOutputs
from lane_unet_training.networks.reduction import classify_road

_ROW_COUNT = 96
_TOLERANCE = 0.01  # of the width, along a line's normal
_MIN_ROW_PROBABILITY = 0.3  # such rows bound the zoomed view
_MARGINS = (0.3, 0.1)  # of the road's height: what the zoomed view keeps above and below it
_MIN_ZOOMED_HEIGHT = 0.45  # of the canvas's


class Consensus(NamedTuple):
    rows: np.ndarray  # (4, R, 4) as the model output of that name, with columns in canvas pixels
    classes: np.ndarray | None  # a class map of the canvas


def compute_consensus(teacher: Teacher, canvases: Canvas, needs_surface: bool = True) -> list[Consensus]:
    top = torch.zeros_like(canvases.far_row)
    whole = [
        _predict_window(teacher, canvases, top, top + 1, is_mirrored, needs_surface and not is_mirrored)
        for is_mirrored in (False, True)
    ]
    zoomed_rows = _select_zoomed_rows(torch.maximum(*(each.rows[..., PROBABILITY] for each in whole)))
    zoomed = [_predict_window(teacher, canvases, *zoomed_rows, is_mirrored) for is_mirrored in (False, True)]
    rows = _merge_views(torch.stack([each.rows for each in whole + zoomed]))
    rows[..., COLUMN] = rows[..., COLUMN] * canvases.image.shape[2] - 0.5
    if whole[0].surface is None:
        return [Consensus(each, None) for each in rows.cpu().numpy()]
    classes = _classify_pixels(whole[0].surface, canvases.classes.shape[1:])
    return list(map(Consensus, rows.cpu().numpy(), classes.cpu().numpy()))


def _predict_window(
    teacher: Teacher,
    canvases: Canvas,
    top: Tensor,
    height: Tensor,
    is_mirrored: bool,
    needs_surface: bool = False,
) -> TeacherOutputs:
    """Return the rows on the canvas, with columns as fractions, and NaN outside the window."""
    window, layout = Window.create(top, height, is_mirrored), teacher.layout
    rows, surface = teacher.predict_views(
        warp_images(canvases.image, window, (layout.width, layout.height)), needs_surface
    )
    rows[..., COLUMN] = window.left + window.width * (rows[..., COLUMN] + 0.5) / layout.width
    v = (compute_cell_fractions(_ROW_COUNT, rows.device) - window.top) / window.height
    rows = interpolate_rows(rows.mT, v[:, None]).mT
    return TeacherOutputs(rows.flip(1), None) if is_mirrored else TeacherOutputs(rows, surface)


def _select_zoomed_rows(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Return the top and height of the rows that hold lines; of the whole canvas if none does."""
    has_line = (probabilities > _MIN_ROW_PROBABILITY).any(1).float()
    far, near = has_line.argmax(1) / _ROW_COUNT, 1 - has_line.flip(1).argmax(1) / _ROW_COUNT
    bottom = (near + _MARGINS[1] * (near - far)).clamp(_MIN_ZOOMED_HEIGHT, 1)
    top = torch.minimum(far - _MARGINS[0] * (near - far), bottom - _MIN_ZOOMED_HEIGHT).clamp(min=0)
    return top, bottom - top


def _merge_views(views: Tensor) -> Tensor:
    """Average (V, B, 4, R, 4) rows over the views that agree with the most probable one on each row."""
    view_counts = views[..., PROBABILITY].isfinite().sum(0)
    views = views.nan_to_num(0)
    columns, probabilities = views[..., COLUMN], views[..., PROBABILITY].clamp(0, 1)
    reference = columns.gather(0, probabilities.argmax(0, keepdim=True))
    # A flat line's column changes quickly with the row, and is that much less certain.
    steps = reference.diff(dim=-1).abs()
    tolerance = _TOLERANCE + torch.minimum(functional.pad(steps, (1, 0)), functional.pad(steps, (0, 1)))
    weights = probabilities * ((columns - reference).abs() < tolerance) + 1e-9
    merged = (views * weights[..., None]).sum(0) / weights.sum(0)[..., None]
    merged[..., PROBABILITY] = weights.sum(0) / view_counts
    return merged


def _classify_pixels(surface: Tensor, size: torch.Size) -> Tensor:
    logits = functional.interpolate(surface, size, mode="bilinear")
    classes, paint = classify_road(logits[:, :-1]), logits[:, -1]
    return classes.masked_fill((paint > 0) & (classes != class_maps.OBSTACLE), class_maps.PAINT).byte()
