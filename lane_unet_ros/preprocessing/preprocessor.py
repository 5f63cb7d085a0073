"""What a back end's preprocessing offers to the pipeline, on the CPU or on a GPU."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View


class ModelInput(Protocol):
    """One frame in a back end's buffers. It is valid until the next call of `preprocess_frame`."""

    @property
    def view(self) -> View: ...

    def sample_segments(self, endpoints: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return (N, K, 3) BGR samples of the source along N segments; black outside the source.

        `endpoints` are (N, 2, 2) float32 view pixels. The K `fractions` run from 0 at the first to 1.
        """

    def read_pixels(self) -> np.ndarray:
        """Return the network's input as (H, W, 3) uint8 BGR."""


class Preprocessor(Protocol):
    def prepare_frame(self, frame: Frame, view: View) -> Frame:
        """Return `frame` with the work done that another thread can do ahead of `preprocess_frame`."""

    def preprocess_frame(self, frame: Frame, view: View) -> ModelInput:
        """Convert `frame` to BGR and warp it through `view`, into the network's input buffer."""
