"""The duration of each stage of one frame."""

from __future__ import annotations

from time import perf_counter

STAGES = ("warp", "network", "decode", "track")


class StageTimer:
    def __init__(self) -> None:
        self.durations_s = dict.fromkeys(STAGES, 0.0)
        self._start = perf_counter()

    def end_stage(self, stage: str) -> None:
        """Add the time since the last call, or since the timer's creation, to `stage`."""
        now = perf_counter()
        self.durations_s[stage] += now - self._start
        self._start = now
