"""A recording: any input as a series of frames that can be read more than once."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.errors import LaneError
from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.preprocessing.frame import DamagedImage, Frame
from lane_unet_ros.result import Result

NS_PER_S = 10**9
MessageHandler = Callable[[MessageAdapter, Any], None]
_PREFETCH_FRAME_COUNT = 4
_Item = TypeVar("_Item")
_log = logging.getLogger("lane_unet_ros")


class Packet(NamedTuple):
    """The payload of one compressed image or video message."""

    stamp_ns: int
    receive_time_ns: int
    format: str
    data: np.ndarray


@dataclass(frozen=True)
class RecordedFrame:
    name: str
    stamp: float | None
    frame: Frame | LaneError  # a frame that cannot be read does not end the recording
    # The rest is set for bags only.
    frame_id: str = ""
    stamp_ns: int | None = None  # `stamp` exactly, which a float cannot hold
    receive_time_ns: int | None = None  # when the recorder received the message
    preceding_messages: tuple[tuple[MessageHandler, Any], ...] = ()  # CameraInfo, TF and odometry
    packets: tuple[Packet, ...] = ()  # of a compressed topic, since the previous frame

    @property
    def pixels(self) -> Frame:
        if isinstance(self.frame, LaneError):
            raise self.frame
        return self.frame


@dataclass
class Recording:
    read_frames: Callable[[], Iterator[RecordedFrame]]  # each call starts at the first frame
    frame_count: int | None
    fps: float | None
    files: list[Path]
    topic: str | None = None  # a bag's image topic
    unreadable_count: int = 0  # of the latest pass

    def iterate_results(self, adapter: MessageAdapter) -> Generator[tuple[RecordedFrame, Result], None, None]:
        """Yield every readable frame with its lanes. The next frames are decoded and warped meanwhile."""
        warning, consumed_count, self.unreadable_count = "", 0, 0

        def prepare_frames() -> Iterator[tuple[RecordedFrame, Frame | LaneError]]:
            # The reader thread warps only while it is ahead, so the two threads share the work.
            for index, recorded in enumerate(self.read_frames()):
                is_ahead = index > consumed_count
                yield recorded, _prepare_frame(recorded, adapter.detector) if is_ahead else recorded.frame

        with closing(_prefetch_items(prepare_frames())) as frames:
            for recorded, frame in frames:
                consumed_count += 1
                for handle_message, message in recorded.preceding_messages:
                    handle_message(adapter, message)
                if isinstance(frame, LaneError):
                    self._skip_frame(frame)
                    continue
                receive_time = (
                    None if recorded.receive_time_ns is None else recorded.receive_time_ns / NS_PER_S
                )
                try:
                    result = adapter.detect(frame, recorded.stamp, recorded.frame_id, receive_time)
                except DamagedImage as error:
                    self._skip_frame(LaneError(f"{recorded.name}: {error}"))
                    continue
                if adapter.input_warning != warning and (warning := adapter.input_warning):
                    _log.warning("%s", warning)
                yield recorded, result

    def _skip_frame(self, error: LaneError) -> None:
        if self.frame_count == 1:
            raise error
        self.unreadable_count += 1
        _log.warning("skipped a frame: %s", error)


def _prepare_frame(recorded: RecordedFrame, detector: LaneDetector) -> Frame | LaneError:
    with suppress(DamagedImage):  # `detect` raises it again
        if isinstance(recorded.frame, Frame):
            return detector.prepare(recorded.frame, is_tracking=recorded.stamp is not None)
    return recorded.frame


def _prefetch_items(items: Iterator[_Item]) -> Generator[_Item, None, None]:
    with ThreadPoolExecutor(1) as executor:
        pending = deque(executor.submit(next, items, None) for _ in range(_PREFETCH_FRAME_COUNT))
        while (item := pending.popleft().result()) is not None:
            pending.append(executor.submit(next, items, None))
            yield item
