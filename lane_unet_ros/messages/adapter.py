"""A detector fed by ROS messages. The node and the bag reader share it, so their results agree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.errors import LaneError
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.camera_info import convert_camera_info
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.messages.frame_clock import FrameClock
from lane_unet_ros.messages.frozen_frames import FrozenFrameDetector
from lane_unet_ros.messages.mount_source import MountSource
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.result import Result, Road
from lane_unet_ros.settings import make_settings

# The types that `set_odometry` accepts, most preferred first.
ODOMETRY_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/TwistStamped",
    "geometry_msgs/msg/TwistWithCovarianceStamped",
)
FROZEN_WARNING = "the camera is frozen: it repeats old pictures for longer than frozen_timeout"
_MAX_ODOMETRY_AGE_S = 0.25  # older odometry says nothing of this frame


def get_stamp_seconds(header: Any) -> float:
    return float(header.stamp.sec + header.stamp.nanosec * 1e-9)


class MessageAdapter:
    """The detector's own camera and `camera.file` take precedence over CameraInfo, and `mount.*` over TF.

    `given_names` are the settings that the user gave: `mount.roll_deg` overrides TF at its default too.
    """

    def __init__(self, detector: LaneDetector, given_names: Iterable[str] = ()) -> None:
        self.detector = detector
        self.motion: Motion | None = None  # as used for the last frame
        self.is_frozen = False  # whether the last frame was an old picture
        self.lane_index = 0  # of the last tracked frame
        self._has_own_camera = detector.camera is not None and not detector.settings["camera.file"]
        self._settings, self._given_names = dict(detector.settings), set(given_names)
        self._mount_source, self._clock, self._frozen_frames = (
            MountSource(),
            FrameClock(),
            FrozenFrameDetector(),
        )
        self._frame_id = ""
        self._camera_info: Any = None
        self._checked_size: tuple[int, int] | None = None  # of the image that `_camera_info` was checked for
        self._camera_warning = ""
        self._odometry: tuple[float, Motion] | None = None

    @property
    def input_warning(self) -> str:
        """What is wrong with the images, their stamps, CameraInfo or TF; empty if nothing is."""
        frozen_warning = FROZEN_WARNING if self.is_frozen else ""
        warnings = frozen_warning, self._clock.warning, self._camera_warning, self._mount_source.warning
        return "; ".join(filter(None, warnings))

    @property
    def needs_dynamic_transforms(self) -> bool:
        """Whether the mount is in neither the settings nor `/tf_static`, as of the last frame."""
        return self._mount_source.needs_dynamic_transforms

    def set_camera_info(self, message: Any) -> None:
        self._camera_info, self._checked_size = message, None

    def add_static_transforms(self, message: Any) -> None:
        self._mount_source.add_transforms(message, is_static=True)

    def add_dynamic_transforms(self, message: Any) -> None:
        self._mount_source.add_transforms(message, is_static=False)

    def set_odometry(self, message: Any) -> None:
        """Take the speed and the yaw rate from a message of one of `ODOMETRY_TYPES`."""
        twist = getattr(message.twist, "twist", message.twist)
        self._odometry = get_stamp_seconds(message.header), Motion(twist.linear.x, twist.angular.z)

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Change settings; None restores a default. If a change is refused, none is made."""
        settings = make_settings({**self._settings, **changes})
        given_names = {name for name in (*self._given_names, *changes) if changes.get(name, "") is not None}
        merged = self._mount_source.merge_mount(settings, given_names, self._frame_id)
        self._mount_source.is_outdated = True  # in case the detector refuses `merged`
        self.detector.configure(merged)
        self._settings, self._given_names, self._checked_size = settings, given_names, None

    def detect(
        self, frame: Frame, stamp: float | None, frame_id: str = "", receive_time: float | None = None
    ) -> Result:
        """Return the lanes of `frame`. `receive_time`, in seconds on any clock, exposes faulty stamps."""
        self._update_camera(frame)
        if frame_id != self._frame_id or self._mount_source.is_outdated:
            self._frame_id = frame_id
            merged = self._mount_source.merge_mount(self._settings, self._given_names, frame_id)
            if merged != self.detector.settings:
                self.detector.configure(merged)
        self.motion, self.is_frozen = None, False
        if stamp is None:
            return self.detector.detect(frame)

        frame_time = self._clock.compute_frame_time(stamp, stamp if receive_time is None else receive_time)
        frame = self._check_frozen(frame)
        if self.is_frozen:  # as a still, so that neither the tracks nor the mount learn from it
            return self.mark_stale(replace(self.detector.detect(frame), stamp=stamp))
        if self._odometry and abs(stamp - self._odometry[0]) < _MAX_ODOMETRY_AGE_S:
            self.motion = self._odometry[1]
        result = self.detector.detect(frame, frame_time, self.motion)
        self.lane_index = result.road.lane_index
        return result if frame_time == stamp else replace(result, stamp=stamp)

    def mark_stale(self, result: Result) -> Result:
        """Return the result of an old picture: its lines can be drawn, but say nothing of the road now."""
        lanes = tuple(replace(lane, observed=False) for lane in result.lanes)
        road = Road("stale", lane_index=self.lane_index)
        return replace(result, lanes=lanes, ego=None, road=road, ego_centerline=None, compute_edges=tuple)

    def _check_frozen(self, frame: Frame) -> Frame:
        """Set `is_frozen`. Return `frame`, decoded if that was needed."""
        if timeout_s := self._settings["frozen_timeout"]:
            pixels = frame.data
            if pixels.ndim == 1:  # compressed: one changed pixel shifts all the bytes after it
                frame = frame if frame.warped else self.detector.prepare(frame)
                pixels = frame.warped.pixels if frame.warped else frame.data
            duration_s = self._frozen_frames.measure_frozen_duration(pixels, self._clock.interval_s)
            self.is_frozen = duration_s > timeout_s
        return frame

    def _update_camera(self, frame: Frame) -> None:
        if (frame.width, frame.height) == self._checked_size:
            return
        self._checked_size, self._camera_warning = (frame.width, frame.height), ""
        if self._has_own_camera:
            return
        info = None if self._settings["camera.file"] else self._camera_info
        try:
            camera = info and self._read_camera_info(info, frame)
        except LaneError as error:
            camera, self._camera_warning = None, f"camera_info is not used: {error}"
        self.detector.set_camera(camera)

    def _read_camera_info(self, info: Any, frame: Frame) -> Camera | None:
        camera = convert_camera_info(info, self._settings["rectified"])
        if not camera:
            if self._settings["camera.hfov_deg"]:
                return None
            raise LaneError("it is all zero: the camera is uncalibrated")
        if (camera.width, camera.height) != (frame.width, frame.height):
            raise LaneError(
                f"it is for {camera.width}x{camera.height}, but the image is {frame.width}x{frame.height}"
            )
        return camera
