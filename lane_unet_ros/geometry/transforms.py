"""The camera's extrinsics from TF transforms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lane_unet_ros.geometry.mount import BODY_FROM_OPTICAL, Mount


class TransformTree:
    """The latest transform of each frame from its parent."""

    def __init__(self) -> None:
        self._links: dict[str, tuple[str, Any]] = {}  # by child: the parent, and a geometry_msgs/Transform

    def add_transforms(self, message: Any) -> None:
        """Add those of a tf2_msgs/TFMessage."""
        for stamped in message.transforms:
            q = stamped.transform.rotation
            if 0 < math.hypot(q.x, q.y, q.z, q.w) < math.inf:
                parent = stamped.header.frame_id.lstrip("/")
                self._links[stamped.child_frame_id.lstrip("/")] = parent, stamped.transform

    def has_frame(self, frame: str) -> bool:
        return any(frame.lstrip("/") in (child, parent) for child, (parent, _) in self._links.items())

    def get_ancestors(self, frame: str) -> list[str]:
        """Return `frame`, its parent, and so on up to the root."""
        frames = [frame.lstrip("/")]
        while (link := self._links.get(frames[-1])) and link[0] not in frames:  # a faulty tree can loop
            frames.append(link[0])
        return frames

    def compute_mount(self, vehicle_frame: str, camera_frame: str, ground_z: float) -> Mount | None:
        """Return None while no chain joins the two frames."""
        vehicle_chain, camera_chain = self.get_ancestors(vehicle_frame), self.get_ancestors(camera_frame)
        common = next((frame for frame in camera_chain if frame in vehicle_chain), None)
        if common is None:
            return None
        common_from_vehicle, common_from_camera = (
            self._compose_chain(chain[: chain.index(common)]) for chain in (vehicle_chain, camera_chain)
        )
        vehicle_from_camera = np.linalg.inv(common_from_vehicle) @ common_from_camera
        rotation = vehicle_from_camera[:3, :3]
        # Images should name their optical frame, but some drivers name the camera's body.
        if abs(rotation[0, 2]) > abs(rotation[0, 0]):
            rotation = rotation @ BODY_FROM_OPTICAL.T
        pitch = math.atan2(-rotation[2, 0], math.hypot(rotation[0, 0], rotation[1, 0]))
        yaw, roll = math.atan2(rotation[1, 0], rotation[0, 0]), math.atan2(rotation[2, 1], rotation[2, 2])
        x, y, z = vehicle_from_camera[:3, 3].tolist()
        return Mount(z - ground_z, math.degrees(pitch), math.degrees(yaw), math.degrees(roll), x, y)

    def _compose_chain(self, frames: list[str]) -> np.ndarray:
        """Return the (4, 4) pose of the first of `frames` in the parent of the last."""
        pose = np.eye(4)
        for frame in frames:
            pose = _convert_to_matrix(self._links[frame][1]) @ pose
        return pose


def _convert_to_matrix(transform: Any) -> np.ndarray:
    t, q = transform.translation, transform.rotation
    x, y, z, w = np.array([q.x, q.y, q.z, q.w]) / math.hypot(q.x, q.y, q.z, q.w)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * w * cross + 2 * cross @ cross
    matrix[:3, 3] = t.x, t.y, t.z
    return matrix
