"""Lens models. Rays are in the optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lane_unet_ros.errors import LaneError

COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
MAX_IMAGE_SIDE = 8192
MIN_IMAGE_SIDE = 32
# Focal length over image width of a typical forward camera (64 degrees across).
_NOMINAL_FOCAL = 0.8
# Wider lenses, such as a dashcam's, have barrel distortion that is closer to the equidistant model.
_MAX_PINHOLE_HFOV_DEG = 100.0
_MAX_INCIDENCE_DEG = 85.0  # from the optical axis
_RADIUS_TABLE_SIZE = 4000
_UNDISTORT_ITERATIONS = 4
_MIN_DEPTH, _MIN_RADIUS = 1e-6, 1e-9  # in normalized image coordinates; they prevent a division by zero


def check_image_size(width: int, height: int) -> None:
    """Refuse a size outside the stated limits, before any memory is allocated for it."""
    if min(width, height) < MIN_IMAGE_SIDE or max(width, height) > MAX_IMAGE_SIDE:
        raise LaneError(
            f"a {width}x{height} image is outside the limits: "
            f"each side must be {MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE} pixels"
        )


@dataclass(frozen=True)
class Camera:
    """Intrinsics of the images as they arrive. Pixel centres lie on integer coordinates."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_image_size(self.width, self.height)
        if self.model not in COEFFICIENT_COUNTS:
            known = ", ".join(COEFFICIENT_COUNTS)
            raise LaneError(f"distortion model {self.model!r} is not one of {known}")
        if not np.isfinite([self.fx, self.fy, self.cx, self.cy, *self.distortion]).all():
            raise LaneError("the camera's intrinsics hold a value that is not a finite number")
        if min(self.fx, self.fy) <= 1:
            raise LaneError("the camera's focal length is not in pixels: it is uncalibrated")
        max_count = 4 if self.model == "equidistant" else 8
        if any(self.distortion[max_count:]):
            raise LaneError(f"{self.model} takes at max_count {max_count} distortion coefficients")

    @classmethod
    def nominal(cls, width: int, height: int) -> Camera:
        """Return a default for an unknown camera: valid for a view and for tracking, not for metres."""
        focal = _NOMINAL_FOCAL * width
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_hfov(cls, width: int, height: int, hfov_deg: float, rectified: bool = False) -> Camera:
        """Return a centred camera with square pixels whose image spans `hfov_deg` horizontally."""
        half_angle = math.radians(hfov_deg) / 2
        is_pinhole = rectified or hfov_deg <= _MAX_PINHOLE_HFOV_DEG
        focal = width / 2 / (math.tan(half_angle) if is_pinhole else half_angle)
        model = "plumb_bob" if is_pinhole else "equidistant"
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, model)

    def pixels_from_rays(self, rays: np.ndarray) -> np.ndarray:
        """(..., 3) rays to (..., 2) pixels; NaN outside the field of view."""
        z = rays[..., 2:]
        plane = np.ascontiguousarray(rays[..., :2] / np.where(z > _MIN_DEPTH, z, np.nan), float)
        if self.model == "equidistant" or any(self.distortion):
            point = plane.view(complex)  # x + iy
            r2 = (point * point.conj()).real
            gain = np.where(r2 <= self._radius_table[0][-1] ** 2, self._compute_radial_gain(r2), np.nan)
            plane = (point * gain + self._compute_tangential_offset(point, r2)).view(float)
        return plane * self._focal + self._centre

    def rays_from_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) pixels to (..., 3) rays with z = 1."""
        point = distorted = np.ascontiguousarray((pixels - self._centre) / self._focal).view(complex)
        if self.model == "equidistant" or any(self.distortion):
            undistorted_radii, distorted_radii = self._radius_table
            # The radial part is inverted by table; the small tangential part by iteration.
            radial = distorted
            for _ in range(_UNDISTORT_ITERATIONS):
                radius = np.maximum(np.abs(radial), _MIN_RADIUS)
                point = (
                    radial * (undistorted := np.interp(radius, distorted_radii, undistorted_radii)) / radius
                )
                radial = distorted - self._compute_tangential_offset(point, undistorted**2)
        return np.concatenate([point.view(float), np.ones(point.shape)], axis=-1)

    @cached_property
    def _focal(self) -> np.ndarray:
        return np.array([self.fx, self.fy], float)

    @cached_property
    def _centre(self) -> np.ndarray:
        return np.array([self.cx, self.cy], float)

    @cached_property
    def _coefficients(self) -> tuple[float, ...]:
        return (*self.distortion, *[0.0] * 8)[:8]

    def _compute_radial_gain(self, r2: np.ndarray) -> np.ndarray:
        if self.model == "equidistant":
            k1, k2, k3, k4 = self._coefficients[:4]
            radius = np.sqrt(np.maximum(r2, _MIN_RADIUS**2))
            angle = np.arctan(radius)
            a2 = angle * angle
            return angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius
        k1, k2, _, _, k3, k4, k5, k6 = self._coefficients
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        return gain / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) if k4 or k5 or k6 else gain

    def _compute_tangential_offset(self, point: np.ndarray, r2: np.ndarray) -> np.ndarray | float:
        p = complex(self._coefficients[3], self._coefficients[2])
        return 2 * p * r2 + p.conjugate() * point * point if p and self.model != "equidistant" else 0.0

    @cached_property
    def _radius_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Undistorted and distorted radii, over the range in which the distortion is monotonic."""
        undistorted = np.tan(np.linspace(0, np.radians(_MAX_INCIDENCE_DEG), _RADIUS_TABLE_SIZE))
        distorted = undistorted * self._compute_radial_gain(undistorted * undistorted)
        non_monotonic = np.flatnonzero(np.diff(distorted) <= 0)
        end = non_monotonic[0] + 1 if len(non_monotonic) else len(undistorted)
        return undistorted[:end], distorted[:end]
