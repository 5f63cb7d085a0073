"""Track management. Identity and position come from a line's offset, not from the network's slot."""

from __future__ import annotations

import math

import numpy as np

from lane_unet_ros.decoding.lines import LineRecords
from lane_unet_ros.jit import IndexVector, Vector, compile_function, compile_kernel
from lane_unet_ros.records import NO_INDEX, Record
from lane_unet_ros.tracking.frame_fit import LineFits
from lane_unet_ros.tracking.observations import Observations
from lane_unet_ros.tracking.road_filter import add_line, remove_line
from lane_unet_ros.tracking.road_model import MAX_LINE_COUNT
from lane_unet_ros.tracking.road_state import RoadBuffer, RoadState, get_offset
from lane_unet_ros.tracking.track_state import Tracks

# Distances are in camera heights, which scale with the lanes even when the height is unknown.
_GATE_HEIGHTS = 0.65  # a detection this near to a track is that track
_GATE_GROWTH = 0.1  # of the detection's offset
_DUPLICATE_HEIGHTS = 0.85  # a predicted track this near to an observed one is the same line
_NEXT_LANE_HEIGHTS = 1.6  # a line further off than this may belong to the next lane
_CONFIRMATION_S = 0.09  # a track that was observed for less is not predicted
_NEIGHBOR_CONFIRMATION_S, _CLEARER_SUPPORT_RATIO = 0.5, 1.5
MAX_POSITION = 2
_MAX_LINE_OUTLIER_RATIO = 0.6
_ATTRIBUTE_TIME_CONSTANT_S = 0.4

# How far from parallel to the road a track may run, as the standard deviation of its slope, by its role.
BOUNDARY_SLOPE_STD = 1.5e-4  # it defines the ego lane
SUPPORT_SLOPE_STD = 1.5e-3  # it is the next line beyond the only such boundary
EDGE_SLOPE_STD = 3e-3  # a road edge that defines the ego lane
DIVERGING_SLOPE_STD = 0.04


@compile_kernel
def match_offsets(
    offsets: Vector, candidates: Tracks, tracks: Tracks, expected: Vector, camera_height: float
) -> np.ndarray:
    """Return the track, or NO_INDEX, of each of the `candidates` at `offsets`, nearest first.

    `expected` has the tracks' offsets. Lines match lines, edges match edges, and NaN matches nothing.
    """
    matches, is_taken = np.full(len(offsets), NO_INDEX), np.zeros(len(expected))
    while True:
        nearest, best_index, best_line = _GATE_HEIGHTS * camera_height, NO_INDEX, NO_INDEX
        for index in range(len(offsets)):
            for line in range(len(expected)):
                distance = abs(offsets[index] - expected[line]) - _GATE_GROWTH * abs(offsets[index])
                is_free = matches[index] == NO_INDEX and not is_taken[line]
                if distance < nearest and is_free and candidates[index].is_edge == tracks[line].is_edge:
                    nearest, best_index, best_line = distance, index, line
        if best_index == NO_INDEX:
            return matches
        matches[best_index], is_taken[best_line] = best_line, 1


@compile_function
def _measure_offsets(points: Observations, detections: LineRecords, camera_height: float) -> np.ndarray:
    """Return each detection's lateral offset, mostly from its nearest points.

    It is NaN with no points, and for the less confident of two detections on one line.
    """
    offsets = np.empty(len(points))
    for index in range(len(points)):
        total = total_weight = 0.0
        for point in points[index]:
            if point.inverse_std > 0:
                weight = (point.inverse_std / point.depth) ** 2
                total, total_weight = total + weight * point.offset, total_weight + weight
        offsets[index] = total / total_weight
    distinct = offsets.copy()
    for index in range(len(points)):
        for other in range(len(points)):
            if (
                abs(offsets[index] - offsets[other]) < _GATE_HEIGHTS * camera_height
                and detections[other].is_edge == detections[index].is_edge
                and detections[other].confidence > detections[index].confidence
            ):
                distinct[index] = np.nan
    return distinct


@compile_function
def associate_detections(
    road: RoadState, tracks: Tracks, detections: LineRecords, points: Observations, stamp: float
) -> tuple[np.ndarray, int]:
    """Start tracks for new lines. Return each detection's track or NO_INDEX, and how many have one."""
    offsets, expected = _measure_offsets(points, detections, road.camera_height), np.empty(road.line_count)
    for line in range(road.line_count):
        expected[line] = get_offset(road, line)
    lines, count = match_offsets(offsets, detections, tracks, expected, road.camera_height), 0
    for index in range(len(detections)):
        detection = detections[index]
        is_new = lines[index] == NO_INDEX and detection.is_confident and math.isfinite(offsets[index])
        if is_new and road.line_count < MAX_LINE_COUNT:
            lines[index], track = road.line_count, tracks[road.line_count]
            track.first_stamp = track.last_detected_stamp = stamp
            track.last_measured_stamp, track.center_distance = -np.inf, np.inf
            track.dashed_logit, track.yellow_logit = detection.dashed_logit, detection.yellow_logit
            track.is_edge, track.slope_std = detection.is_edge, road.outer_slope_std
            track.id, track.side, track.support, track.is_measured = 0, 0, 0.0, False
            track.has_had_clear_paint = False
            add_line(road, offsets[index])
        count += lines[index] != NO_INDEX
    return lines, count


@compile_function
def _update_tracks(
    road: RoadState,
    tracks: Tracks,
    detections: LineRecords,
    lines: IndexVector,
    fits: LineFits,
    stamp: float,
    last_id: int,
) -> int:
    """Update the tracks from `detections` and `fits`. New ones get ids after `last_id`; return the last."""
    for line in range(road.line_count):
        track = tracks[line]
        track.previous_offset = track.offset if track.is_measured else np.nan
        track.offset = get_offset(road, line)
        track.detection_index, track.is_observed, track.is_measured = NO_INDEX, False, False
    for index in range(len(lines)):
        if lines[index] == NO_INDEX:
            continue
        track, detection, fit = tracks[lines[index]], detections[index], fits[index]
        if not track.id:
            track.id = last_id = last_id + 1
            track.support = fit.support
        gain = 1 - math.exp((track.last_detected_stamp - stamp) / _ATTRIBUTE_TIME_CONSTANT_S)
        track.dashed_logit += gain * (detection.dashed_logit - track.dashed_logit)
        track.yellow_logit += gain * (detection.yellow_logit - track.yellow_logit)
        track.support += gain * (fit.support - track.support)
        track.detection_index, track.last_detected_stamp = index, stamp
        track.has_had_clear_paint |= detection.has_clear_paint
        track.is_observed = detection.has_paint and track.has_had_clear_paint
        track.confidence, track.slot_position = detection.confidence, detection.slot_position
        if fit.near < fit.far > 0 and fit.outlier_ratio < _MAX_LINE_OUTLIER_RATIO:
            track.near, track.far, track.outlier_ratio = fit.near, fit.far, fit.outlier_ratio
            track.is_measured, track.last_measured_stamp = True, stamp
    return last_id


@compile_function
def _is_track_expired(road: RoadState, tracks: Tracks, track: Record, stamp: float, hold_time: float) -> bool:
    if not math.isfinite(track.offset):  # rounding has left the filter's information matrix indefinite
        return True
    if track.detection_index != NO_INDEX:
        return False
    for line in range(road.line_count):
        other = tracks[line]
        is_near = abs(track.offset - other.offset) < _DUPLICATE_HEIGHTS * road.camera_height
        if is_near and other.detection_index != NO_INDEX and other.is_edge == track.is_edge:
            return True
    return (
        stamp - track.last_detected_stamp >= hold_time
        or track.last_detected_stamp - track.first_stamp < _CONFIRMATION_S
    )


@compile_function
def _is_unconfirmed(road: RoadState, tracks: Tracks, track: Record) -> bool:
    """Return whether `track` is new, and within a lane of a clearer line: perhaps an arrow or a crack."""
    if track.last_detected_stamp - track.first_stamp >= _NEIGHBOR_CONFIRMATION_S:
        return False
    clearer_count = 0
    for line in range(road.line_count):
        other = tracks[line]
        clearer_count += (
            not other.is_edge
            and other.first_stamp < track.first_stamp
            and other.support > _CLEARER_SUPPORT_RATIO * track.support
            and abs(other.offset - track.offset) < _NEXT_LANE_HEIGHTS * road.camera_height
        )
    return clearer_count > 0


@compile_function
def _assign_positions(road: RoadState, tracks: Tracks) -> None:
    is_straddling = False
    for line in range(road.line_count):
        track = tracks[line]
        track.position = 0
        is_straddling |= not track.is_edge and abs(track.offset) < _GATE_HEIGHTS * road.camera_height
    for side in (1, -1):
        for rank in range(1, MAX_POSITION + 1):
            nearest, distance = NO_INDEX, np.inf
            for line in range(road.line_count):
                track = tracks[line]
                is_candidate = not (track.is_edge or track.position) and (track.offset > 0) == (side > 0)
                if is_candidate and abs(track.offset) < distance and not _is_unconfirmed(road, tracks, track):
                    nearest, distance = line, abs(track.offset)
            # The nearest line is not the ego line if it lies a lane away and the network agrees.
            # With a line under the vehicle, though, the network may count from either side of it.
            if nearest != NO_INDEX and not (
                rank == 1
                and tracks[nearest].slot_position == 2 * side
                and not is_straddling
                and distance > _NEXT_LANE_HEIGHTS * road.camera_height
            ):
                tracks[nearest].position = side * rank


@compile_kernel
def accept_fit(
    buffer: RoadBuffer,
    tracks: Tracks,
    detections: LineRecords,
    lines: IndexVector,
    fits: LineFits,
    stamp: float,
    hold_time: float,
    last_id: int,
) -> tuple[int, int]:
    """Update the tracks, remove the expired ones and assign positions. Return their count and the last id."""
    road = buffer[()]
    last_id = _update_tracks(road, tracks, detections, lines, fits, stamp, last_id)
    for line in range(road.line_count - 1, -1, -1):
        track = tracks[line]
        track.is_usable = track.is_measured or stamp - track.last_measured_stamp < hold_time
        if _is_track_expired(road, tracks, track, stamp, hold_time):
            remove_line(road, line)
            tracks[line] = tracks[road.line_count]
    _assign_positions(road, tracks)
    return road.line_count, last_id
