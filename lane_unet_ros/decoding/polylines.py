"""Lines in source pixels: the network's line, refined by the paint where there is some."""

from __future__ import annotations

import numpy as np

from lane_unet_ros.decoding.lines import LineRecords, Lines
from lane_unet_ros.decoding.markings import ROW_STEPS, MarkingMeasurements, Sections
from lane_unet_ros.decoding.smoothing import compute_spline_basis, fit_spline
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.jit import (
    Float32Tensor3,
    IndexVector,
    Tensor3,
    compile_function,
    compile_kernel,
)
from lane_unet_ros.model_spec import REFERENCE_WIDTH_PX
from lane_unet_ros.preprocessing.coarse_map import map_pixels
from lane_unet_ros.preprocessing.view import View

_POINT_STEPS = np.linspace(1, 0, 28) ** 1.6  # denser far away, where the line bends most
# A row's column is a weighted mean of the network's line, the paint and the fitted road. The weights of
# the last two halve at their scale's distance from the network's line.
_NETWORK_WEIGHT, _MIN_ROW_WEIGHT = 0.06, 0.02
_PAINT_SCALE_PX = 3.0  # paint of full contrast has a weight of 1
_ROAD_WEIGHT, _ROAD_SCALE_PX = 1.0, 8.0  # the fitted road bridges gaps, and is steady over time
# Near the vehicle a line is almost straight in the image, so one dash determines it to the bottom.
_BASIS, _PENALTIES = compute_spline_basis(ROW_STEPS, 0.003 * (ROW_STEPS + 0.03) ** 3, 12)
_MAX_CLIPPED_FRACTION = 0.95  # of a polyline's nearest segment
_BORDER_TOLERANCE = 0.002  # of the image's width: a point this far outside is moved onto the border


def fit_polylines(lines: Lines, markings: MarkingMeasurements, view: View) -> tuple[np.ndarray, np.ndarray]:
    """Return the lines in source pixels, near to far, as `clip_polylines` does."""
    image_size = view.camera.width, view.camera.height
    return _fit_sections(
        lines.records, markings.sections, view.pinhole.width, view.image_from_view, image_size
    )


@compile_kernel
def _fit_sections(
    records: LineRecords,
    sections: Sections,
    view_width: int,
    image_from_view: Float32Tensor3,
    image_size: tuple[int, int],
) -> tuple[Tensor3, IndexVector]:
    pixels = np.empty((len(records), len(_POINT_STEPS), 2), np.float32)
    spline, weights = np.empty(len(ROW_STEPS)), np.empty(len(ROW_STEPS))
    for line in range(len(records)):
        for row, section in enumerate(sections[line]):
            scale = section.slope_factor * (view_width / REFERENCE_WIDTH_PX)
            paint_shift, road_shift = section.paint_shift, section.road_shift
            paint_weight = section.contrast_score**2 / (1.0 + (paint_shift / (scale * _PAINT_SCALE_PX)) ** 2)
            road_weight = _ROAD_WEIGHT / (1.0 + (road_shift / (scale * _ROAD_SCALE_PX)) ** 2)
            network_weight = _NETWORK_WEIGHT * (section.network_weight + _MIN_ROW_WEIGHT)
            weights[row] = paint_weight + road_weight + network_weight
            spline[row] = (
                section.column + (paint_shift * paint_weight + road_shift * road_weight) / weights[row]
            )
        fit_spline(_BASIS, _PENALTIES, spline, weights)
        _sample_spline(sections[line], spline, records[line].far_row, records[line].near_row, pixels[line])
        _clip_near_end(pixels[line], view_width)
    return clip_polylines(map_pixels(image_from_view, pixels), image_size)


@compile_function
def _sample_spline(
    sections: np.ndarray, columns: np.ndarray, far: float, near: float, points: np.ndarray
) -> None:
    """Fill `points` from the row `near` to `far`. Below the last of `sections`, extrapolate linearly."""
    index = len(sections) - 2
    for point in range(len(points)):
        row = far + (near - far) * _POINT_STEPS[point]
        while index > 0 and sections[index].row > row:
            index -= 1
        fraction = (row - sections[index].row) / (sections[index + 1].row - sections[index].row)
        points[point, 0] = columns[index] + fraction * (columns[index + 1] - columns[index])
        points[point, 1] = row


@compile_function
def _clip_near_end(points: np.ndarray, width: int) -> None:
    """In place, move the nearest point back to where the line leaves the view's side."""
    column = points[0, 0]
    excess = abs(column - min(max(column, -0.5), width - 0.5))
    fraction = min(excess / max(abs(column - points[1, 0]), 1e-6), _MAX_CLIPPED_FRACTION)
    for axis in range(2):
        points[0, axis] += fraction * (points[1, axis] - points[0, axis])


@compile_kernel
def clip_polylines(pixels: Float32Tensor3, image_size: tuple[int, int]) -> tuple[Tensor3, IndexVector]:
    """Return each polyline with its points inside the image first, and their count. NaN is outside."""
    points, point_counts = np.empty(pixels.shape), np.zeros(len(pixels), np.int64)
    right, bottom = image_size[0] - 1.0, image_size[1] - 1.0
    tolerance = _BORDER_TOLERANCE * right + 0.5
    for line in range(len(pixels)):
        for point in range(pixels.shape[1]):
            x, y = pixels[line, point, 0], pixels[line, point, 1]
            if -tolerance < x < right + tolerance and -tolerance < y < bottom + tolerance:
                points[line, point_counts[line], 0] = min(max(x, 0.0), right)
                points[line, point_counts[line], 1] = min(max(y, 0.0), bottom)
                point_counts[line] += 1
    return points, point_counts


def clip_polyline(pixels: np.ndarray, camera: Camera) -> np.ndarray:
    """Return those of (M, 2) source `pixels` that lie in the image."""
    points, point_counts = clip_polylines(
        pixels[None].astype(np.float32, order="C"), (camera.width, camera.height)
    )
    return points[0, : point_counts[0]]
