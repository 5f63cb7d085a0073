"""Lines as rays, and their inverse perspective mapping onto the road, each point with its uncertainty."""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from lane_unet_ros.decoding.lines import LineRecords
from lane_unet_ros.decoding.markings import Sections
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.jit import IndexVector, Matrix, Vector, compile_function, compile_kernel
from lane_unet_ros.model_spec import REFERENCE_WIDTH_PX
from lane_unet_ros.records import NO_INDEX, Record, define_record, get_record_type
from lane_unet_ros.tracking.road_model import HEAVE, PITCH, ROLL, VERTICAL_CURVATURE

# Standard deviations of one row, normal to the line, in pixels of a view of the reference width.
# The network's error is common to many rows, so its value is far above any one row's error.
_PAINT_STD_PX = 0.3
_NETWORK_STD_PX = 40.0
# A row with no paint serves to match its line to a track, and is far too weak to move the filter.
_UNPAINTED_CLARITY, MIN_MEASURED_CLARITY = 1e-5, 1e-4
_MODEL_ERROR_PER_M2 = 7e-7  # times depth^3: the lateral error from a surface that is no parabola
_MAX_DEPTH_M = 70.0
_MIN_FORWARD_COMPONENT = 0.05
_MIN_GRAZING_RATIO = 0.6  # of the grazing angle at _MAX_DEPTH_M: flatter rays touch a crest


OBSERVATION = define_record(
    # One row of a line. Arrays of these are (lines, rows), from far to near.
    ray=(float, 3),  # forward, left and up in the vehicle's axes, of about unit length
    ray_inverse_std=float,  # of left over forward; 0 where there is no point
    clarity=float,  # from 0 to 1: how much the row counts when a fit is judged
    # On the road's surface, from `project_to_ground`.
    inverse_std=float,  # of y; 0 where there is no point or too distant a one, and the rest is then unset
    x=float,
    y=float,
    depth=float,  # ahead of the camera
    left=float,  # the ray's left over forward
    down=float,  # its down over forward
    grazing=float,  # its slope against the surface
    # Relative to the reference curve, from `locate_observations`.
    station=int,
    arc_length=float,
    offset=float,
)
Observations = Annotated[np.ndarray, get_record_type(OBSERVATION)[:, ::1]]


def get_reference_focal_px(pinhole: Camera) -> float:
    return pinhole.fx * REFERENCE_WIDTH_PX / pinhole.width


@compile_function
def compute_ray(vehicle_from_pixel: Matrix, column: float, row: float) -> tuple[float, float, float]:
    matrix = vehicle_from_pixel
    return (
        matrix[0, 0] * column + matrix[0, 1] * row + matrix[0, 2],
        matrix[1, 0] * column + matrix[1, 1] * row + matrix[1, 2],
        matrix[2, 0] * column + matrix[2, 1] * row + matrix[2, 2],
    )


@compile_function
def set_ray(
    point: Record, vehicle_from_pixel: Matrix, column: float, row: float, clarity: float, std_rad: float
) -> None:
    """Give `point` the ray through a view pixel, with the standard deviation `std_rad / clarity`."""
    point.ray[0], point.ray[1], point.ray[2] = compute_ray(vehicle_from_pixel, column, row)
    point.clarity, point.ray_inverse_std = clarity, clarity / std_rad


@compile_kernel
def observe_lines(
    records: LineRecords, sections: Sections, vehicle_from_pixel: Matrix, focal_px: float
) -> Observations:
    """Return rays through the paint's centres or, at low contrast, the network's line."""
    points = np.empty(sections.shape, OBSERVATION)
    for line, record in enumerate(records):
        for row, section in enumerate(sections[line]):
            clarity = section.network_weight * _UNPAINTED_CLARITY
            if section.is_painted and record.has_paint:
                clarity = max(
                    section.contrast_score, section.network_weight * _PAINT_STD_PX / _NETWORK_STD_PX
                )
            column, std_rad = (
                section.column + section.paint_shift,
                _PAINT_STD_PX * section.slope_factor / focal_px,
            )
            set_ray(points[line, row], vehicle_from_pixel, column, section.row, clarity, std_rad)
    return points


@compile_function
def project_to_ground(
    points: Observations, state: Vector, camera_height: float, camera_x: float, camera_y: float
) -> None:
    """Intersect the rays with the surface z = vertical_curvature * depth^2 / 2, by the pose in `state`."""
    cos, sin, roll = math.cos(state[PITCH]), math.sin(state[PITCH]), state[ROLL]
    height = camera_height * (1 + state[HEAVE])
    min_slope = camera_height / _MAX_DEPTH_M
    for line in range(points.shape[0]):
        for row in range(points.shape[1]):
            point = points[line, row]
            point.inverse_std = 0.0
            if not point.ray_inverse_std > 0:
                continue
            # The pitch, and then the small roll.
            forward = max(cos * point.ray[0] + sin * point.ray[2], _MIN_FORWARD_COMPONENT)
            down = sin * point.ray[0] - cos * point.ray[2]
            point.left, point.down = (
                (point.ray[1] + roll * down) / forward,
                (down - roll * point.ray[1]) / forward,
            )
            point.grazing = math.sqrt(max(point.down**2 + 2 * state[VERTICAL_CURVATURE] * height, 0.0))
            if point.down + point.grazing > 2 * min_slope and point.grazing > _MIN_GRAZING_RATIO * min_slope:
                point.depth = depth = 2 * height / (point.down + point.grazing)
                point.x, point.y = depth + camera_x, point.left * depth + camera_y
                model_error_ratio = point.ray_inverse_std * _MODEL_ERROR_PER_M2 * depth**2
                point.inverse_std = point.ray_inverse_std / (depth * math.sqrt(model_error_ratio**2 + 1))


@compile_kernel
def set_road_shifts(
    sections: Sections, residuals: Matrix, lines: IndexVector, points: Observations, fx: float
) -> None:
    """Set the `road_shift` of each section whose point the filter has fitted."""
    for detection in range(len(sections)):
        for row, section in enumerate(sections[detection]):
            point, residual = points[detection, row], residuals[detection, row]
            if lines[detection] != NO_INDEX and point.inverse_std > 0 and math.isfinite(residual):
                section.road_shift = section.paint_shift + fx * residual / point.ray_inverse_std
