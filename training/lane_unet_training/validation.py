"""A network's loss and recall on the validation frames."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from lane_unet_ros.model_spec import InputLayout
from lane_unet_training.data.batch import create_validation_batch
from lane_unet_training.data.canvas import move_canvases, read_canvas, stack_canvases
from lane_unet_training.data.sources import Source
from lane_unet_training.networks import LaneNetwork
from lane_unet_training.networks.losses import compute_losses

MAX_FRAME_COUNT = 200  # of each source
_BATCH_SIZE = 8
_COLUMN_TOLERANCE = 20 / 1280  # of the width, as in TuSimple's metric
_REPORTED_CONDITIONS = {"curve", "night"}


class Score(NamedTuple):
    loss: float
    row_recall: float  # the fraction of the lines' rows that are found in their slot


class Validator:
    def __init__(self, sources: list[Source], layout: InputLayout, device: torch.device) -> None:
        self._weights, self._device = {source.name: source.weight for source in sources}, device
        named = [(source.name, frame) for source in sources for frame in source.validation[:MAX_FRAME_COUNT]]
        self._groups = [(name, *_REPORTED_CONDITIONS.intersection(frame.conditions)) for name, frame in named]
        with ThreadPoolExecutor() as pool:
            self._canvases = list(
                pool.map(partial(read_canvas, layout=layout), (frame for _, frame in named))
            )

    @torch.no_grad()
    def score_network(self, network: LaneNetwork) -> dict[str, Score]:
        """Return the score of each source and of each reported condition."""
        layout, records = network.eval().layout, []
        for start in range(0, len(self._canvases), _BATCH_SIZE):
            canvases = move_canvases(
                stack_canvases(self._canvases[start : start + _BATCH_SIZE]), self._device
            )
            batch = create_validation_batch(
                canvases, (layout.width, layout.height), layout.height // network.row_stride
            )
            logits, expected = network(batch.images), batch.columns[:, 1:-1]
            columns = (logits.slots.argmax(-1) + 0.5) / logits.slots.shape[-1]
            is_found = ((columns - expected).abs() < _COLUMN_TOLERANCE) & (logits.slots.logsumexp(-1) > 0)
            losses = compute_losses(network, logits, batch)
            records += torch.stack(
                [losses, is_found.sum((1, 2)), expected.isfinite().sum((1, 2))], 1
            ).tolist()
        grouped = defaultdict(list)
        for names, record in zip(self._groups, records, strict=True):
            for name in names:
                grouped[name].append(record)
        means = {name: np.mean(values, axis=0).tolist() for name, values in grouped.items()}
        return {name: Score(loss, found / max(total, 1e-9)) for name, (loss, found, total) in means.items()}

    def compute_weighted_loss(self, scores: dict[str, Score]) -> float:
        return sum(weight * scores[name].loss for name, weight in self._weights.items() if name in scores)
