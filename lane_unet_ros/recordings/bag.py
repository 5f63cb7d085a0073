"""Camera frames from MCAP, sqlite3 and ROS 1 bags, with their CameraInfo, TF and odometry."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from lane_unet_ros.errors import LaneError
from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.recordings.bag_file import BagFile, Record
from lane_unet_ros.recordings.bag_topics import (
    COMPRESSED_VIDEO,
    IMAGE,
    TF_MESSAGE,
    select_handlers,
    select_image_topic,
)
from lane_unet_ros.recordings.images import get_natural_sort_key
from lane_unet_ros.recordings.types import NS_PER_S, MessageHandler, Packet, RecordedFrame, Recording
from lane_unet_ros.recordings.video_stream import decode_video_stream, parse_video_format

_DEFAULT_FPS = 20.0  # for an overlay video, when a damaged bag has no duration
_MIN_DURATION_S = 1e-3
_INITIAL_MESSAGE_COUNTS: dict[MessageHandler, int | None] = {
    MessageAdapter.set_camera_info: 1,
    MessageAdapter.add_static_transforms: None,
    MessageAdapter.add_dynamic_transforms: 100,
}
# The types that rosbags' stores lack.
_DEFINITIONS = {
    TF_MESSAGE: "geometry_msgs/TransformStamped[] transforms",
    COMPRESSED_VIDEO: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
}
_log = logging.getLogger("lane_unet_ros")


def open_bag(path: Path, files: list[Path], requested_topic: str | None) -> Recording:
    files = sorted(files, key=get_natural_sort_key)
    if len({file.name.partition(".")[0].rstrip("0123456789_-") for file in files}) > 1:
        raise LaneError(f"{path} holds several bags ({files[0].name}, {files[-1].name}); name one")
    first_file = BagFile(files[0])
    topic = select_image_topic(path, first_file.types, requested_topic)
    handlers = select_handlers(topic, first_file.types)

    def read_messages() -> Iterator[RecordedFrame]:
        preceding_messages = _read_initial_messages(first_file, handlers)
        frame_index = 0
        for file in itertools.chain([first_file], map(BagFile, files[1:])):
            for record in file.read_records({topic, *handlers}):
                if record.topic == topic:
                    yield _create_frame(f"{topic}#{frame_index}", record, tuple(preceding_messages))
                    preceding_messages, frame_index = [], frame_index + 1
                else:
                    preceding_messages += _deserialize_with_handler(handlers, record)
        if not frame_index:
            raise LaneError(f"{path} has no message on {topic}")

    def read_frames() -> Iterator[RecordedFrame]:
        messages = read_messages()
        for recorded in messages:
            if recorded.packets and (video_format := parse_video_format(recorded.packets[0].format)):
                yield from decode_video_stream(itertools.chain([recorded], messages), video_format, topic)
            else:
                yield recorded

    count, duration_s = first_file.message_counts.get(topic, 0), first_file.duration_s
    fps = (count - 1) / duration_s if count > 1 and duration_s > _MIN_DURATION_S else _DEFAULT_FPS
    frame_count = count if count and len(files) == 1 else None
    return Recording(read_frames, frame_count, fps, [*files, files[0].with_name("metadata.yaml")], topic)


def create_typestore(distribution: Stores) -> Typestore:
    store = get_typestore(distribution)
    for message_type, definition in _DEFINITIONS.items():
        store.register(get_types_from_msg(definition, message_type))
    return store


@cache
def _get_typestore(is_ros1: bool) -> Typestore:
    return create_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)


def _read_initial_messages(
    file: BagFile, handlers: dict[str, MessageHandler]
) -> list[tuple[MessageHandler, Any]]:
    """Return what a running node would already have received, which may be recorded after the first frame."""
    return [
        item
        for topic, handler in handlers.items()
        if handler in _INITIAL_MESSAGE_COUNTS
        for record in itertools.islice(file.read_records({topic}), _INITIAL_MESSAGE_COUNTS[handler])
        for item in _deserialize_with_handler(handlers, record)
    ]


def _deserialize_record(record: Record) -> Any:
    store = _get_typestore(record.is_ros1)
    deserialize = store.deserialize_ros1 if record.is_ros1 else store.deserialize_cdr
    try:
        return deserialize(memoryview(record.data), record.type)  # given bytes, rosbags would copy each image
    except Exception:  # early releases of rosbags raise another exception type for each cause
        raise LaneError(f"a message on {record.topic} is damaged") from None


def _deserialize_with_handler(
    handlers: dict[str, MessageHandler], record: Record
) -> list[tuple[MessageHandler, Any]]:
    try:
        return [(handlers[record.topic], _deserialize_record(record))]
    except LaneError as error:
        _log.warning("%s", error)
        return []


def _create_frame(
    name: str, record: Record, preceding_messages: tuple[tuple[MessageHandler, Any], ...]
) -> RecordedFrame:
    try:
        message = _deserialize_record(record)
    except LaneError as error:
        return RecordedFrame(name, None, LaneError(f"{name}: {error}"), preceding_messages=preceding_messages)
    if record.type == COMPRESSED_VIDEO:
        time, frame_id = message.timestamp, message.frame_id
    else:
        time, frame_id = message.header.stamp, message.header.frame_id
    stamp_ns = time.sec * NS_PER_S + time.nanosec or record.receive_time_ns
    packets = (
        ()
        if record.type == IMAGE
        else (Packet(stamp_ns, record.receive_time_ns, message.format, message.data),)
    )
    frame: Frame | LaneError
    if record.type == COMPRESSED_VIDEO or (packets and parse_video_format(message.format)):
        # `decode_video_stream` replaces this for the formats that it decodes.
        frame = LaneError(f"{name}: the video format {message.format!r} is not h264 or h265")
    else:
        try:
            frame = Frame.from_message(message)
        except LaneError as error:
            frame = LaneError(f"{name}: {error}")
    return RecordedFrame(
        name,
        stamp_ns / NS_PER_S,
        frame,
        frame_id,
        stamp_ns,
        record.receive_time_ns,
        preceding_messages,
        packets,
    )
