"""Chooses a bag's image topic, and the topics that describe its camera and vehicle."""

from __future__ import annotations

import logging
import re
from pathlib import Path

from lane_unet_ros.errors import LaneError
from lane_unet_ros.messages.adapter import ODOMETRY_TYPES, MessageAdapter
from lane_unet_ros.messages.outputs import OUTPUT_TOPICS
from lane_unet_ros.recordings.types import MessageHandler

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
# image_transport publishes TOPIC/TRANSPORT.
_TRANSPORTS = ("compressed", "compressed_video", "foxglove", "h264", "h265", "hevc", "video")
_COMMAND_TOPIC = re.compile("cmd|command", re.IGNORECASE)  # a commanded twist is not a measurement
_log = logging.getLogger("lane_unet_ros")


def select_image_topic(path: Path, types: dict[str, str], requested_topic: str | None) -> str:
    """Return `requested_topic`, or else the only camera topic among `types`, which maps topics to types."""
    topics = sorted(_filter_topics(types, IMAGE, COMPRESSED_IMAGE, COMPRESSED_VIDEO))
    if requested_topic:
        candidates = [topic for topic in topics if topic.strip("/") == requested_topic.strip("/")]
    else:
        # Of one camera's transports, the first in sorted order: the raw topic, if it was recorded.
        cameras = {strip_transport(topic): topic for topic in reversed(topics)}
        candidates = [
            topic
            for topic in cameras.values()
            if "depth" not in topic.lower() and not _is_output(topic, types)
        ]
    if len(candidates) == 1:
        return candidates[0]
    if not topics:
        raise LaneError(f"{path} has no image topic")
    cause = f"has no image topic {requested_topic}" if requested_topic else "needs --topic"
    raise LaneError(f"{path} {cause}; choose from {', '.join(topics)}")


def select_handlers(image_topic: str, types: dict[str, str]) -> dict[str, MessageHandler]:
    """Return the adapter's method for each topic that goes with `image_topic`."""
    handlers: dict[str, MessageHandler] = {}
    if info_topic := _find_camera_info_topic(image_topic, _filter_topics(types, CAMERA_INFO)):
        handlers[info_topic] = MessageAdapter.set_camera_info
    if odometry_topic := _find_odometry_topic(types):
        handlers[odometry_topic] = MessageAdapter.set_odometry
    for topic in _filter_topics(types, TF_MESSAGE):
        if topic.endswith("tf_static"):
            handlers[topic] = MessageAdapter.add_static_transforms
        elif topic.split("/")[-1] == "tf":
            handlers[topic] = MessageAdapter.add_dynamic_transforms
    return handlers


def strip_transport(topic: str) -> str:
    base, _, transport = topic.rpartition("/")
    return base if base and transport in _TRANSPORTS else topic


def _filter_topics(types: dict[str, str], *message_types: str) -> list[str]:
    return [topic for topic, message_type in types.items() if message_type in message_types]


def _is_output(topic: str, types: dict[str, str]) -> bool:
    """Return whether this package's node published `topic`."""
    return strip_transport(topic).endswith("/overlay") or any(
        topic.endswith(f"/{name}") and topic.removesuffix(name) + "lanes" in types for name in OUTPUT_TOPICS
    )


def _find_odometry_topic(types: dict[str, str]) -> str | None:
    """Return the only topic of the first of `ODOMETRY_TYPES` in the bag, or else the one named `odom`."""
    for message_type in ODOMETRY_TYPES:
        topics = [topic for topic in _filter_topics(types, message_type) if not _COMMAND_TOPIC.search(topic)]
        candidates = [topic for topic in topics if topic.split("/")[-1] == "odom"] or topics
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            _log.warning("odometry is not used, since several topics could be it: %s", ", ".join(candidates))
            break
    return None


def _find_camera_info_topic(image_topic: str, candidates: list[str]) -> str | None:
    """Return the CameraInfo topic in the image's namespace. Another camera's is worse than none."""
    base = strip_transport(image_topic)
    for namespace in (base, base.rpartition("/")[0]):
        for topic in candidates:
            if topic.rpartition("/")[0] == namespace:
                return topic
    if candidates:
        _log.warning("no camera_info is in the namespace of %s; give --camera for metres", image_topic)
    return None
