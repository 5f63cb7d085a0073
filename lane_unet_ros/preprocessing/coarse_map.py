"""A smooth map from pixels to pixels, which is computed on a coarse grid and interpolated."""

from __future__ import annotations

import cv2
import numpy as np

from lane_unet_ros.jit import Float32Tensor3, compile_function, compile_kernel

OUTSIDE = -100  # a coordinate that lies in no image
_STEP_PX = 4


def create_coarse_grid(width: int, height: int) -> np.ndarray:
    """Return cell centres, with a margin of one cell so that no edge needs extrapolating."""
    axes = ((np.arange(-1, size // _STEP_PX + 2) + 0.5) * _STEP_PX - 0.5 for size in (width, height))
    return np.stack(np.meshgrid(*axes), axis=-1)


def upsample_map(coarse_map: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the (height, width, 2) float32 map of every pixel, with OUTSIDE for NaN."""
    coordinates = cv2.resize(coarse_map.astype(np.float32), None, fx=_STEP_PX, fy=_STEP_PX)
    return cv2.patchNaNs(coordinates, OUTSIDE)[_STEP_PX : _STEP_PX + height, _STEP_PX : _STEP_PX + width]


@compile_kernel
def map_pixels(coarse_map: Float32Tensor3, pixels: Float32Tensor3) -> Float32Tensor3:
    """Return the map at (N, M, 2) `pixels`; NaN outside its grid."""
    mapped = np.empty(pixels.shape, np.float32)
    for curve in range(pixels.shape[0]):
        for point in range(pixels.shape[1]):
            column, across = _locate_cell(pixels[curve, point, 0], coarse_map.shape[1])
            row, down = _locate_cell(pixels[curve, point, 1], coarse_map.shape[0])
            for axis in range(2):
                above, below = coarse_map[row, column, axis], coarse_map[row + 1, column, axis]
                above += across * (coarse_map[row, column + 1, axis] - above)
                below += across * (coarse_map[row + 1, column + 1, axis] - below)
                mapped[curve, point, axis] = above + down * (below - above)
    return mapped


@compile_function
def _locate_cell(coordinate: float, cell_count: int) -> tuple[int, float]:
    """Return the cell centre before `coordinate`, and the fraction of a cell past it or NaN."""
    position = (coordinate + 0.5) / _STEP_PX + 0.5
    if not -0.5 < position < cell_count - 0.5:
        return 0, np.nan
    index = min(int(position), cell_count - 2)
    return index, position - index
