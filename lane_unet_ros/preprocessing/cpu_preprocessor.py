"""Colour conversion and the view's remap on the CPU."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from time import perf_counter
from weakref import WeakKeyDictionary

import numpy as np

from lane_unet_ros.preprocessing.frame import Frame, WarpedFrame
from lane_unet_ros.preprocessing.sampler import RemapTables, Sampler
from lane_unet_ros.preprocessing.view import View


@dataclass(frozen=True, eq=False)
class CpuModelInput:
    view: View
    sampler: Sampler
    pixels: np.ndarray

    def sample_segments(self, endpoints: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        return self.sampler.sample_segments(endpoints, fractions)

    def read_pixels(self) -> np.ndarray:
        return self.pixels


class CpuPreprocessor:
    """Writes views into `input_buffer`, which is (H, W, 3) uint8."""

    def __init__(self, input_buffer: np.ndarray) -> None:
        self._input_buffer = input_buffer
        self._tables: WeakKeyDictionary[View, dict[Hashable, RemapTables]] = WeakKeyDictionary()

    def prepare_frame(self, frame: Frame, view: View) -> Frame:
        start, pixels = perf_counter(), np.empty_like(self._input_buffer)
        sampler = self._warp_frame(frame, view, pixels)
        return replace(frame, warped=WarpedFrame(sampler, pixels, perf_counter() - start))

    def preprocess_frame(self, frame: Frame, view: View) -> CpuModelInput:
        if frame.warped and frame.warped.sampler.view is view:
            sampler, self._input_buffer[:] = frame.warped.sampler, frame.warped.pixels
        else:
            sampler = self._warp_frame(frame, view, self._input_buffer)
        return CpuModelInput(view, sampler, self._input_buffer)

    def _warp_frame(self, frame: Frame, view: View, destination: np.ndarray) -> Sampler:
        sampler, tables = frame.create_sampler(view), self._tables.setdefault(view, {})
        key = sampler.geometry, sampler.pixels.shape, sampler.is_gathered
        if key not in tables:
            tables[key] = sampler.compute_remap_tables()
        sampler.write_view(tables[key], destination)
        return sampler
