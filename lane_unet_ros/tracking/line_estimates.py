"""Tracks as the lines of a result."""

from __future__ import annotations

import numpy as np

from lane_unet_ros.decoding.lines import classify_marking
from lane_unet_ros.decoding.polylines import clip_polyline
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.mount import Mount, compute_rotation
from lane_unet_ros.jit import compile_function
from lane_unet_ros.records import NO_INDEX, define_record
from lane_unet_ros.result import Curve, Lane
from lane_unet_ros.tracking.calibration_state import CalibrationState
from lane_unet_ros.tracking.road_model import PITCH, VERTICAL_CURVATURE
from lane_unet_ros.tracking.road_state import RoadState
from lane_unet_ros.tracking.track_state import Tracks
from lane_unet_ros.tracking.tracks import MAX_POSITION

_HELD_CONFIDENCE_LOSS = 0.5  # over the hold time
_PROJECTED_POINT_COUNT = 20
_MIN_DEPTH_HEIGHTS = 0.1


_DESCRIPTION = define_record(
    line=int,
    id=int,
    position=int,
    confidence=float,
    is_observed=bool,
    detection_index=int,
    dashed_logit=float,
    yellow_logit=float,
    has_curve=bool,
    near=float,
    far=float,
)


@compile_function
def describe_tracks(
    road: RoadState, tracks: Tracks, max_x: float, scale: float, stamp: float, hold_time: float
) -> np.ndarray:
    """Return the _DESCRIPTION of each track that has a position and can be drawn, from left to right."""
    descriptions, count = np.empty(road.line_count, _DESCRIPTION), 0
    for position in range(MAX_POSITION, -MAX_POSITION - 1, -1):
        for line in range(road.line_count):
            track = tracks[line]
            if track.position == position != 0 and (track.is_usable or track.detection_index != NO_INDEX):
                entry, count = descriptions[count], count + 1
                entry.line, entry.id, entry.position, entry.confidence = (
                    line,
                    track.id,
                    position,
                    track.confidence,
                )
                if track.detection_index == NO_INDEX:
                    entry.confidence *= (
                        1 - _HELD_CONFIDENCE_LOSS * (stamp - track.last_detected_stamp) / hold_time
                    )
                entry.is_observed, entry.detection_index = track.is_observed, track.detection_index
                entry.dashed_logit, entry.yellow_logit = track.dashed_logit, track.yellow_logit
                entry.has_curve, entry.far = track.is_usable, min(track.far, max_x) * scale
                entry.near = min(track.near * scale, entry.far)
    return descriptions[:count]


def create_lanes(
    descriptions: np.ndarray,
    coefficients: np.ndarray,
    covariances: np.ndarray,
    polylines: np.ndarray,
    point_counts: np.ndarray,
    has_color: bool,
    state: np.ndarray,
    scale: float,
    calibration: CalibrationState,
) -> tuple[list[Lane], list[int]]:
    """Return the first fields of `RoadEstimate` from `describe_tracks`, `fit_curves` and `fit_polylines`."""
    lanes, mask_values = [], [0] * len(polylines)
    for (
        line,
        track_id,
        position,
        confidence,
        is_observed,
        index,
        dashed,
        yellow,
        has_curve,
        near,
        far,
    ) in descriptions.tolist():
        curve = Curve(coefficients[line], (near, far), covariances[line])
        if index == NO_INDEX:  # a predicted line is drawn from its curve
            points = _project_curve(curve, state, scale, calibration.view.camera, calibration.mount)
        else:
            points = polylines[index, : point_counts[index]]
        if len(points) >= 2:
            published = curve if has_curve and calibration.is_metric else None
            marking, color = classify_marking(dashed, yellow, has_color)
            lanes.append(Lane(track_id, position, confidence, is_observed, marking, color, points, published))
            if index != NO_INDEX:
                mask_values[index] = len(lanes)
    return lanes, mask_values


def _project_curve(curve: Curve, state: np.ndarray, scale: float, camera: Camera, mount: Mount) -> np.ndarray:
    """Return the source pixels of `curve`. It and `mount` are in real metres."""
    near, far = (max(end - mount.x, mount.height * _MIN_DEPTH_HEIGHTS) for end in curve.range)
    depth = np.geomspace(near, far, _PROJECTED_POINT_COUNT)
    height = state[VERTICAL_CURVATURE] / scale * depth**2 / 2 - mount.height
    points = np.stack([depth, curve.y(depth + mount.x) - mount.y, height], axis=-1)
    rays = points @ compute_rotation(0, state[PITCH], 0) @ mount.vehicle_from_optical
    return clip_polyline(camera.pixels_from_rays(rays), camera)
