"""The record of a tracked line."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from lane_unet_ros.records import define_record, get_record_type

# An array of MAX_LINE_COUNT of these has the filter's line i at index i.
TRACK = define_record(
    id=int,  # 0 until `accept_fit`
    first_stamp=float,
    last_detected_stamp=float,
    last_measured_stamp=float,
    is_edge=bool,
    dashed_logit=float,
    yellow_logit=float,
    slot_position=int,
    confidence=float,
    has_had_clear_paint=bool,  # in any frame
    slope_std=float,
    offset=float,  # after the last update
    previous_offset=float,  # after the one before; NaN if that did not measure the line
    center_distance=float,  # from the centre of the last ego lane; infinite if there was none
    side=int,  # where the line last was: 1 left of the vehicle's origin, -1 right, 0 unknown
    support=float,  # the recent mean of LINE_FIT's
    # The LINE_FIT of the last frame that measured the line.
    near=float,
    far=float,
    outlier_ratio=float,
    # In this frame.
    detection_index=int,  # NO_INDEX while the line is only predicted
    is_observed=bool,
    is_measured=bool,  # it has points that agree with the fitted line
    is_usable=bool,  # it was measured within the hold time
    position=int,  # 0 if it has none
)
Tracks = Annotated[np.ndarray, get_record_type(TRACK)[::1]]
