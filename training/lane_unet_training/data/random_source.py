"""Seeded random tensors on a device. No method waits for the device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class RandomSource:
    """Draws one value for each of `count` samples, as (count, 1, 1, 1) unless `shape` says otherwise."""

    def __init__(self, seed: Sequence[int], device: torch.device) -> None:
        self.host = np.random.default_rng(seed)
        self.device = device
        self._generator = torch.Generator(device).manual_seed(int(self.host.integers(2**62)))

    def draw_uniform(self, count: int, low: float, high: float, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        return torch.empty(count, *shape, device=self.device).uniform_(low, high, generator=self._generator)

    def draw_normal(self, count: int, std: float, shape: Sequence[int] = (1, 1, 1)) -> Tensor:
        return torch.empty(count, *shape, device=self.device).normal_(0, std, generator=self._generator)

    def draw_smooth_noise(self, count: int, grid: tuple[int, int], size: Sequence[int]) -> Tensor:
        """Return (count, 1, *size) unit noise, interpolated from `grid` rows and columns."""
        return functional.interpolate(self.draw_normal(count, 1, (1, *grid)), tuple(size), mode="bilinear")

    def draw_subset(self, count: int, probability: float) -> Tensor:
        """Return the indices of a subset that holds each of `count` samples with `probability`."""
        subset_size = int(count * probability + self.host.random())
        return self.draw_uniform(count, 0, 1, ()).argsort()[:subset_size]
