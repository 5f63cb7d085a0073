"""The simulated sensors' ROS messages, as plain fields."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.messages.markers import Fields

_VEHICLE_FRAME, _CAMERA_FRAME, _ODOMETRY_FRAME = "base_footprint", "camera_optical", "odom"


def build_header(time: float) -> Fields:
    """Return the header of an image taken at `time`, in seconds."""
    seconds, nanoseconds = divmod(round(time * 1e9), 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": _CAMERA_FRAME}


def build_camera_info(header: Fields, camera: Camera) -> Fields:
    matrix = np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0]], float)
    return {
        "header": header,
        "width": camera.width,
        "height": camera.height,
        "distortion_model": camera.model,
        "d": np.array(camera.distortion, float),
        "k": matrix[:, :3].ravel(),
        "p": matrix.ravel(),
        "binning_x": 0,
        "binning_y": 0,
        "roi": dict.fromkeys(("x_offset", "y_offset", "width", "height"), 0),
    }


def build_odometry(header: Fields, motion: Motion) -> Fields:
    """Return an Odometry message with a twist and no pose."""
    return {
        "header": header | {"frame_id": _ODOMETRY_FRAME},
        "child_frame_id": _VEHICLE_FRAME,
        "twist": {"twist": {"linear": {"x": motion.speed}, "angular": {"z": motion.yaw_rate}}},
    }


def build_mount_transform(mount: Mount) -> Fields:
    rotation_vector = cv2.Rodrigues(mount.vehicle_from_optical)[0].ravel()
    angle = np.linalg.norm(rotation_vector)
    quaternion = np.append(rotation_vector / angle * np.sin(angle / 2), np.cos(angle / 2))
    return {
        "header": {"frame_id": _VEHICLE_FRAME},
        "child_frame_id": _CAMERA_FRAME,
        "transform": {
            "translation": {"x": mount.x, "y": mount.y, "z": mount.height},
            "rotation": dict(zip("xyzw", quaternion.tolist(), strict=True)),
        },
    }


def convert_to_message(fields: Fields) -> Any:
    """Return `fields` as nested attributes, which is all that `MessageAdapter` needs of a message."""
    return SimpleNamespace(
        **{
            name: convert_to_message(value) if isinstance(value, dict) else value
            for name, value in fields.items()
        }
    )
