"""Writes the node's topics, the source images and TF to an MCAP bag, with no ROS installed."""

from __future__ import annotations

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags import interfaces
from rosbags.interfaces import Connection, Nodetype
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg

from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.camera_info import compute_camera_matrices
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.messages.markers import Fields
from lane_unet_ros.messages.outputs import OUTPUT_TOPICS, Output
from lane_unet_ros.overlay import LINE_COLORS
from lane_unet_ros.recordings.bag import create_typestore
from lane_unet_ros.recordings.bag_topics import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    COMPRESSED_VIDEO,
    IMAGE,
    TF_MESSAGE,
    strip_transport,
)
from lane_unet_ros.recordings.types import NS_PER_S, Packet, RecordedFrame
from lane_unet_ros.recordings.video_stream import parse_video_format
from lane_unet_ros.result import Result
from lane_unet_ros.settings import NODE_NAME

_DEFINITIONS_DIRECTORY = Path(__file__).parents[1] / "definitions"
_DEFAULT_VALUES = {"string": "", "bool": False, "float32": 0.0, "float64": 0.0}
_DEFAULT_IMAGE_TOPIC, _DEFAULT_FRAME_ID = "/camera/image", "camera"
_TF_TOPIC = "/tf_static"
_JPEG_QUALITY = 85
_IMAGE_MARKER_LINE_LIST = 2
_IMAGE_MARKER_WIDTH = 4 / 1280  # of the image's width
_NO_DURATION = interfaces.QosTime(0, 0)
_LATCHED_QOS = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=_NO_DURATION,
    lifespan=_NO_DURATION,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_NO_DURATION,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    """The node's image topics are many times the source's size, so only `extra_topics` are written."""

    def __init__(
        self, directory: Path, detector: LaneDetector, source_topic: str | None, extra_topics: Collection[str]
    ) -> None:
        self._detector = detector
        self._image_topic = strip_transport(source_topic or _DEFAULT_IMAGE_TOPIC)
        self._output_topics = {
            name: (message_type, build_fields)
            for name, (message_type, build_fields) in OUTPUT_TOPICS.items()
            if name in extra_topics or message_type not in (IMAGE, COMPRESSED_IMAGE)
        }
        self._store = create_typestore(Stores.ROS2_JAZZY)
        for file in _DEFINITIONS_DIRECTORY.glob("*.msg"):
            self._store.register(get_types_from_msg(file.read_text(), f"lane_unet_ros/msg/{file.stem}"))
        self._connections: dict[str, Connection] = {}
        self._written_mount: Mount | None = None
        self._writer = Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()

    def write_frame(self, recorded: RecordedFrame, result: Result, status: int, stamp_ns: int) -> None:
        frame, frame_id = recorded.pixels, recorded.frame_id or _DEFAULT_FRAME_ID
        output = Output(divmod(stamp_ns, NS_PER_S), frame_id, self._detector.settings, frame, result, status)
        log_time_ns = recorded.receive_time_ns or stamp_ns  # as in the source, whose stamps may be faulty
        self._write_calibration(output, log_time_ns)
        for packet in recorded.packets or [
            Packet(stamp_ns, log_time_ns, "jpeg", _encode_jpeg(frame.to_bgr()))
        ]:
            self._write_packet(packet, frame_id)
        for name, (message_type, build_fields) in self._output_topics.items():
            if fields := build_fields(output):
                self._write_message(f"/{NODE_NAME}/{name}", message_type, fields, log_time_ns)
        marker = _build_image_marker(output.image_header, result, frame.width)
        self._write_message(
            f"/{NODE_NAME}/image_marker", "visualization_msgs/msg/ImageMarker", marker, log_time_ns
        )

    def close(self) -> None:
        self._writer.close()

    def _write_calibration(self, output: Output, log_time_ns: int) -> None:
        calibrator = self._detector.calibrator
        if not (calibrator and calibrator.intrinsics_known):
            return
        info_topic = self._image_topic.rpartition("/")[0] + "/camera_info"
        self._write_message(
            info_topic, CAMERA_INFO, _build_camera_info(output.image_header, calibrator.camera), log_time_ns
        )
        if calibrator.is_metric and calibrator.mount != self._written_mount:
            self._written_mount = calibrator.mount
            transform = {
                "header": output.vehicle_header,
                "child_frame_id": output.frame_id,
                "transform": _build_transform(calibrator.mount, output.settings["ground_z"]),
            }
            self._write_message(_TF_TOPIC, TF_MESSAGE, {"transforms": [transform]}, log_time_ns)

    def _write_packet(self, packet: Packet, frame_id: str) -> None:
        stamp = {"sec": packet.stamp_ns // NS_PER_S, "nanosec": packet.stamp_ns % NS_PER_S}
        if video_format := parse_video_format(packet.format):
            fields = {"timestamp": stamp, "frame_id": frame_id, "format": video_format}
            transport, message_type = "foxglove", COMPRESSED_VIDEO
        else:
            fields = {"header": {"stamp": stamp, "frame_id": frame_id}, "format": packet.format}
            transport, message_type = "compressed", COMPRESSED_IMAGE
        topic = f"{self._image_topic}/{transport}"
        self._write_message(topic, message_type, fields | {"data": packet.data}, packet.receive_time_ns)

    def _write_message(self, topic: str, message_type: str, fields: Fields, log_time_ns: int) -> None:
        if topic not in self._connections:
            profiles = [_LATCHED_QOS] if topic == _TF_TOPIC else []
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=self._store, offered_qos_profiles=profiles
            )
        message = self._create_value((Nodetype.NAME, message_type), fields)
        self._writer.write(
            self._connections[topic], log_time_ns, self._store.serialize_cdr(message, message_type)
        )

    def _create_value(self, description: Any, value: Any) -> Any:
        """Return `value` as the field type `description`. rosbags has no defaults, so None becomes zeros."""
        node_type, detail = description
        if node_type == Nodetype.NAME:
            fields = self._store.fielddefs[detail][1]
            return self._store.types[detail](
                **{name: self._create_value(field, (value or {}).get(name)) for name, field in fields}
            )
        if node_type == Nodetype.BASE:
            return _DEFAULT_VALUES.get(detail[0], 0) if value is None else value
        element, length = detail
        if element[0] == Nodetype.NAME:
            return [self._create_value(element, item) for item in value or ()]
        return np.zeros(length * (node_type == Nodetype.ARRAY), element[1][0]) if value is None else value


def _encode_jpeg(image: np.ndarray) -> np.ndarray:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].ravel()


def _build_camera_info(header: Fields, camera: Camera) -> Fields:
    matrices = {name: matrix.ravel() for name, matrix in compute_camera_matrices(camera).items()}
    size = {"width": camera.width, "height": camera.height}
    return {"header": header, "distortion_model": camera.model, **size, **matrices}


def _build_transform(mount: Mount, ground_z: float) -> Fields:
    rotation_vector = cv2.Rodrigues(mount.vehicle_from_optical)[0].ravel()
    angle = float(np.linalg.norm(rotation_vector))  # never 0: the optical axis is near the vehicle's x
    x, y, z = (rotation_vector * math.sin(angle / 2) / angle).tolist()
    return {
        "translation": {"x": mount.x, "y": mount.y, "z": mount.height + ground_z},
        "rotation": {"x": x, "y": y, "z": z, "w": math.cos(angle / 2)},
    }


def _build_image_marker(header: Fields, result: Result, image_width: int) -> Fields:
    """Return the polylines as segments with one colour each, which Foxglove draws over the source image."""
    points, colors = [], []
    for lane in result.lanes:
        segments = np.stack([lane.points[:-1], lane.points[1:]], axis=1)[
            :: 2 if lane.marking == "dashed" else 1
        ]
        points += [{"x": x, "y": y} for x, y in segments.reshape(-1, 2).round(1).tolist()]
        blue, green, red = (value / 255 for value in LINE_COLORS[lane.color])
        colors += [{"r": red, "g": green, "b": blue, "a": 1.0 if lane.observed else 0.5}] * len(segments)
    return {
        "header": header,
        "type": _IMAGE_MARKER_LINE_LIST,
        "scale": max(_IMAGE_MARKER_WIDTH * image_width, 1.0),
        "points": points,
        "outline_colors": colors,
    }
