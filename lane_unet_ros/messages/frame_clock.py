"""The time of each frame for the tracker, from stamps that may stick or jump."""

from __future__ import annotations

import math
import statistics
from collections import deque

_PERIOD_WINDOW, _MIN_PERIOD_SAMPLES = 31, 4  # intervals, of which the frame period is the median
_MIN_JUMP_PERIODS = 2.5  # a shorter interval is jitter or one lost frame
_MIN_JUMP_S = 0.1  # by which a frame's transport delay must undercut all recent ones
_MAX_BRIDGED_JUMP_S = 1.0  # a longer one may be a cut in a recording, and the tracker starts anew at it
_WARNING_DURATION_S = 5.0  # of receive time, so that a recurring fault gives one steady warning
_MAX_AGE_S = 1.0  # unless `stale_timeout` is longer; network cameras take up to about half of it
_MAX_SAME_CLOCK_AGE_S = 60.0  # no queue holds older frames, so such a stamp is from another clock

_STUCK = "the image stamps do not advance, so receive times are used"
_FORWARD = "the image stamps jump forward while frames arrive on schedule, so receive times bridge the jump"
_RESET = "the image stamps jump backward or far forward, which resets the tracks"


def check_frame_age(age_s: float, stale_timeout_s: float) -> tuple[bool, str]:
    """Return whether a frame of this age on arrival is too old to steer by, and a warning or ""."""
    max_age_s = max(stale_timeout_s, _MAX_AGE_S)
    if age_s > _MAX_SAME_CLOCK_AGE_S or age_s < -max_age_s:
        return False, (
            "the image stamps are not on the node's clock, so late frames go unnoticed; "
            "for a bag or a simulator, set use_sim_time"
        )
    if age_s > max_age_s:
        return True, (
            f"frames arrive more than {max_age_s:g} s after their stamps; "
            "check the driver's queue and the clocks, or raise stale_timeout"
        )
    return (
        False,
        "frames arrive more than stale_timeout after their stamps" if age_s > stale_timeout_s else "",
    )


class FrameClock:
    """Follows the stamps where the receive times confirm them, and else the receive times."""

    def __init__(self) -> None:
        self.interval_s = 0.0  # from the previous frame to the last one
        self.warning = ""
        self._previous: tuple[float, float] | None = None  # stamp and receive time
        self._offset_s = 0.0  # from stamps to the returned times
        self._was_stuck = False
        self._warning_time = -math.inf
        self._intervals_s: deque[float] = deque(maxlen=_PERIOD_WINDOW)
        self._delays_s: deque[float] = deque(maxlen=_PERIOD_WINDOW)  # receive time less stamp

    def compute_frame_time(self, stamp: float, receive_time: float) -> float:
        """Return the next frame's time in seconds. `receive_time` may be on another clock than `stamp`."""
        previous, self._previous = self._previous, (stamp, receive_time)
        if previous:
            stamp_interval_s, receive_interval_s = stamp - previous[0], max(receive_time - previous[1], 0.0)
            fault = self._classify_interval(stamp_interval_s, receive_time - stamp)
            self._was_stuck = stamp_interval_s == 0
            self.interval_s = receive_interval_s if fault in (_STUCK, _FORWARD) else stamp_interval_s
            self._offset_s += self.interval_s - stamp_interval_s
            if fault:
                self.warning, self._warning_time = fault, receive_time
                self._delays_s.clear()
            else:
                self._intervals_s.append(stamp_interval_s)
                if abs(receive_time - self._warning_time) > _WARNING_DURATION_S:
                    self.warning = ""
        self._delays_s.append(receive_time - stamp)
        return stamp + self._offset_s

    def _classify_interval(self, interval_s: float, delay_s: float) -> str:
        """Return the fault that an interval between stamps shows; empty if there is none."""
        if interval_s < 0:
            return _RESET
        if interval_s == 0 or self._was_stuck:  # a coarse clock catches up in one step
            return _STUCK
        # After lost frames the delay is as before or longer. Only a clock step shortens it.
        is_jump = (
            len(self._intervals_s) >= _MIN_PERIOD_SAMPLES
            and delay_s < min(self._delays_s) - _MIN_JUMP_S
            and interval_s > _MIN_JUMP_PERIODS * statistics.median(self._intervals_s)
        )
        if not is_jump:
            return ""
        return _FORWARD if interval_s <= _MAX_BRIDGED_JUMP_S else _RESET
