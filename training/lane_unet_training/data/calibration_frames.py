"""Training frames to calibrate INT8 on, spread evenly over lighting and curvature."""

from __future__ import annotations

import itertools

import numpy as np
import torch

from lane_unet_ros.model_spec import InputLayout
from lane_unet_training.data.loader import CanvasDataset, iterate_batches
from lane_unet_training.data.sources import Source

_LEVEL_COUNT = 3  # of brightness, and of curvature
_CANDIDATES_PER_VIEW = 3
_ROW_COUNT = 48


def select_calibration_views(
    sources: list[Source], layout: InputLayout, count: int = 256
) -> list[np.ndarray]:
    """Return views as training sees them, taken in turn from each of nine strata of equal range."""
    batches = iterate_batches(CanvasDataset(sources, layout), torch.device("cpu"), _CANDIDATES_PER_VIEW, [0])
    views, features = [], []
    for create_batch in itertools.islice(batches, count):
        batch = create_batch((layout.width, layout.height), _ROW_COUNT)
        for view, columns in zip(batch.images.permute(0, 2, 3, 1).byte(), batch.columns, strict=True):
            views.append(view.contiguous().numpy())
            features.append((views[-1][layout.height // 2 :: 4, ::4].mean(), _measure_bend(columns.numpy())))
    low, high = np.percentile(features, [2, 98], axis=0)
    levels = np.clip((features - low) / (high - low + 1e-9) * _LEVEL_COUNT, 0, _LEVEL_COUNT - 1).astype(int)
    strata = levels @ (_LEVEL_COUNT, 1)
    ranks = [np.count_nonzero(strata[:index] == stratum) for index, stratum in enumerate(strata)]
    return [views[index] for index in np.argsort(ranks, kind="stable")[:count]]


def _measure_bend(columns: np.ndarray) -> float:
    """Return how far the most curved line departs from its chord."""
    lines = [line for each in columns if len(line := each[np.isfinite(each)]) > 4]
    return max(
        (np.abs(line - np.linspace(line[0], line[-1], len(line))).max() for line in lines), default=0.0
    )
