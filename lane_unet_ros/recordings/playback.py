"""Runs a detector over a recording: first until the mount is learned, then over every frame."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing

from tqdm import tqdm

from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.recordings.types import RecordedFrame, Recording
from lane_unet_ros.result import Result

_PROGRESS_DELAY_S = 0.5


class Playback:
    """Iterate once. `given_names` are the settings that the user gave, as for `MessageAdapter`."""

    def __init__(self, recording: Recording, detector: LaneDetector, given_names: Collection[str]) -> None:
        self._recording, self._detector = recording, detector
        # A video encoder repeats the image of a vehicle at rest; only a bag's images come from a driver.
        if recording.topic is None and "frozen_timeout" not in given_names:
            detector.configure({"frozen_timeout": 0})
        # An adapter takes the detector's state for the user's, so both are created before either changes it.
        self.adapter, self._second_adapter = (MessageAdapter(detector, given_names) for _ in range(2))

    def __iter__(self) -> Iterator[tuple[RecordedFrame, Result]]:
        with closing(self._recording.iterate_results(self.adapter)) as results:
            if (first := next(results, None)) is None:
                return
            if not _is_calibrating(first[1]):
                yield first
                yield from self._show_progress(results, "detecting", initial=1)
                return
            for _, result in self._show_progress(results, "calibrating", initial=1):
                if not _is_calibrating(result):
                    break
        self._detector.reset_tracks()
        self.adapter = self._second_adapter
        yield from self._show_progress(self._recording.iterate_results(self.adapter), "detecting")

    def _show_progress(
        self, results: Iterator[tuple[RecordedFrame, Result]], stage: str, initial: int = 0
    ) -> Iterator[tuple[RecordedFrame, Result]]:
        total = self._recording.frame_count
        yield from tqdm(
            results,
            stage,
            total,
            leave=False,
            unit="frame",
            initial=initial,
            disable=None,
            delay=_PROGRESS_DELAY_S,
        )


def _is_calibrating(result: Result) -> bool:
    return result.stamp is not None and result.calibration.status == "learning"
