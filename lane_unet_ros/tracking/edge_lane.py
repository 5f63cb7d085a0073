"""The ego lane of a road that lacks one or both of its lines, from the road's edges."""

from __future__ import annotations

from lane_unet_ros.jit import compile_function
from lane_unet_ros.records import NO_INDEX
from lane_unet_ros.tracking.ego_state import EgoState, define_lane
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks

_CENTER_STD_M = 0.1  # an edge is ragged, and no rule says how far from it the lane begins
_WIDTH_STD_M = 0.2
_MAX_CENTER_STEP_M = 0.5  # against the lane of the last frames; a larger step is a junction
_MEMORY_DISTANCE_M = 30.0  # after which that lane no longer counts
_SPLIT_HYSTERESIS = 0.9  # of the largest width: a road that had two lanes keeps them down to this
_MIDDLE_HYSTERESIS_M = 0.5


@compile_function
def record_center(ego: EgoState, center: float) -> None:
    """Take the centre of this frame's lane, whatever defined it."""
    ego.last_center, ego.center_memory = center, _MEMORY_DISTANCE_M


@compile_function
def _find_boundary(road: RoadState, tracks: Tracks, side: int) -> int:
    """Return the measured line on `side`, or else the edge, or else NO_INDEX."""
    edge = NO_INDEX
    for line in range(road.line_count):
        track = tracks[line]
        if track.position == side and track.is_measured:
            return line
        if track.is_edge and track.is_usable and track.slot_position == side:
            edge = line
    return edge


@compile_function
def select_edge_lane(ego: EgoState, road: RoadState, tracks: Tracks) -> None:
    """A road that is too wide for one lane has two, and the ego lane is the half that the vehicle is in."""
    left_line, right_line = _find_boundary(road, tracks, 1), _find_boundary(road, tracks, -1)
    if NO_INDEX in (left_line, right_line):
        return
    left, right = tracks[left_line], tracks[right_line]
    if not (left.is_edge or right.is_edge):
        return
    width, middle = left.offset - right.offset, (left.offset + right.offset) / 2
    is_split = (
        left.is_edge
        and right.is_edge
        and width > ego.max_width * (_SPLIT_HYSTERESIS if ego.road_half else 1.0)
    )
    if not is_split:
        ego.road_half = 0
    elif abs(middle) > _MIDDLE_HYSTERESIS_M:
        ego.road_half = -1 if middle > 0 else 1
    elif not ego.road_half:
        return
    shift, width = ego.road_half * width / 4, width / (1 + is_split)
    is_continuous = ego.center_memory <= 0 or abs(middle + shift - ego.last_center) < _MAX_CENTER_STEP_M
    if is_continuous and ego.min_width <= width <= ego.max_width and left.offset > 0 > right.offset:
        define_lane(ego, left_line, right_line, shift, width, _WIDTH_STD_M**2, _CENTER_STD_M**2)
