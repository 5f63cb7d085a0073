"""The road filter with its tracks: data association, the innovation test and re-initialization."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from lane_unet_ros.decoding.lines import LineRecords
from lane_unet_ros.decoding.markings import NO_POINT
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.jit import Matrix, compile_kernel
from lane_unet_ros.records import NO_INDEX, Record
from lane_unet_ros.tracking.measurement_model import locate_observations
from lane_unet_ros.tracking.observations import Observations, compute_ray
from lane_unet_ros.tracking.profiles import PROFILES
from lane_unet_ros.tracking.road_filter import create_road, predict_road, restate_road, unpack_motion
from lane_unet_ros.tracking.road_model import (
    LINE_SIZE,
    MAX_LINE_COUNT,
    MEAN_PITCH,
    PITCH,
    SHARED_SIZE,
    STATIONS_M,
    compute_direction,
)
from lane_unet_ros.tracking.road_state import RoadBuffer
from lane_unet_ros.tracking.road_update import update_road
from lane_unet_ros.tracking.track_state import TRACK, Tracks
from lane_unet_ros.tracking.tracks import (
    BOUNDARY_SLOPE_STD,
    EDGE_SLOPE_STD,
    accept_fit,
    associate_detections,
    match_offsets,
)

# A frame fails the innovation test past either of these, and is then also fitted without the filter's memory.
_MAX_INNOVATION = 60.0
_MAX_OUTLIER_RATIO = 0.25
# That fit replaces the filter if it has few outliers; after a large innovation, if it has about as many.
_GOOD_OUTLIER_RATIO, _EQUAL_OUTLIER_RATIO, _OUTLIER_MARGIN = 0.1, 1.5, 0.02
_REFIT_INTERVAL_S = 0.25  # after a refit that was no better
_LONE_LINE_TIMEOUT_S = 0.15  # any single line fits by itself, so it must disagree for this long

_HORIZON_ABOVE_LINES_RAD = 0.02
_MAX_VANISHING_TURN_RAD = 0.2  # in a tighter bend, the vanishing point is no guide to the pitch
_TURN_STATION = int(STATIONS_M.searchsorted(30.0))


class FrameInputs(NamedTuple):
    detections: np.ndarray  # (N,) LINE
    points: np.ndarray  # (N, R) OBSERVATION
    vehicle_from_pixel: np.ndarray
    vanishing_point: tuple[float, float]  # view pixels; NO_POINT if the lines have none
    top_point: tuple[float, float]  # straight ahead, on the lines' farthest row
    stamp: float


class _Hypothesis(NamedTuple):
    road: RoadBuffer
    tracks: Tracks
    lines: np.ndarray  # each detection's index in `tracks`, or NO_INDEX
    # From `update_road`.
    residuals: np.ndarray
    fits: np.ndarray
    outlier_ratio: float
    innovation: float


class LineTracker:
    """`tracks[i]` is line i of `road`, for i below `line_count`."""

    def __init__(self) -> None:
        self._last_id = 0
        self.is_pitch_known, self.profile = False, PROFILES["road"]
        self.tracks = np.zeros(MAX_LINE_COUNT, TRACK)
        self.reset(Mount(1.0), None, 0.0)

    def reset(self, mount: Mount, motion: Motion | None, yaw_std: float) -> None:
        """Drop all tracks. Ids are never reused."""
        self._mount, self._motion, self._yaw_std = mount, motion, yaw_std
        self.road, self.line_count = (
            create_road(mount, self.profile, motion, self.is_pitch_known, yaw_std, 0.0),
            0,
        )
        self._is_refit_requested = False
        self._next_refit_stamp, self._disagreement_stamp = -math.inf, math.inf

    def restate_tracks(self, mount: Mount) -> None:
        restate_road(self.road, self._mount, mount)
        self._mount, self.tracks["offset"][: self.line_count] = mount, _get_offsets(self.road)

    def predict_tracks(
        self, dt: float, motion: Motion | None, yaw_std: float, is_odometry_rejected: bool
    ) -> None:
        if self._motion and is_odometry_rejected:  # the filter's memory has the wrong odometry in it
            self._is_refit_requested = True
        self._motion, self._yaw_std = motion, yaw_std
        predict_road(self.road, self.tracks, dt, yaw_std, *unpack_motion(motion))

    def update_tracks(self, frame: FrameInputs, hold_time: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the points' residuals and the detections' tracks, or None with no track."""
        pitch, stations, lines, count = _associate_frame(self.road, self.tracks, *frame, self.is_pitch_known)
        if not (count or self.line_count):
            return None
        if not self.line_count:
            _set_boundaries(self.tracks, lines, [_rank_detection(each) for each in frame.detections])
        predicted = self.road.copy() if count == 1 else None
        hypothesis = _fit_hypothesis(self.road, self.tracks, frame, stations, lines, not self.line_count)
        if count and self.line_count and (refitted := self._refit_frame(hypothesis, frame, pitch)):
            if predicted is None or frame.stamp - self._disagreement_stamp >= _LONE_LINE_TIMEOUT_S:
                hypothesis, self._disagreement_stamp = self._keep_identities(refitted), math.inf
            else:
                no_lines = np.full_like(lines, NO_INDEX)
                hypothesis = _fit_hypothesis(predicted, self.tracks, frame, stations, no_lines, False)

        self.road, self.tracks = road, tracks = hypothesis.road, hypothesis.tracks
        self.line_count, self._last_id = accept_fit(
            road,
            tracks,
            frame.detections,
            hypothesis.lines,
            hypothesis.fits,
            frame.stamp,
            hold_time,
            self._last_id,
        )
        return hypothesis.residuals, hypothesis.lines

    def _refit_frame(self, tracked: _Hypothesis, frame: FrameInputs, pitch: float) -> _Hypothesis | None:
        """Return a fit of this frame alone, if `tracked` fails the innovation test and that fit is better."""
        is_surprising = self._is_refit_requested or tracked.innovation > _MAX_INNOVATION
        self._is_refit_requested = False
        if not is_surprising and (
            tracked.outlier_ratio < _MAX_OUTLIER_RATIO or frame.stamp < self._next_refit_stamp
        ):
            self._disagreement_stamp = math.inf
            return None

        mean_pitch = tracked.road["state"][MEAN_PITCH]
        road = create_road(
            self._mount, self.profile, self._motion, self.is_pitch_known, self._yaw_std, mean_pitch
        )
        road["state"][PITCH] = pitch
        # The refit has the tracked hypothesis's lines, in their roles.
        tracks, detections = np.zeros_like(self.tracks), frame.detections.copy()
        detections["is_confident"] = tracked.lines != NO_INDEX
        frame = frame._replace(detections=detections, points=frame.points.copy(), vanishing_point=NO_POINT)
        _, stations, lines, count = _associate_frame(road, tracks, *frame, True)
        if count:
            _set_boundaries(tracks, lines, tracked.tracks["slope_std"][tracked.lines].tolist())
            refitted = _fit_hypothesis(road, tracks, frame, stations, lines, True)
            equal_ratio = _EQUAL_OUTLIER_RATIO * tracked.outlier_ratio + _OUTLIER_MARGIN
            if refitted.outlier_ratio <= (equal_ratio if is_surprising else _GOOD_OUTLIER_RATIO):
                self._disagreement_stamp = min(self._disagreement_stamp, frame.stamp)
                return refitted
        self._next_refit_stamp = frame.stamp + _REFIT_INTERVAL_S
        return None

    def _keep_identities(self, refitted: _Hypothesis) -> _Hypothesis:
        """Replace the refit's tracks with those that had their offsets on the last frame."""
        offsets, previous = _get_offsets(refitted.road), self.tracks["offset"][: self.line_count].copy()
        for new, old in enumerate(
            match_offsets(offsets, refitted.tracks, self.tracks, previous, self._mount.height)
        ):
            if old != NO_INDEX:
                refitted.tracks[new] = self.tracks[old]
        for name in (
            "previous_direction",
            "predicted_direction",
            "predicted_ahead_heading",
            "heading_step_std",
        ):
            refitted.road[name] = self.road[name]
        return refitted


def _fit_hypothesis(
    road: RoadBuffer,
    tracks: np.ndarray,
    frame: FrameInputs,
    stations: np.ndarray,
    lines: np.ndarray,
    is_initializing: bool,
) -> _Hypothesis:
    return _Hypothesis(
        road, tracks, lines, *update_road(road, tracks, frame.points, stations, lines, is_initializing)
    )


def _get_offsets(road: RoadBuffer) -> np.ndarray:
    return road["state"][SHARED_SIZE : SHARED_SIZE + LINE_SIZE * road["line_count"] : LINE_SIZE].copy()


def _rank_detection(detection: Record) -> tuple[bool, bool, int]:
    """Return a key that is least for the detections most likely to bound the ego lane."""
    return not detection["has_paint"], not detection["is_edge"], abs(detection["slot_position"])


def _set_boundaries(tracks: np.ndarray, lines: np.ndarray, ranks: list[Any]) -> None:
    """Give the boundaries' prior to the tracks of the detections with the least rank."""
    ranked = [(rank, line) for rank, line in zip(ranks, lines, strict=True) if line != NO_INDEX]
    for rank, line in ranked:
        if rank == min(ranked)[0]:
            tracks[line]["slope_std"] = EDGE_SLOPE_STD if tracks[line]["is_edge"] else BOUNDARY_SLOPE_STD


@compile_kernel
def _associate_frame(
    buffer: RoadBuffer,
    tracks: Tracks,
    detections: LineRecords,
    points: Observations,
    vehicle_from_pixel: Matrix,
    vanishing_point: tuple[float, float],
    top_point: tuple[float, float],
    stamp: float,
    is_pitch_known: bool,
) -> tuple[float, np.ndarray, np.ndarray, int]:
    """Guess the pitch and locate the points. Return it, the reference curve and the association."""
    road = buffer[()]
    turn, _ = compute_direction(road.state, _TURN_STATION)
    if math.isfinite(vanishing_point[0]) and abs(turn) < _MAX_VANISHING_TURN_RAD:
        forward, _, up = compute_ray(vehicle_from_pixel, *vanishing_point)
        road.state[PITCH] = math.atan2(up, forward)
    elif not (road.line_count or is_pitch_known):
        forward, _, up = compute_ray(vehicle_from_pixel, *top_point)
        road.state[PITCH] = math.atan2(up, forward) + _HORIZON_ABOVE_LINES_RAD
    stations = locate_observations(points, road)
    lines, count = associate_detections(road, tracks, detections, points, stamp)
    return road.state[PITCH], stations, lines, count
