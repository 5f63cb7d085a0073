"""Road edges: as the filter's observations, and as published."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from lane_unet_ros.decoding.edges import Edges, decode_edges
from lane_unet_ros.decoding.markings import ROW_STEPS
from lane_unet_ros.decoding.polylines import clip_polyline
from lane_unet_ros.geometry.linear import invert_in_place, multiply_row
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.jit import Matrix, Tensor3, Vector, compile_function, compile_kernel
from lane_unet_ros.preprocessing.coarse_map import map_pixels
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.result import Curve, Edge
from lane_unet_ros.tracking.curves import COEFFICIENT_COUNT, scale_cubic
from lane_unet_ros.tracking.observations import (
    OBSERVATION,
    Observations,
    get_reference_focal_px,
    project_to_ground,
    set_ray,
)

EDGE_POSITIONS = (1, -1)
_EDGE_STD_PX = 5.0  # of one row; about twice its error, which neighbouring rows share
_MIN_WEIGHT = 0.75  # between two rows, so that a point lies near a visible one
_MIN_POINT_COUNT = 4
_FIT_LENGTH_M = 30.0  # x is divided by this, to condition the fit
_COEFFICIENT_STDS_M = (30.0, 30.0, 10.0, 3.0)  # of each term at that x
_MAX_SLOPE, _SLOPE_MARGIN_M = 1.5, 1.0  # a cubic in x ends where the edge turns further


def compute_edge_rays(edges: Edges, vehicle_from_pixel: np.ndarray, view: View) -> np.ndarray:
    """Return the left and the right edge on as many rows as a line has."""
    return _compute_rays(
        *edges, np.ascontiguousarray(vehicle_from_pixel), get_reference_focal_px(view.pinhole)
    )


def estimate_edges(
    outputs: Mapping[str, np.ndarray],
    view: View,
    mount: Mount | None,
    state: np.ndarray,
    yaw_variance: float,
    scale: float,
) -> tuple[Edge, ...]:
    """Return this frame's edges; with no `mount`, they have no curves."""
    if (edges := decode_edges(outputs, view)) is None:
        return ()
    if mount:
        observations = compute_edge_rays(edges, view.vehicle_from_pixel(mount), view)
        coefficients, covariances, ranges = _fit_curves(
            observations, state, mount.height, mount.x, mount.y, yaw_variance, scale
        )
    result = []
    for side, position in enumerate(EDGE_POSITIONS):
        is_visible = edges.weights[side] > 0
        if np.count_nonzero(is_visible) < _MIN_POINT_COUNT:
            continue
        pixels = np.stack([edges.columns[side], edges.rows], axis=-1)[is_visible][::-1].astype(np.float32)
        points = clip_polyline(map_pixels(view.image_from_view, pixels[None])[0], view.camera)
        curve = None
        if mount and ranges[side, 0] < ranges[side, 1]:
            curve = Curve(coefficients[side], (ranges.item(side, 0), ranges.item(side, 1)), covariances[side])
        if len(points) >= 2:
            result.append(Edge(position, points, curve))
    return tuple(result)


@compile_kernel
def _compute_rays(
    rows: Vector, columns: Matrix, weights: Matrix, vehicle_from_pixel: Matrix, focal_px: float
) -> np.ndarray:
    """The first arguments are the fields of `Edges`."""
    first, last = len(rows) - 1, 0
    for index in range(len(rows)):
        if weights[0, index] or weights[1, index]:
            first, last = min(first, index), index
    points, row_step = np.empty((len(columns), len(ROW_STEPS)), OBSERVATION), rows[1] - rows[0]
    for side in range(len(columns)):
        for sample in range(len(ROW_STEPS)):
            position = first + (last - first) * ROW_STEPS[sample]
            index = min(int(position), len(rows) - 2)
            fraction, step = position - index, columns[side, index + 1] - columns[side, index]
            weight = weights[side, index] + fraction * (weights[side, index + 1] - weights[side, index])
            set_ray(
                points[side, sample],
                vehicle_from_pixel,
                columns[side, index] + fraction * step,
                rows[0] + position * row_step,
                1.0 if weight >= _MIN_WEIGHT else 0.0,
                math.hypot(step / row_step, 1.0) * _EDGE_STD_PX / focal_px,
            )
    return points


@compile_kernel
def _fit_curves(
    points: Observations,
    state: Vector,
    camera_height: float,
    camera_x: float,
    camera_y: float,
    yaw_variance: float,
    scale: float,
) -> tuple[Matrix, Tensor3, Matrix]:
    """Return each edge's coefficients, their covariance, and its range of x, which is empty with no curve.

    Each cubic is fitted alone, since a kerb or a verge need not follow the lanes.
    """
    project_to_ground(points, state, camera_height, camera_x, camera_y)
    coefficients, ranges = np.zeros((len(points), COEFFICIENT_COUNT)), np.zeros((len(points), 2))
    covariances = np.zeros((len(points), COEFFICIENT_COUNT, COEFFICIENT_COUNT))
    for side in range(len(points)):
        covariance = covariances[side]
        near, far = _fit_cubic(points[side], coefficients[side], covariance)
        ranges[side, 0], ranges[side, 1] = near * scale, far * scale
        # A wrong yaw turns the edge about the camera.
        covariance[0, 0] += yaw_variance * camera_x**2
        covariance[0, 1] -= yaw_variance * camera_x
        covariance[1, 0] -= yaw_variance * camera_x
        covariance[1, 1] += yaw_variance
        scale_cubic(coefficients[side], covariance, scale)
    return coefficients, covariances, ranges


@compile_function
def _fit_cubic(points: np.ndarray, coefficients: Vector, covariance: Matrix) -> tuple[float, float]:
    """Fill the zeroed `coefficients` and `covariance` by weighted least squares. Return the range of x."""
    moments, terms, squares = np.zeros(COEFFICIENT_COUNT), np.empty(COEFFICIENT_COUNT), 0.0
    near, far, first, visible_count, fitted_count = np.inf, -np.inf, 0, 0, 0
    for index in range(len(points) - 1, -1, -1):
        point = points[index]
        if not point.inverse_std > 0:
            continue
        first, visible_count = first if visible_count else index, visible_count + 1
        if abs(point.y - points[first].y) > _MAX_SLOPE * (point.x - points[first].x) + _SLOPE_MARGIN_M:
            continue
        near, far, fitted_count = min(near, point.x), max(far, point.x), fitted_count + 1
        for power in range(COEFFICIENT_COUNT):
            terms[power] = point.inverse_std * (point.x / _FIT_LENGTH_M) ** power
        squares += (point.y * point.inverse_std) ** 2
        for power in range(COEFFICIENT_COUNT):
            moments[power] += terms[power] * point.y * point.inverse_std
            for other in range(COEFFICIENT_COUNT):
                covariance[power, other] += terms[power] * terms[other]
    if visible_count < _MIN_POINT_COUNT:
        return 0.0, 0.0

    for power in range(COEFFICIENT_COUNT):
        covariance[power, power] += _COEFFICIENT_STDS_M[power] ** -2
    invert_in_place(covariance, COEFFICIENT_COUNT)
    for power in range(COEFFICIENT_COUNT):
        value = multiply_row(covariance, power, moments, COEFFICIENT_COUNT)
        coefficients[power] = value / _FIT_LENGTH_M**power
        squares -= value * moments[power] + (value / _COEFFICIENT_STDS_M[power]) ** 2  # leaves the residuals'
    for power in range(COEFFICIENT_COUNT):
        for other in range(COEFFICIENT_COUNT):
            covariance[power, other] *= max(squares / fitted_count, 1.0) / _FIT_LENGTH_M ** (power + other)
    return near, far
