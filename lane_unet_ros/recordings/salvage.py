"""Recovers the messages of a truncated bag file, which lacks the index that readers require."""

from __future__ import annotations

import bz2
import io
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader

RawMessage = tuple[str, str, int, bytes]  # topic, type, nanoseconds, data
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\x02", b"\x05", b"\x07"
_MAX_RECORD_BYTES = 2**30


def recover_messages(path: Path) -> Iterator[RawMessage]:
    """Yield every message up to the first error."""
    try:
        yield from {".mcap": _read_mcap, ".db3": _read_sqlite}.get(path.suffix.lower(), _read_ros1)(path)
    except MemoryError:
        raise
    except Exception:  # each storage library has its own exception types
        return


def _read_mcap(path: Path) -> Iterator[RawMessage]:
    schemas, channels = {}, {}
    with path.open("rb") as stream:
        for record in StreamReader(stream, record_size_limit=_MAX_RECORD_BYTES).records:
            if isinstance(record, Schema):
                schemas[record.id] = record.name
            elif isinstance(record, Channel):
                channels[record.id] = record.topic, schemas.get(record.schema_id, "")
            elif isinstance(record, Message):
                yield *channels[record.channel_id], record.log_time, record.data


def _read_sqlite(path: Path) -> Iterator[RawMessage]:
    with closing(
        sqlite3.connect(path.resolve().as_uri() + "?mode=ro", uri=True, check_same_thread=False)
    ) as database:
        database.execute("PRAGMA writable_schema = ON")  # tolerates a file shorter than its header says
        topics = {
            topic_id: (name, message_type)
            for topic_id, name, message_type in database.execute("SELECT id, name, type FROM topics")
        }
        for topic, nanoseconds, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
            yield *topics[topic], nanoseconds, data


def _read_ros1(path: Path) -> Iterator[RawMessage]:
    connections: dict[bytes, tuple[str, str]] = {}

    def read_records(stream: BinaryIO) -> Iterator[RawMessage]:
        while header := _parse_header_fields(_read_length_prefixed(stream)):
            if header[b"op"] == _ROS1_CHUNK and header[b"compression"] == b"none":
                stream.read(4)  # its records follow inline, whatever its length says
                continue
            data = _read_length_prefixed(stream)
            if header[b"op"] == _ROS1_CHUNK:
                decompress = bz2.decompress if header[b"compression"] == b"bz2" else lz4.frame.decompress
                yield from read_records(io.BytesIO(decompress(data)))
            elif header[b"op"] == _ROS1_CONNECTION:
                connections[header[b"conn"]] = (
                    header[b"topic"].decode(),
                    _parse_header_fields(data)[b"type"].decode().replace("/", "/msg/"),
                )
            elif header[b"op"] == _ROS1_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield *connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data

    with path.open("rb") as file:
        if file.read(len(_ROS1_MAGIC)) == _ROS1_MAGIC:
            yield from read_records(file)


def _read_length_prefixed(stream: BinaryIO) -> bytes:
    size = int.from_bytes(stream.read(4), "little")
    if size > _MAX_RECORD_BYTES or len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _parse_header_fields(data: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(data)
    return dict(field.partition(b"=")[::2] for field in iter(lambda: _read_length_prefixed(stream), b""))
