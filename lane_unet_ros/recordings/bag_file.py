"""One storage file of a bag. It needs no metadata.yaml, which a power failure leaves unwritten."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import zstandard
from rosbags import rosbag1, rosbag2

from lane_unet_ros.recordings.salvage import recover_messages

_log = logging.getLogger("lane_unet_ros")


class Record(NamedTuple):
    topic: str
    type: str
    receive_time_ns: int
    data: bytes
    is_ros1: bool


class BagFile:
    def __init__(self, path: Path) -> None:
        self._name, self._path = path, path
        if path.suffix == ".zstd":
            self._temporary_directory = tempfile.TemporaryDirectory()  # removed with this object
            self._path = Path(self._temporary_directory.name) / path.stem
            with (
                path.open("rb") as compressed,
                self._path.open("wb") as decompressed,
                suppress(zstandard.ZstdError),
            ):
                zstandard.ZstdDecompressor().copy_stream(compressed, decompressed)
        self._is_ros1 = ".bag" in self._path.name.lower()[-len(".bag.active") :]
        self.message_counts: dict[str, int] = {}
        self.duration_s = 0.0
        try:
            with self._create_reader() as reader:
                self.duration_s = reader.duration * 1e-9
                self.types = {item.topic: item.msgtype for item in reader.connections}
                self.message_counts = {name: topic.msgcount for name, topic in reader.topics.items()}
            self._is_intact = True
        except MemoryError:
            raise
        except Exception:  # each storage library has its own exception types
            self._is_intact = False
            self.types = {topic: message_type for topic, message_type, _, _ in recover_messages(self._path)}
            _log.warning("%s is truncated or damaged; reading the messages that can be recovered", path)

    def read_records(self, topics: set[str]) -> Iterator[Record]:
        for topic, message_type, receive_time_ns, data in (
            self._read_intact_messages(topics) if self._is_intact else recover_messages(self._path)
        ):
            if topic in topics:
                if data[:4] == zstandard.FRAME_HEADER:  # compressed message by message
                    with suppress(zstandard.ZstdError):
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                yield Record(topic, message_type, receive_time_ns, data, self._is_ros1)

    def _create_reader(self) -> Any:
        return (rosbag1.Reader if self._is_ros1 else rosbag2.Reader)(self._path)

    def _read_intact_messages(self, topics: set[str]) -> Iterator[tuple[str, str, int, bytes]]:
        try:
            with self._create_reader() as reader:
                if connections := [item for item in reader.connections if item.topic in topics]:
                    for connection, receive_time_ns, data in reader.messages(connections):
                        yield connection.topic, connection.msgtype, receive_time_ns, data
        except MemoryError:
            raise
        except Exception as error:
            _log.warning("%s is damaged, and the rest of it is skipped: %s", self._name, error)
