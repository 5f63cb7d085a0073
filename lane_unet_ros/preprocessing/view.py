"""The network's virtual camera: a pinhole that one remap reaches from any lens and mount."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.mount import BODY_FROM_OPTICAL, Mount
from lane_unet_ros.model_spec import InputLayout
from lane_unet_ros.preprocessing.coarse_map import OUTSIDE, create_coarse_grid, upsample_map

_MAX_COORDINATE = 20000  # also outside any view, and within int16
_MAX_ROW_FRACTION = 1.6  # of the view's height: how far down a line may be extrapolated
_MIN_RAY_DEPTH = 0.05  # keeps the extent of a lens of 180 degrees or more finite
# Rows added to the source's band: for interpolation, demosaicing, and rounding to even rows.
_BAND_MARGIN_ABOVE, _BAND_MARGIN_BELOW, _MIN_BAND_ROWS = 2, 5, 4

# Extents are tangents of the angle from the view's axis.
_MAX_UNCALIBRATED_HALF_WIDTH = 1.1
_MAX_UNCALIBRATED_HALF_HEIGHT = 0.75 * _MAX_UNCALIBRATED_HALF_WIDTH  # that of a 4:3 image
_MAX_CROP_ASPECT_RATIO = 0.62  # height over width
_CALIBRATED_HALF_WIDTH_LIMITS = (0.1, 0.7)
_MIN_ROAD_DISTANCE_M = 3.5  # a calibrated view spends no rows on road nearer than this,
_BOTTOM_EXTENT_LIMITS = (0.3, 0.55)  # within these limits for a very low or very high camera
_MIN_BOTTOM_EXTENT = 0.05  # for a camera that is pitched up and shows almost no road
_HORIZON_FRACTION = 1 / 6  # of a calibrated view's height: room for hills and for pitching

# A robot's calibrated view looks down, which gives rows to the lines of a bend that a level view flattens.
_ROBOT_PITCH_DEG, _ROBOT_DEPRESSION_LIMITS_DEG = 30.0, (-3.0, 60.0)
_MIN_ROBOT_SPAN = 0.2  # for a camera that shows almost no floor
_MAX_ROBOT_HALF_WIDTH = 1.6

# A zoomed view spans 5 or 6 eighths of the rows, so that few are ever built.
_ZOOM_STEP_COUNT, _MIN_ZOOM_SPAN, _MAX_ZOOM_SPAN = 8, 5, 6
_ZOOM_MARGIN = 0.2  # of the road's rows, kept above it; half of that is kept below


def compute_crop_window(
    width: float, height: float, crop_top: float, profile: str = "road"
) -> tuple[float, float]:
    """Return the top and height of the rows that are searched for a road while the mount is unknown."""
    rows = min(height * (1 - crop_top), width * _MAX_CROP_ASPECT_RATIO if profile == "road" else math.inf)
    return min(height - rows, height * (1 + crop_top) / 2 - rows / 2), rows


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    pinhole: Camera
    optical_from_view: np.ndarray  # a rotation
    profile: str = "road"  # of the model that reads it
    _zoomed_views: dict[tuple[int, int], View] = field(default_factory=dict)

    @classmethod
    def create_uncalibrated(cls, camera: Camera, layout: InputLayout, roll_deg: float = 0.0) -> View:
        """Return the lower part of the image, undistorted and upright."""
        optical_from_view = Mount(1, roll_deg=roll_deg).vehicle_from_optical.T @ BODY_FROM_OPTICAL
        left, right, top, bottom = _compute_extent(camera, optical_from_view)
        limit = _MAX_UNCALIBRATED_HALF_WIDTH if layout.profile == "road" else _MAX_ROBOT_HALF_WIDTH
        left, right = max(left, -limit), min(right, limit)
        top, bottom = max(top, -_MAX_UNCALIBRATED_HALF_HEIGHT), min(bottom, _MAX_UNCALIBRATED_HALF_HEIGHT)
        crop_offset, span = compute_crop_window(right - left, bottom - top, layout.crop_top, layout.profile)
        top += crop_offset
        return cls(
            camera, _create_pinhole(layout, left, right, top, top + span), optical_from_view, layout.profile
        )

    @classmethod
    def create_calibrated(cls, camera: Camera, layout: InputLayout, mount: Mount) -> View:
        """Return a view straight ahead along the vehicle, with the horizon near the top."""
        if layout.profile == "robot":
            return cls._create_pitched(camera, layout, mount)
        optical_from_view = mount.vehicle_from_optical.T @ BODY_FROM_OPTICAL
        left, right, _, bottom = _compute_extent(camera, optical_from_view)
        fx = layout.width / 2 / float(np.clip((right - left) / 2, *_CALIBRATED_HALF_WIDTH_LIMITS))
        max_bottom_extent = float(np.clip(mount.height / _MIN_ROAD_DISTANCE_M, *_BOTTOM_EXTENT_LIMITS))
        bottom_extent = min(max(bottom, _MIN_BOTTOM_EXTENT), max_bottom_extent)
        min_fy, max_fy = (fx / limit for limit in layout.focal_ratio_limits[::-1])
        fy = float(np.clip(layout.height * (1 - _HORIZON_FRACTION) / bottom_extent, min_fy, max_fy))
        centre = (layout.width - 1) / 2, layout.height * _HORIZON_FRACTION
        return cls(camera, Camera(layout.width, layout.height, fx, fy, *centre), optical_from_view)

    @classmethod
    def _create_pitched(cls, camera: Camera, layout: InputLayout, mount: Mount) -> View:
        """Return a view of the floor, from the horizon to the nearest that the image shows."""
        optical_from_view = mount.vehicle_from_optical.T @ Mount(1, _ROBOT_PITCH_DEG).vehicle_from_optical
        left, right, top, bottom = _compute_extent(camera, optical_from_view)
        half_width = min((right - left) / 2, _MAX_ROBOT_HALF_WIDTH)
        limits = np.tan(np.radians(np.subtract(_ROBOT_DEPRESSION_LIMITS_DEG, _ROBOT_PITCH_DEG)))
        top, bottom = np.clip((top, bottom), *limits).tolist()
        pinhole = _create_pinhole(layout, -half_width, half_width, top, max(bottom, top + _MIN_ROBOT_SPAN))
        return cls(camera, pinhole, optical_from_view, layout.profile)

    @property
    def is_track(self) -> bool:
        """Whether the model that reads it is for a robot's track."""
        return self.profile == "robot"

    def get_zoomed_view(self, far: float, near: float) -> View | None:
        """Return a view of this one's rows from `far` to `near`, or None if they nearly fill this one."""
        step = self.pinhole.height / _ZOOM_STEP_COUNT
        far, near, margin = (far + 0.5) / step, (near + 0.5) / step, (near - far) / step * _ZOOM_MARGIN
        top, end = (
            max(min(round(far - margin), int(far)), 0),
            min(math.ceil(near + margin / 2), _ZOOM_STEP_COUNT),
        )
        while end - top < _MIN_ZOOM_SPAN:
            top, end = (top, end + 1) if end < _ZOOM_STEP_COUNT else (top - 1, end)
        if end - top > _MAX_ZOOM_SPAN:
            return None
        if (top, end) not in self._zoomed_views:
            zoom, pinhole = _ZOOM_STEP_COUNT / (end - top), self.pinhole
            cy = (pinhole.cy + 0.5 - top * step) * zoom - 0.5
            self._zoomed_views[top, end] = View(
                self.camera,
                replace(pinhole, fy=pinhole.fy * zoom, cy=cy),
                self.optical_from_view,
                self.profile,
            )
        return self._zoomed_views[top, end]

    def vehicle_from_pixel(self, mount: Mount) -> np.ndarray:
        """Return the 3x3 matrix that takes a view pixel (u, v, 1) to a ray in the vehicle's axes."""
        return mount.vehicle_from_optical.dot(self._optical_from_pixel.T)

    def unwarp(self, labels: np.ndarray) -> np.ndarray:
        """Return a label image of the view's size, aligned with the source."""
        image = np.zeros((self.camera.height, self.camera.width), labels.dtype)
        cv2.remap(
            labels, self._view_coordinate_map, None, cv2.INTER_NEAREST, dst=image[slice(*self.source_rows)]
        )
        return image

    def sample_along_rays(self, values: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Return the view's (H, W) `values` nearest to (..., 3) optical rays; NaN where the view has none."""
        pinhole, (x, y, z) = self.pinhole, self.optical_from_view.T @ rays.reshape(-1, 3).T
        with np.errstate(divide="ignore", invalid="ignore"):
            columns, rows = np.rint(x / z * pinhole.fx + pinhole.cx), np.rint(y / z * pinhole.fy + pinhole.cy)
        is_inside = (
            (z > 0) & (columns >= 0) & (columns < pinhole.width) & (rows >= 0) & (rows < pinhole.height)
        )
        indices = np.where(is_inside, rows * pinhole.width + columns, 0).astype(np.intp)
        is_seen = is_inside & self._is_in_source.take(indices)
        return np.where(is_seen, values.take(indices), np.nan).reshape(rays.shape[:-1])

    @cached_property
    def _is_in_source(self) -> np.ndarray:
        coordinates, size = self.source_coordinates + 0.5, (self.camera.width, self.camera.height)
        return np.asarray(((coordinates > 0) & (coordinates < size)).all(axis=-1))

    @cached_property
    def image_from_view(self) -> np.ndarray:
        """The coarse map from view pixels, also below the view, to source pixels; NaN past the lens."""
        pixels = create_coarse_grid(self.pinhole.width, int(_MAX_ROW_FRACTION * self.pinhole.height))
        rays = pixels @ self._optical_from_pixel[:2] + self._optical_from_pixel[2]
        return np.ascontiguousarray(self.camera.pixels_from_rays(rays), np.float32)

    @property
    def source_coordinates(self) -> np.ndarray:
        """(H, W, 2): where each view pixel lies in the source."""
        return upsample_map(self.image_from_view, self.pinhole.width, self.pinhole.height)

    @cached_property
    def source_rows(self) -> tuple[int, int]:
        """The band of source rows that the view reads, on even rows as colour patterns need."""
        rows = np.clip(self.source_coordinates[..., 1], 0, self.camera.height)
        first = max(min(int(rows.min()), self.camera.height - _MIN_BAND_ROWS) - _BAND_MARGIN_ABOVE, 0) & ~1
        return first, min((int(rows.max()) + _BAND_MARGIN_BELOW) & ~1, self.camera.height)

    @cached_property
    def source_step(self) -> float:
        """Source pixels to a view pixel, the minimum over both axes."""
        return min(self.camera.fx / self.pinhole.fx, self.camera.fy / self.pinhole.fy)

    @cached_property
    def bottom_row(self) -> float:
        """Where the source ends, in view rows: a line may be extrapolated that far below the view."""
        row = _compute_extent(self.camera, self.optical_from_view)[3] * self.pinhole.fy + self.pinhole.cy
        return min(row, _MAX_ROW_FRACTION * self.pinhole.height)

    @cached_property
    def _optical_from_pixel(self) -> np.ndarray:
        """Transposed, for row vectors."""
        k = self.pinhole
        return (
            self.optical_from_view @ np.linalg.inv(np.array([[k.fx, 0, k.cx], [0, k.fy, k.cy], [0, 0, 1]]))
        ).T

    @cached_property
    def _view_coordinate_map(self) -> np.ndarray:
        """The view pixel of each source pixel in `source_rows`."""
        (first, end), width = self.source_rows, self.camera.width
        rays = self.camera.rays_from_pixels(create_coarse_grid(width, end - first) + (0, first))
        coordinates = upsample_map(
            self.pinhole.pixels_from_rays(rays @ self.optical_from_view), width, end - first
        )
        return (
            np.rint(coordinates, out=coordinates)
            .clip(OUTSIDE, _MAX_COORDINATE, out=coordinates)
            .astype(np.int16)
        )


def _create_pinhole(layout: InputLayout, left: float, right: float, top: float, bottom: float) -> Camera:
    """Return the camera whose image spans these extents."""
    fx, fy = layout.width / (right - left), layout.height / (bottom - top)
    return Camera(layout.width, layout.height, fx, fy, -left * fx - 0.5, -top * fy - 0.5)


def _compute_extent(camera: Camera, optical_from_view: np.ndarray) -> tuple[float, float, float, float]:
    """Return the image's left, right, top and bottom on the view's plane z = 1, at its edges' midpoints."""
    right, bottom = camera.width - 0.5, camera.height - 0.5
    midpoints = np.array([(-0.5, bottom / 2), (right, bottom / 2), (right / 2, -0.5), (right / 2, bottom)])
    rays = camera.rays_from_pixels(midpoints) @ optical_from_view
    x, y = (rays[:, :2] / np.maximum(rays[:, 2:], _MIN_RAY_DEPTH)).T
    return float(x.min()), float(x.max()), float(y.min()), float(y.max())
