"""Chooses the boundaries that define the ego lane: both, or one of them and the tracked width.

In one frame, a boundary that leaves for an exit looks like a dip in the road or a pitching body. It is told
apart by a third line, or by the width beside the vehicle. Until then, the ambiguity is in the covariance.
"""

from __future__ import annotations

import math

import numpy as np

from lane_unet_ros.jit import IndexVector, compile_function
from lane_unet_ros.records import NO_INDEX, Record
from lane_unet_ros.tracking.edge_lane import record_center, select_edge_lane
from lane_unet_ros.tracking.ego_state import (
    EgoState,
    compute_width_scale,
    count_measured_boundaries,
    define_lane,
)
from lane_unet_ros.tracking.road_filter import reset_state
from lane_unet_ros.tracking.road_model import (
    DIVERGENCE_LENGTH_M,
    HEAVE,
    MEAN_PITCH,
    PITCH,
    QUADRATIC,
    SLOPE,
    VERTICAL_CURVATURE,
    get_line_state,
)
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks
from lane_unet_ros.tracking.tracks import (
    BOUNDARY_SLOPE_STD,
    DIVERGING_SLOPE_STD,
    EDGE_SLOPE_STD,
    MAX_POSITION,
    SUPPORT_SLOPE_STD,
)

# Lateral distances here are a road's, and are multiplied by `compute_width_scale`.
_MAX_WIDTH_SLOPE = 0.004  # the tracked width follows the measured one at up to this rate
_SETTLING_DISTANCE_M = 8.0  # and freely for this distance after it is first measured
_WIDENED_M, _NARROWED_M, _REJOINED_M = 0.16, 0.35, 0.08  # the measured width against the tracked one
# Two boundaries whose distance stays within a tolerance for so long define the lane, whatever its old width.
_PARALLEL_DISTANCE_M, _PARALLEL_TOLERANCE_M = 15.0, 0.1
# A much wider lane must hold for longer: the old lane is safe inside it, and a kerb may pass for a line.
_WIDER_DISTANCE_M = 150.0
_WIDER_AGE_RATIO = 3.0  # but not for longer than this times the distance for which the old width has held
# A crack in a line's gap can narrow the lane. A width that had held for so long is taken back at once.
_ESTABLISHED_DISTANCE_M, _FORMER_TOLERANCE_M = 50.0, 0.15
_WIDTH_STD_M, _WIDTH_NOISE = 0.03, 0.008  # of the tracked width, and its growth per square root of a metre
_MAX_WIDTH_STD_M = 0.5  # past this, the tracked width is forgotten
_ASSUMED_WIDTH_STD_RATIO = 0.08  # of `lane_width`
_MAX_CENTER_RATIO = 0.6  # of the width: further off, the vehicle is not in that lane

# Widening is the relative growth of the distance between two lines, from the vehicle to the lookahead.
_LOOKAHEAD_M = 30.0
_EXIT_WIDENING, _PARALLEL_WIDENING = 0.1, 0.04
_NOISE_WIDENING = 0.03
_HILL_LENGTH_M = 80.0  # over which the vertical curvature is averaged, to tell its sudden changes
_AMBIGUITY_RATIO = 0.3  # of the error that the other explanation would mean: a standard deviation
_EXIT_AMBIGUITY_RATIO = 0.5
_USUAL_POSE_WIDENING = 0.15  # from the body's pitching; more than this may be a wrong line instead
_UNUSUAL_POSE_LEVER_M = 12.0  # a wrong heading turns the lane about the paint that is measured best
_MAX_AMBIGUITY_M = 0.1
_MAX_EXIT_AMBIGUITY_M = 0.22  # where the boundary that is kept may be an exit's
_DISPLACEMENT_UNIT_M = 0.1  # a boundary that has moved this far is as suspect as a solid one
_FAINT_SUPPORT_RATIO = 0.1  # a line with this little of another's support cannot show that the other diverges
_THIRD_LINE_SUPPORT_RATIO = 0.2
_FAINT_SUSPICION = 3.0  # outweighs being solid and outermost
_STEEP_EXIT_WIDENING = 0.14  # unless two faint lines together show the lane widening by this much
# An exit's gore follows within this distance, and there the boundary on that side forks again.
_GORE_DISTANCE_M, _GORE_SUSPICION = 120.0, 8.0
MAX_EXIT_ROUGHNESS = 3e-4  # 1/m^2; on a rougher road a false line is likelier than an exit
_OUTER_TAIL_RATIO = 0.8  # of an outer line's divergence, in its prior
_DISTANT_SUSPICION = 100.0  # outweighs any displacement
_RIGHT_SIDE_SUSPICION = 0.25  # breaks a tie


@compile_function
def select_lane(ego: EgoState, road: RoadState, tracks: Tracks, dt: float) -> None:
    """Define the lane after `dt` more seconds, and set each track's `slope_std`."""
    distance = abs(road.speed) * dt
    ego.is_defined = ego.has_found_divergence = False
    ego.tracked_width_variance += _WIDTH_NOISE**2 * distance
    if ego.tracked_width_variance > (_MAX_WIDTH_STD_M * compute_width_scale(ego)) ** 2:
        ego.tracked_width = ego.tracked_width_variance = 0.0
    ego.exit_widening *= math.exp(-distance / _LOOKAHEAD_M)
    pose_widening = 0.0
    if road.line_count:
        hill_change = road.state[VERTICAL_CURVATURE] - ego.mean_vertical_curvature
        is_settling = ego.tracked_width_age < _SETTLING_DISTANCE_M
        ego.mean_vertical_curvature += hill_change * (
            1.0 if is_settling else min(distance / _HILL_LENGTH_M, 1.0)
        )
        pitch_change = road.state[PITCH] - road.state[MEAN_PITCH]
        pose_widening = (pitch_change + hill_change * _LOOKAHEAD_M / 2) * _LOOKAHEAD_M / road.camera_height

    # The usable line at each position; a negative position counts from the end.
    lines = np.full(2 * MAX_POSITION + 1, NO_INDEX)
    for line in range(road.line_count):
        if tracks[line].is_usable and tracks[line].position:
            lines[tracks[line].position] = line
    if lines[1] != NO_INDEX and lines[-1] != NO_INDEX:
        _select_from_pair(ego, road, tracks, lines, distance, pose_widening)
    if not ego.is_defined:
        _select_from_one(ego, road, tracks, lines)
    if count_measured_boundaries(ego, tracks) == (0, 0):
        select_edge_lane(ego, road, tracks)

    ego.center_memory -= distance
    ego.exit_memory -= distance
    if ego.is_defined:
        unusual_widening = max(abs(pose_widening) - _USUAL_POSE_WIDENING, 0.0)
        slope_std = _AMBIGUITY_RATIO * unusual_widening * ego.width / 2 / _LOOKAHEAD_M
        ego.slope_variance = max(ego.slope_variance, slope_std**2)
        ego.center_variance += (slope_std * _UNUSUAL_POSE_LEVER_M) ** 2
        center = ego.shift + (tracks[ego.left_line].offset + tracks[ego.right_line].offset) / 2
        record_center(ego, center)
        for line in range(road.line_count):
            tracks[line].center_distance = tracks[line].offset - center
    _assign_slope_stds(ego, road, tracks, lines)


@compile_function
def forget_divergence(ego: EgoState, road: RoadState) -> None:
    """Forget what a line has suggested of the pose, if this frame has found it to diverge."""
    if ego.has_found_divergence:
        reset_state(road, VERTICAL_CURVATURE, ego.mean_vertical_curvature)
        reset_state(road, HEAVE, 0.0)


@compile_function
def _select_from_pair(
    ego: EgoState, road: RoadState, tracks: Tracks, lines: IndexVector, distance: float, pose_widening: float
) -> None:
    left, right = tracks[lines[1]], tracks[lines[-1]]
    width = left.offset - right.offset
    define_lane(ego, lines[1], lines[-1], 0.0, width, 0.0, 0.0)
    if not ego.min_width <= width <= ego.max_width:
        ego.is_defined = not ego.tracked_width  # it is then reported as implausible
        return
    # The filter takes part of a change of width for the body's heave.
    excess = _track_width(ego, left, right, distance) - road.state[HEAVE] * width
    scale = compute_width_scale(ego)

    side, slope_std = (ego.diverging_id == left.id) - (ego.diverging_id == right.id), 0.0
    if side and tracks[lines[-side]].id != ego.through_id:
        side = 0  # the line that it was found to diverge from is gone
    if side and not _may_have_exits(road) and _is_faint(tracks[lines[-side]], tracks[lines[side]]):
        side = 0
    if not side:
        suspect = _select_suspect_side(ego, road, tracks, lines, pose_widening)
        widening, is_exit = _detect_exit(road, tracks, lines, suspect, pose_widening)
        if is_exit or not -_NARROWED_M < excess / scale < _WIDENED_M:
            side, ego.has_found_divergence = suspect, True
            ego.parallel_distance = -_LOOKAHEAD_M * is_exit  # the exit is still ahead
        # The filter moves the widening from the pitch to the hill and the heave, where it no longer shows.
        ego.exit_widening = widening = max(widening, ego.exit_widening)
        slope_std = _EXIT_AMBIGUITY_RATIO * max(widening - _NOISE_WIDENING, 0.0) * width / 2 / _LOOKAHEAD_M
        ego.center_variance = (_AMBIGUITY_RATIO * excess) ** 2
    elif abs(excess) < _REJOINED_M * scale and (
        ego.parallel_distance > _PARALLEL_DISTANCE_M
        or _is_faint(tracks[lines[-side]], tracks[lines[side]])
        or abs(_compute_widening(road, lines[1], lines[-1])) < _PARALLEL_WIDENING
    ):
        side = 0
    ego.diverging_id, ego.through_id = (tracks[lines[side]].id, tracks[lines[-side]].id) if side else (0, 0)
    if side and excess > 0 and _may_have_exits(road) and _is_solid_outer_line(tracks, lines, side):
        ego.exit_side, ego.exit_memory = side, _GORE_DISTANCE_M
    if not side:
        ego.tracked_width_variance = (_WIDTH_STD_M * scale) ** 2
    elif _define_by_boundary(ego, tracks, lines, -side):
        may_follow_exit = excess > 0 and _may_have_exits(road) and _is_solid_outer_line(tracks, lines, -side)
        is_outweighed = _is_faint(tracks[lines[side]], tracks[lines[-side]])
        max_ambiguity = _MAX_EXIT_AMBIGUITY_M if may_follow_exit and is_outweighed else _MAX_AMBIGUITY_M
        ego.center_variance += min(_AMBIGUITY_RATIO * abs(excess), max_ambiguity * scale) ** 2
    ego.slope_variance = slope_std**2


@compile_function
def _track_width(ego: EgoState, left: Record, right: Record, distance: float) -> float:
    """Move the tracked width towards the measured one, and return what the latter exceeds it by."""
    width = left.offset - right.offset
    if abs(width - ego.parallel_width) > _PARALLEL_TOLERANCE_M * compute_width_scale(ego):
        ego.parallel_width, ego.parallel_distance = width, 0.0
    if not is_either_faint(left, right):  # a crack may run parallel too
        ego.parallel_distance += distance
    is_diverging = ego.diverging_id in (left.id, right.id)
    if not is_diverging:
        ego.tracked_width_age += distance
    if ego.tracked_width_age > _WIDER_DISTANCE_M:
        ego.former_width = 0.0
    if not ego.tracked_width or ego.tracked_width_age < _SETTLING_DISTANCE_M:
        ego.tracked_width = width
    elif is_diverging:
        is_much_wider = width > ego.tracked_width + _NARROWED_M * compute_width_scale(ego)
        wider_distance = min(_WIDER_DISTANCE_M, _WIDER_AGE_RATIO * ego.tracked_width_age)
        required_distance = wider_distance if is_much_wider else _PARALLEL_DISTANCE_M
        is_former = abs(width - ego.former_width) < _FORMER_TOLERANCE_M * compute_width_scale(ego)
        if ego.parallel_distance > (_SETTLING_DISTANCE_M if is_former else required_distance):
            is_established = ego.tracked_width_age > _ESTABLISHED_DISTANCE_M
            if is_former or is_established:
                ego.former_width = 0.0 if is_former else ego.tracked_width
            ego.tracked_width, ego.tracked_width_age = width, ego.parallel_distance
    elif left.center_distance < 0 or 0 < right.center_distance < np.inf:
        # The vehicle has changed lanes. The new width settles, since one frame may be false.
        ego.tracked_width, ego.tracked_width_age, ego.mean_width_length = width, 0.0, 0.0
        ego.former_width = 0.0
    else:
        slope = (width - ego.tracked_width) / _SETTLING_DISTANCE_M
        max_slope = _MAX_WIDTH_SLOPE * compute_width_scale(ego)
        ego.tracked_width += distance * min(max(slope, -max_slope), max_slope)
    return width - ego.tracked_width


@compile_function
def _select_from_one(ego: EgoState, road: RoadState, tracks: Tracks, lines: IndexVector) -> None:
    if not ego.tracked_width:
        ego.tracked_width = ego.assumed_width
        ego.tracked_width_variance = (_ASSUMED_WIDTH_STD_RATIO * ego.assumed_width) ** 2
    if not ego.tracked_width:
        return
    suspect = _select_suspect_side(ego, road, tracks, lines, 0.0)
    for side in (-suspect, suspect):
        if _was_boundary(ego, tracks, lines, side) and _define_by_boundary(ego, tracks, lines, side):
            return
    # The nearest other line, at the distance that it had from the centre. One inside the lane is a crack, or
    # a boundary whose offset is still wrong.
    min_distance = ego.tracked_width / 2 - _NARROWED_M * compute_width_scale(ego)
    nearest, width, variance = np.inf, ego.tracked_width, ego.tracked_width_variance
    for line in lines:
        track = tracks[line]
        if (
            line != NO_INDEX
            and abs(track.offset) < nearest
            and abs(track.center_distance) > min_distance
            and abs(track.offset - track.center_distance) < _MAX_CENTER_RATIO * width
        ):
            nearest = abs(track.offset)
            define_lane(ego, line, line, -track.center_distance, width, variance, 2 * variance)
            if abs(track.position) == 1:  # it may be the boundary after all
                ego.center_variance += (_MAX_AMBIGUITY_M * compute_width_scale(ego)) ** 2


@compile_function
def _was_boundary(ego: EgoState, tracks: Tracks, lines: IndexVector, side: int) -> bool:
    """Return False for a line that was seen elsewhere on its `side` of the last lane, such as a kerb."""
    distance, tolerance = side * tracks[lines[side]].center_distance, _NARROWED_M * compute_width_scale(ego)
    return not 0 < distance < np.inf or abs(distance - ego.tracked_width / 2) < tolerance


@compile_function
def _bounds_vehicle(ego: EgoState, track: Record, side: int) -> bool:
    """Return whether the vehicle is in the lane of the tracked width that has `track` on its `side`."""
    return abs(track.offset - side * ego.tracked_width / 2) <= _MAX_CENTER_RATIO * ego.tracked_width


@compile_function
def _define_by_boundary(ego: EgoState, tracks: Tracks, lines: IndexVector, side: int) -> bool:
    """Define the lane by the line on `side` and the tracked width, if the vehicle is in that lane."""
    line, width, variance = lines[side], ego.tracked_width, ego.tracked_width_variance
    if line == NO_INDEX or not _bounds_vehicle(ego, tracks[line], side):
        return False
    define_lane(ego, line, line, -side * width / 2, width, variance, variance / 4)
    return True


@compile_function
def _select_suspect_side(
    ego: EgoState, road: RoadState, tracks: Tracks, lines: IndexVector, pose_widening: float
) -> int:
    """Return the side whose boundary is less likely to continue the last frame's lane."""
    left_excess = -_RIGHT_SIDE_SUSPICION
    for side in (1, -1):
        if lines[side] == NO_INDEX:
            return side
        track = tracks[lines[side]]
        expected = side * ego.tracked_width / 2
        # Where it was on the last frame, and where it is now: a false detection can move a faint track.
        displacement = max(
            abs(track.center_distance - expected), abs(track.offset - ego.last_center - expected)
        )
        displacement = min(displacement, ego.tracked_width)
        if lines[2 * side] != NO_INDEX and tracks[lines[2 * side]].is_measured:
            # If the line beyond has moved with it, the filter had been following the other boundary.
            outer = tracks[lines[2 * side]]
            gap_change = abs(outer.offset - track.offset - (outer.center_distance - track.center_distance))
            if gap_change < displacement:  # false for a new line, whose distance is infinite
                displacement = gap_change
        suspicion = displacement / (_DISPLACEMENT_UNIT_M * compute_width_scale(ego))
        if _may_have_exits(road):
            suspicion += (track.dashed_logit < 0) + (lines[2 * side] == NO_INDEX)
        else:
            suspicion -= math.log1p(track.support)
        if lines[-side] != NO_INDEX and _is_faint(track, tracks[lines[-side]]):
            is_opposite_exit = (
                pose_widening > _STEEP_EXIT_WIDENING
                and _may_have_exits(road)
                and lines[2 * side] != NO_INDEX
                and _is_solid_outer_line(tracks, lines, -side)
            )
            suspicion += 0.0 if is_opposite_exit else _FAINT_SUSPICION
        if side == ego.exit_side and ego.exit_memory > 0:
            suspicion += _GORE_SUSPICION
        if not _bounds_vehicle(ego, track, side):  # the boundary is lost, and this is the next lane's
            suspicion += _DISTANT_SUSPICION
        left_excess += side * suspicion
    return 1 if left_excess >= 0 else -1


@compile_function
def _is_solid_outer_line(tracks: Tracks, lines: IndexVector, side: int) -> bool:
    return tracks[lines[side]].dashed_logit < 0 and lines[2 * side] == NO_INDEX


@compile_function
def _may_have_exits(road: RoadState) -> bool:
    return road.roughness + road.min_roughness < MAX_EXIT_ROUGHNESS


@compile_function
def _compute_widening(road: RoadState, first_line: int, second_line: int) -> float:
    state, first, second = road.state, get_line_state(first_line), get_line_state(second_line)
    gap, slope = state[first] - state[second], state[first + SLOPE] - state[second + SLOPE]
    slope += (state[first + QUADRATIC] - state[second + QUADRATIC]) * _LOOKAHEAD_M
    return slope * _LOOKAHEAD_M / math.copysign(max(abs(gap), 1.0), gap)


@compile_function
def _detect_exit(
    road: RoadState, tracks: Tracks, lines: IndexVector, side: int, pose_widening: float
) -> tuple[float, bool]:
    """Return the widening that this boundary's exit would explain, and whether a third line confirms it."""
    if not _is_solid_outer_line(tracks, lines, side):
        return 0.0, False
    if lines[-2 * side] == NO_INDEX:
        return pose_widening, False
    # The filter has taken the exit's widening for the pose, so the lane on the other side seems to narrow.
    widening = -_compute_widening(road, lines[-side], lines[-2 * side])
    is_exit = widening > _EXIT_WIDENING and pose_widening > widening / 2
    if tracks[lines[-2 * side]].support < _THIRD_LINE_SUPPORT_RATIO * tracks[lines[side]].support:
        widening = max(widening, pose_widening)  # so weak a third line cannot rule an exit out
    return widening, is_exit and not _is_faint(tracks[lines[-side]], tracks[lines[side]])


@compile_function
def _is_faint(track: Record, other: Record) -> bool:
    return track.support < _FAINT_SUPPORT_RATIO * other.support


@compile_function
def is_either_faint(left: Record, right: Record) -> bool:
    return _is_faint(left, right) or _is_faint(right, left)


@compile_function
def _assign_slope_stds(ego: EgoState, road: RoadState, tracks: Tracks, lines: IndexVector) -> None:
    left, right = (ego.left_line, ego.right_line) if ego.is_defined else (lines[1], lines[-1])
    if left == right == NO_INDEX:
        left = lines[2] if lines[2] != NO_INDEX else lines[-2]
    if NO_INDEX in (left, right):
        left = right = max(left, right)
    for line in range(road.line_count):
        track = tracks[line]
        if line in (left, right) or left == NO_INDEX:
            track.slope_std = EDGE_SLOPE_STD if track.is_edge else BOUNDARY_SLOPE_STD
        elif line in (lines[1], lines[-1]):
            track.slope_std = DIVERGING_SLOPE_STD
        elif track.is_usable and left == right and track.position == 2 * tracks[left].position != 0:
            track.slope_std = SUPPORT_SLOPE_STD  # with one boundary, the line beyond it gives the pitch
        else:
            track.slope_std = _compute_outer_slope_std(road, line)


@compile_function
def _compute_outer_slope_std(road: RoadState, line: int) -> float:
    """Return a prior that widens with the line's own divergence: most outer lines are parallel, a few not."""
    first = get_line_state(line)
    divergence = math.hypot(road.state[first + SLOPE], road.state[first + QUADRATIC] * DIVERGENCE_LENGTH_M)
    return min(math.hypot(road.outer_slope_std, _OUTER_TAIL_RATIO * divergence), DIVERGING_SLOPE_STD)
