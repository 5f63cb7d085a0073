"""The ego lane's definition, and what its selection keeps from frame to frame."""

from __future__ import annotations

from typing import Annotated, Any

from lane_unet_ros.jit import compile_function
from lane_unet_ros.records import Record, define_record, get_buffer_type
from lane_unet_ros.tracking.track_state import Tracks

_WIDE_ROAD_LANE_M = 4.0

EGO_STATE = define_record(
    # The lane's centre is the mean of one or two tracks, moved left by `shift`.
    is_defined=bool,
    left_line=int,  # the tracks' indices, which are equal if there is one
    right_line=int,
    shift=float,
    width=float,
    width_variance=float,  # these three are beyond the filter's
    center_variance=float,
    slope_variance=float,
    # The limits of a plausible lane, and the width to assume; 0 for none.
    min_width=float,
    max_width=float,
    max_curvature=float,
    assumed_width=float,
    # The width that the lane has had; 0 if it is unknown.
    tracked_width=float,
    tracked_width_variance=float,
    tracked_width_age=float,  # m driven between two boundaries at that width
    former_width=float,  # the tracked width before its last sudden change; 0 for none
    parallel_width=float,  # the distance between the boundaries, which has held for `parallel_distance`
    parallel_distance=float,
    diverging_id=int,  # of the boundary that is left out; 0 for none
    through_id=int,  # of the other one
    exit_side=int,  # of the last boundary that left outwards
    exit_memory=float,  # m to drive until `exit_side` no longer counts
    exit_widening=float,  # the recent peak of the widening that an exit would explain
    mean_vertical_curvature=float,
    has_found_divergence=bool,  # on this frame
    # Symptoms of the errors that the filter does not model.
    mean_width=float,
    mean_width_length=float,  # m driven in this lane, over which that mean is taken
    mean_outlier_ratio=float,  # of the worse boundary
    faintness=float,  # the recent peak of 1 / (1 + support) of a solid boundary
    turn=float,  # the recent updates' total change of the heading at AHEAD_STATION
    peak_turn=float,
    mean_curvature=float,  # of the road ahead, over the last frames
    peak_exit_bend=float,  # these two are recent peaks of what an exit would explain
    peak_exit_pitch=float,
    predicted_center=float,  # the last lane's offset, moved with the vehicle
    peak_center_step=float,  # the recent peak of the offset's difference from that
    confirmed_range=float,  # the arc length up to which several frames have seen the road
    heading_steps=float,  # the recent updates' total changes at VISIBLE_STATION
    curvature_steps=float,
    # For a lane from road edges.
    road_half=int,  # 1 for the left half, -1 for the right one, 0 for the whole road
    last_center=float,
    center_memory=float,  # m to drive until `last_center` no longer counts
)
EgoState = Record
EgoBuffer = Annotated[Any, get_buffer_type(EGO_STATE)]


@compile_function
def compute_width_scale(ego: EgoState) -> float:
    """Return 1 for a road's lane, and more for a track's, which is 8 to 25 of the tracker's units wide."""
    return max(ego.tracked_width / _WIDE_ROAD_LANE_M, 1.0)


@compile_function
def define_lane(
    ego: EgoState,
    left_line: int,
    right_line: int,
    shift: float,
    width: float,
    width_variance: float,
    center_variance: float,
) -> None:
    ego.is_defined, ego.left_line, ego.right_line, ego.shift, ego.width = (
        True,
        left_line,
        right_line,
        shift,
        width,
    )
    ego.width_variance, ego.center_variance, ego.slope_variance = width_variance, center_variance, 0.0


@compile_function
def count_measured_boundaries(ego: EgoState, tracks: Tracks) -> tuple[int, int]:
    """Return how many lines and how many edges define the lane and are measured in this frame."""
    line_count = edge_count = 0
    for line in range(len(tracks)):
        if ego.is_defined and line in (ego.left_line, ego.right_line) and tracks[line].is_measured:
            line_count, edge_count = (
                line_count + (not tracks[line].is_edge),
                edge_count + tracks[line].is_edge,
            )
    return line_count, edge_count
