"""Where a view reads a buffer of source pixels, and reading it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from lane_unet_ros.jit import Float32Tensor3, Vector, compile_kernel
from lane_unet_ros.preprocessing.coarse_map import OUTSIDE, map_pixels
from lane_unet_ros.preprocessing.encodings import convert_to_bgr
from lane_unet_ros.preprocessing.gather import (
    CHANNEL_OFFSETS,
    compute_pixel_indices,
    gather_pixels,
    interpolate_pixels,
)
from lane_unet_ros.preprocessing.view import View

# With this many source pixels to a view pixel, the nearest one serves the network as well as a
# blend, in half the time. Paint is measured from the source itself, so metres do not depend on it.
_MIN_NEAREST_STEP_PX = 1.7
RemapTables = tuple[np.ndarray, ...]


class BufferGeometry(NamedTuple):
    """A buffer that holds the source from `first_row` down, `downscale_factor` times smaller.

    The CPU and the GPU both read their pixels at the coordinates that this computes.
    """

    downscale_factor: int = 1
    first_row: int = 0

    def get_interpolation(self, view: View) -> int:
        is_nearest = view.source_step >= _MIN_NEAREST_STEP_PX * self.downscale_factor
        return cv2.INTER_NEAREST if is_nearest else cv2.INTER_LINEAR

    def compute_view_coordinates(self, view: View) -> np.ndarray:
        """Return (H, W, 2) float32 buffer pixels: whole ones, or rounded to OpenCV's fixed point."""
        steps_per_px = 1 if self.get_interpolation(view) == cv2.INTER_NEAREST else cv2.INTER_TAB_SIZE
        return (
            np.rint(_convert_coordinates(view.source_coordinates.copy(), *self) * steps_per_px) / steps_per_px
        )

    def compute_segment_coordinates(
        self, view: View, endpoints: np.ndarray, fractions: np.ndarray
    ) -> np.ndarray:
        """Return (N, K, 2) float32 buffer pixels for the arguments of `ModelInput.sample_segments`."""
        return _interpolate_segments(view.image_from_view, endpoints, fractions, *self)


@compile_kernel
def _convert_coordinates(
    coordinates: Float32Tensor3, downscale_factor: int, first_row: int
) -> Float32Tensor3:
    """In place, convert (N, M, 2) source pixels to those of a `BufferGeometry`, and return them."""
    for curve in coordinates:
        for point in curve:
            point[0] = (point[0] + 0.5) / downscale_factor - 0.5
            point[1] = (point[1] + 0.5) / downscale_factor - 0.5 - first_row
    return coordinates


@compile_kernel
def _interpolate_segments(
    image_from_view: Float32Tensor3,
    endpoints: Float32Tensor3,
    fractions: Vector,
    downscale_factor: int,
    first_row: int,
) -> Float32Tensor3:
    ends = _convert_coordinates(map_pixels(image_from_view, endpoints), downscale_factor, first_row)
    coordinates = np.empty((len(ends), len(fractions), 2), np.float32)
    for segment in range(len(ends)):
        for axis in range(2):
            start, step = ends[segment, 0, axis], ends[segment, 1, axis] - ends[segment, 0, axis]
            if not np.isfinite(step):
                start, step = OUTSIDE, 0.0
            for sample in range(len(fractions)):
                coordinates[segment, sample, axis] = start + fractions[sample] * step
    return coordinates


class Sampler(NamedTuple):
    view: View
    pixels: np.ndarray
    geometry: BufferGeometry = BufferGeometry()  # of `pixels`
    encoding: str = "bgr8"  # of `pixels`; an interleaved one

    @property
    def is_gathered(self) -> bool:
        """Whether each view pixel is a copy of three source bytes, which `gather_pixels` does fastest."""
        is_nearest = self.geometry.get_interpolation(self.view) == cv2.INTER_NEAREST
        return is_nearest and self.encoding in CHANNEL_OFFSETS and self.pixels.flags.c_contiguous

    def compute_remap_tables(self) -> RemapTables:
        """Return the pixel indices for `gather_pixels`, or OpenCV's fixed-point maps."""
        coordinates = self.geometry.compute_view_coordinates(self.view)
        if self.is_gathered:
            return (compute_pixel_indices(coordinates, *self.pixels.shape[:2]),)
        is_nearest = self.geometry.get_interpolation(self.view) == cv2.INTER_NEAREST
        return tuple(cv2.convertMaps(coordinates, None, cv2.CV_16SC2, nninterpolation=is_nearest))  # type: ignore[call-overload]

    def write_view(self, tables: RemapTables, destination: np.ndarray) -> None:
        """Fill `destination` with the whole view, in BGR."""
        if self.is_gathered:
            return gather_pixels(self.pixels, self.encoding, tables[0], destination)
        interpolation = self.geometry.get_interpolation(self.view)
        if self.encoding == "bgr8":
            cv2.remap(self.pixels, tables[0], tables[1], interpolation, dst=destination)
        else:
            destination[:] = convert_to_bgr(
                cv2.remap(self.pixels, tables[0], tables[1], interpolation), self.encoding
            )

    def sample_segments(self, endpoints: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """See `ModelInput.sample_segments`."""
        coordinates = self.geometry.compute_segment_coordinates(self.view, endpoints, fractions)
        if self.encoding in CHANNEL_OFFSETS:
            return interpolate_pixels(self.pixels, self.encoding, coordinates)
        colors = cv2.remap(self.pixels, coordinates, None, cv2.INTER_LINEAR)
        return convert_to_bgr(colors, self.encoding)
