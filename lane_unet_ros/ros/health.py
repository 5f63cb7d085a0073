"""What `/diagnostics` reports: rate, latency, drops and faults."""

from __future__ import annotations

import statistics
import time
from collections import deque

from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.messages.markers import Fields
from lane_unet_ros.ros.transport import get_kernel_limit_hint, read_receive_buffer_limit

_OK, _WARN, _ERROR = b"\x00", b"\x01", b"\x02"
_PERIOD_WINDOW, _MIN_PERIOD_SAMPLES = 31, 5  # intervals, from which the frame period is estimated
_MAX_COUNTED_GAP_S = 1.0  # a longer gap is an outage, not a drop
_JITTER_PERIODS = 0.25  # by which an interval may be long and still count as the shorter number of periods
_SHORT_QUANTILE, _MAX_JITTER_RATIO = 0.1, 1.75  # of the intervals; of their median to that quantile
_MAX_DROP_RATIO = 0.05
_MIN_REPORT_INTERVAL_S = 1e-3
_MIN_FRAGMENTED_BYTES = 2**16  # a smaller image fits in one datagram


class Health:
    def __init__(self) -> None:
        self.fault = ""  # why no lanes come; empty while they do
        self.frame_count = 0
        self._lost_count = self._skipped_count = 0  # on the way, and by the node
        self._reported_counts = (0, 0)  # of those two
        self._frame_bytes = 0
        self._receive_buffer_limit = read_receive_buffer_limit()
        self._intervals_s: deque[float] = deque(maxlen=_PERIOD_WINDOW)
        self._last_stamp: float | None = None
        self._report_time = time.monotonic()
        self._processing_s: list[float] = []
        self._latencies_s: list[float] = []

    def get_transport_hint(self) -> str:
        """Return the kernel setting that lost frames call for; empty if it is not their cause."""
        if 0 < self._frame_bytes < _MIN_FRAGMENTED_BYTES:
            return ""
        return get_kernel_limit_hint(self._frame_bytes, self._receive_buffer_limit)

    def record_arrival(self, stamp: float, frame_bytes: int, has_replaced_frame: bool) -> None:
        """Frames that were lost on the way show as gaps in the stamps."""
        if self._last_stamp is not None and 0 < (interval_s := stamp - self._last_stamp) < _MAX_COUNTED_GAP_S:
            self._intervals_s.append(interval_s)
            if len(self._intervals_s) >= _MIN_PERIOD_SAMPLES:
                periods = round(interval_s / _estimate_period(self._intervals_s) - _JITTER_PERIODS)
                self._lost_count += max(periods - 1, 0)
        self._last_stamp, self._frame_bytes = stamp, frame_bytes
        self._skipped_count += has_replaced_frame

    def record_result(self, processing_s: float, latency_s: float) -> None:
        self.frame_count += 1
        self._processing_s.append(processing_s)
        self._latencies_s.append(latency_s)

    def build_status(
        self, name: str, state: str, adapter: MessageAdapter | None, warnings: list[str]
    ) -> Fields:
        """Return a DiagnosticStatus for the time since the last one."""
        now, count = time.monotonic(), len(self._processing_s)
        values = {
            "state": state,
            "rate_hz": f"{count / max(now - self._report_time, _MIN_REPORT_INTERVAL_S):.1f}",
            "processing_ms": f"{1000 * statistics.median(self._processing_s):.2f}" if count else "",
            "latency_ms": f"{1000 * statistics.median(self._latencies_s):.2f}" if count else "",
            "frames": str(self.frame_count),
            "dropped": str(self._lost_count + self._skipped_count),
        }
        warnings = [*warnings, *self._collect_drop_warnings(count)]
        if adapter:
            backend, calibrator = adapter.detector.backend, adapter.detector.calibrator
            values |= {"backend": backend.name, "precision": backend.spec.precision}
            if calibrator:
                values |= {
                    f"calibration.{key}": "" if value is None else str(value)
                    for key, value in vars(calibrator.get_summary()).items()
                }
                missing_input = calibrator.get_missing_input_message()
                warnings += [
                    adapter.input_warning,
                    *adapter.detector.get_warnings(),
                    missing_input and f"no metres: {missing_input}",
                ]
        self._report_time, self._processing_s, self._latencies_s = now, [], []
        warning = "; ".join(filter(None, warnings))
        return {
            "level": _ERROR if self.fault else _WARN if warning else _OK,
            "name": name,
            "message": self.fault or warning or "ok",
            "hardware_id": values.get("backend", "none"),
            "values": [{"key": key, "value": value} for key, value in values.items()],
        }

    def _collect_drop_warnings(self, processed_count: int) -> list[str]:
        previous, self._reported_counts = self._reported_counts, (self._lost_count, self._skipped_count)
        lost, skipped = (
            count - before for count, before in zip(self._reported_counts, previous, strict=True)
        )
        if lost + skipped <= _MAX_DROP_RATIO * processed_count:
            return []
        return [f"{lost + skipped} frames were dropped", self.get_transport_hint() if lost else ""]


def _estimate_period(intervals_s: deque[float]) -> float:
    """Return the median interval, unless most frames are lost: then only the shortest ones are periods."""
    median_s = statistics.median(intervals_s)
    short_s = sorted(intervals_s)[max(int(_SHORT_QUANTILE * len(intervals_s)), 1)]
    return short_s if median_s > _MAX_JITTER_RATIO * short_s else median_s
