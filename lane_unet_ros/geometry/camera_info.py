"""Cameras from sensor_msgs/CameraInfo and from camera files."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lane_unet_ros.errors import LaneError
from lane_unet_ros.geometry.camera import COEFFICIENT_COUNTS, Camera
from lane_unet_ros.geometry.camera_formats import parse_camera_file, parse_distortion_model
from lane_unet_ros.yaml_file import read_text

# The principal point's distance from the sensor's centre, as fractions of the width and the height. A matrix
# for another resolution exceeds both in one direction; a crop of the sky or of one side exceeds only one.
# A file may have more than a driver's message, since a user chose it and a rough calibration can be far off.
_MAX_MESSAGE_OFFSETS, _MAX_FILE_OFFSETS = (0.08, 0.05), (0.15, 0.05)


def read_camera(path: Path, rectified: bool = False) -> Camera:
    """Read camera_calibration's YAML or ost.txt, OpenCV FileStorage, Kalibr, or `ros2 topic echo` output."""
    text = read_text(path, "camera file")
    try:
        camera = convert_camera_info(parse_camera_file(text, rectified), rectified, _MAX_FILE_OFFSETS)
    except KeyError as error:
        raise LaneError(f"the camera file {path} has no {error}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise LaneError(f"the camera file {path} is not valid: {error}") from None
    if camera is None:
        raise LaneError(f"the camera file {path} has a focal length of 0: the camera is uncalibrated")
    return camera


def write_camera(path: Path, camera: Camera) -> None:
    """Write camera_calibration's YAML."""
    k, d, r, p = (
        {"rows": len(matrix), "cols": matrix.shape[1], "data": matrix.ravel().tolist()}
        for matrix in compute_camera_matrices(camera).values()
    )
    content = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": "camera",
        "camera_matrix": k,
        "distortion_model": camera.model,
        "distortion_coefficients": d,
        "rectification_matrix": r,
        "projection_matrix": p,
    }
    path.write_text(yaml.safe_dump(content, sort_keys=False, default_flow_style=None))


def compute_camera_matrices(camera: Camera) -> dict[str, np.ndarray]:
    """Return CameraInfo's `k`, `d`, `r` and `p`, as 2-D arrays."""
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]], float)
    d = np.array([camera.distortion or (0,) * COEFFICIENT_COUNTS[camera.model]], float)
    return {"k": k, "d": d, "r": np.eye(3), "p": k @ np.eye(3, 4)}


def convert_camera_info(
    info: Any, rectified: bool = False, max_offsets: tuple[float, float] = _MAX_MESSAGE_OFFSETS
) -> Camera | None:
    """Return the camera of the images that come with a ROS 1 or ROS 2 CameraInfo; None if uncalibrated."""
    k, d, p = (info.k, info.d, info.p) if hasattr(info, "k") else (info.K, info.D, info.P)
    fx, fy, cx, cy = map(float, (p[0], p[5], p[2], p[6]) if rectified else (k[0], k[4], k[2], k[5]))
    if not fx:
        return None
    sensor = Camera(info.width, info.height, fx, fy, cx, cy)
    _check_principal_point(sensor, *max_offsets)
    if not rectified:
        model = parse_distortion_model(info.distortion_model)
        sensor = replace(sensor, model=model, distortion=tuple(map(float, d)))
    # The matrices describe the full sensor; the region and the binning describe the images.
    roi, binning_x, binning_y = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    return replace(
        sensor,
        width=(roi.width or info.width) // binning_x,
        height=(roi.height or info.height) // binning_y,
        fx=fx / binning_x,
        fy=fy / binning_y,
        cx=(cx - roi.x_offset + 0.5) / binning_x - 0.5,
        cy=(cy - roi.y_offset + 0.5) / binning_y - 0.5,
    )


def _check_principal_point(sensor: Camera, max_x_offset: float, max_y_offset: float) -> None:
    x_offset, y_offset = sensor.cx / sensor.width - 0.5, sensor.cy / sensor.height - 0.5
    is_scaled = abs(x_offset) > max_x_offset and y_offset * np.sign(x_offset) > max_y_offset
    if is_scaled or not 0 < sensor.cx < sensor.width:
        raise LaneError(
            f"its principal point ({sensor.cx:.0f}, {sensor.cy:.0f}) is far from the centre of "
            f"{sensor.width}x{sensor.height}: the camera matrix is for about "
            f"{2 * sensor.cx:.0f}x{2 * sensor.cy:.0f}; calibrate at this resolution, or give a crop as `roi`"
        )
