"""One frame's tracking: predict, update, select the ego lane, and describe the road."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lane_unet_ros.decoding.edges import decode_edges
from lane_unet_ros.decoding.lines import LINE
from lane_unet_ros.decoding.markings import MarkingMeasurements
from lane_unet_ros.decoding.polylines import fit_polylines
from lane_unet_ros.decoding.prediction import Prediction
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.jit import compile_kernel, load_kernels
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.result import EGO_SOURCES, EGO_STATUSES, LANE_CHANGES, Centerline, Curve, Ego, Road
from lane_unet_ros.settings import Settings, get_ego_limits
from lane_unet_ros.tracking.calibration_state import CalibrationState
from lane_unet_ros.tracking.departure import DEPARTURE_TIME_S, compute_crossing_times, detect_lane_change
from lane_unet_ros.tracking.edges import EDGE_POSITIONS, compute_edge_rays, estimate_edges
from lane_unet_ros.tracking.ego_lane import forget_divergence, select_lane
from lane_unet_ros.tracking.ego_state import EGO_STATE, EgoBuffer, count_measured_boundaries
from lane_unet_ros.tracking.frame_comparison import compare_frames
from lane_unet_ros.tracking.lane_geometry import CENTERLINE, EGO, fit_curves, validate_lane
from lane_unet_ros.tracking.line_estimates import create_lanes, describe_tracks
from lane_unet_ros.tracking.line_tracker import FrameInputs, LineTracker
from lane_unet_ros.tracking.model_errors import update_symptoms
from lane_unet_ros.tracking.observations import (
    OBSERVATION,
    get_reference_focal_px,
    observe_lines,
    set_road_shifts,
)
from lane_unet_ros.tracking.odometry import OdometryMonitor
from lane_unet_ros.tracking.profiles import PROFILES
from lane_unet_ros.tracking.road_estimate import MountObservation, RoadEstimate
from lane_unet_ros.tracking.road_model import PITCH
from lane_unet_ros.tracking.road_state import RoadBuffer
from lane_unet_ros.tracking.track_state import Tracks

_MAX_STAMP_GAP_S = 1.0  # after a longer gap between stamps, tracks start anew
_KEEP_CONFIDENCE_RATIO = 0.7  # of min_confidence: enough to keep a track, though not to start one
_ONE_LINE_YAW_STD_RAD = 0.012  # a yaw that is less certain than this is measured from a single line too
_MAX_HEIGHT_CHANGE_RATIO = 0.02  # past this, the tracked width no longer applies
_NOMINAL_WIDTH_LIMITS_HEIGHTS = (0.8, 5.0)  # of the ego lane, with no metres
_EDGE_DETECTIONS = np.zeros(len(EDGE_POSITIONS), LINE)
_EDGE_DETECTIONS["slot_position"] = EDGE_POSITIONS
_EDGE_DETECTIONS[["confidence", "is_confident", "is_edge"]] = 1.0, True, True


def get_min_decoded_confidence(settings: Settings) -> float:
    return float(settings["min_confidence"]) * _KEEP_CONFIDENCE_RATIO


class Tracker:
    """Its lengths and speeds are divided by `compute_length_scale` of the mount's height."""

    def __init__(self, settings: Settings) -> None:
        load_kernels()
        self.settings = settings
        self.odometry = OdometryMonitor()
        self._lines, self._ego = LineTracker(), np.zeros((), EGO_STATE)
        self._stamp, self._scale, self._lane_index = -math.inf, 1.0, 0
        self._inputs: tuple[Mount, View, bool, Settings] | None = None  # of the last `_configure`
        self._mount = Mount(1.0)  # divided by the scale
        self._vehicle_from_pixel, self._focal_px = np.eye(3), 1.0

    def reset(self) -> None:
        """Start anew at the next frame. Ids are never reused."""
        self._stamp, self._lane_index = -math.inf, 0

    def update_tracks(
        self,
        prediction: Prediction,
        markings: MarkingMeasurements,
        calibration: CalibrationState,
        stamp: float,
        motion: Motion | None,
    ) -> RoadEstimate:
        view, is_metric, hold_time = (
            prediction.view,
            calibration.is_metric,
            self.settings["tracking.hold_time"],
        )
        if self._inputs != (calibration.mount, view, is_metric, self.settings):
            self._configure(calibration.mount, view, is_metric)
        lines, scale = self._lines, self._scale
        is_finite = motion is not None and math.isfinite(motion.speed + motion.yaw_rate)
        motion = Motion(motion.speed / scale, motion.yaw_rate) if motion and is_finite else None
        trusted_motion = self.odometry.select_motion(motion, lines.profile, prediction.model_input, stamp)
        if not is_metric:
            motion = trusted_motion = None
        dt = self._predict_road(calibration, stamp, trusted_motion)
        self._update_road(prediction, markings, is_metric)
        polylines = fit_polylines(prediction.lines, markings, view)

        ego, road, tracks = self._ego, lines.road, lines.tracks
        (measured_count, lane_change), (paired_count, jump, heading_change, curvature, values) = (
            _update_ego_lane(ego, road, tracks, dt)
        )
        observation = None
        is_yaw_unverified = calibration.is_pitch_known and calibration.yaw_variance > _ONE_LINE_YAW_STD_RAD**2
        if paired_count >= (1 if is_yaw_unverified else 2) and dt:
            if motion and paired_count == 2:
                self.odometry.check_turn(motion, dt, heading_change, curvature)
            if self.odometry.is_moving and not self.odometry.is_suspect:
                observation = MountObservation._make((dt, *values, trusted_motion is not None))
        # The calibrator learns of a jump only after this frame.
        yaw_variance, state = calibration.yaw_variance + jump**2, road["state"].copy()

        descriptions, coefficients, covariances, points, verdict = _describe_road(
            ego, road, tracks, yaw_variance, scale, stamp, hold_time
        )
        status_index, source_index, point_count, range_x, offset_fraction, lateral_velocity = verdict
        status = EGO_STATUSES[status_index] if is_metric else "no_calibration"
        lane = centerline = left_time = right_time = None
        if status == "valid":
            offset, heading, curvature, width = coefficients[EGO].tolist()
            lane = Ego(offset, heading, curvature, width, covariances[EGO])
            curve = Curve(coefficients[CENTERLINE], (0.0, range_x), covariances[CENTERLINE])
            centerline = Centerline(curve, points[:point_count])
            left_time, right_time = compute_crossing_times(
                lane,
                lateral_velocity if dt and self.odometry.is_moving else 0.0,
                self.settings["vehicle_width"],
            )
        self._lane_index += lane_change
        summary = Road(
            status,
            EGO_SOURCES[source_index] if lane else "none",
            range_x if lane else None,
            offset_fraction if math.isfinite(offset_fraction) else None,
            left_time,
            right_time,
            left_time is not None and left_time < DEPARTURE_TIME_S,
            right_time is not None and right_time < DEPARTURE_TIME_S,
            LANE_CHANGES[lane_change],
            self._lane_index,
            self.odometry.status,
        )
        metric_mount = self._mount if is_metric else None
        return RoadEstimate(
            *create_lanes(
                descriptions,
                coefficients,
                covariances,
                *polylines,
                markings.has_color,
                state,
                scale,
                calibration,
            ),
            summary,
            partial(estimate_edges, prediction.outputs, view, metric_mount, state, yaw_variance, scale),
            lane,
            centerline,
            state.item(PITCH) if lines.line_count else 0.0,
            measured_count == 2,
            observation,
            jump,
        )

    def _configure(self, real_mount: Mount, view: View, is_metric: bool) -> None:
        """Derive all that changes only with these arguments or with the settings."""
        self._inputs = real_mount, view, is_metric, dict(self.settings)
        self._lines.profile = profile = PROFILES[self.settings["profile"]]
        self._scale = scale = profile.compute_length_scale(real_mount.height)
        mount = replace(
            real_mount, height=real_mount.height / scale, x=real_mount.x / scale, y=real_mount.y / scale
        )
        if abs(mount.height / self._mount.height - 1) > _MAX_HEIGHT_CHANGE_RATIO:
            self._ego = np.zeros((), EGO_STATE)
            self._lines.tracks["center_distance"] = math.inf
        self._lines.restate_tracks(mount)
        self._mount = mount
        self._set_lane_limits(is_metric)
        self._vehicle_from_pixel = np.ascontiguousarray(view.vehicle_from_pixel(mount))
        self._focal_px = get_reference_focal_px(view.pinhole)

    def _predict_road(self, calibration: CalibrationState, stamp: float, motion: Motion | None) -> float:
        """Restart or advance the filter, as the stamp requires. Return the time step."""
        lines, dt, yaw_std = self._lines, stamp - self._stamp, math.sqrt(calibration.yaw_variance)
        self._stamp, lines.is_pitch_known = stamp, calibration.is_pitch_known
        if not 0 <= dt <= _MAX_STAMP_GAP_S:
            self._ego, lines.line_count, dt = np.zeros((), EGO_STATE), 0, 0.0
            self._set_lane_limits(calibration.is_metric)
        if lines.line_count:
            lines.predict_tracks(dt, motion, yaw_std, self.odometry.status == "rejected")
        else:
            lines.reset(self._mount, motion, yaw_std)
        return dt

    def _update_road(self, prediction: Prediction, markings: MarkingMeasurements, is_metric: bool) -> None:
        """Fit this frame's lines, and its edges where the lines give no lane."""
        view, settings, vehicle_from_pixel = prediction.view, self.settings, self._vehicle_from_pixel
        detections = prediction.lines.records
        points = observe_lines(detections, markings.sections, vehicle_from_pixel, self._focal_px)
        needs_edges = settings["ego.use_edges"] and is_metric and not self._has_lane_from_lines(detections)
        if needs_edges and (edges := decode_edges(prediction.outputs, view)):
            points = np.concatenate(
                [points, compute_edge_rays(edges, vehicle_from_pixel, view)], dtype=OBSERVATION
            )
            detections = np.concatenate([detections, _EDGE_DETECTIONS], dtype=LINE)
        top_point = view.pinhole.cx, markings.top_row
        frame = FrameInputs(
            detections, points, vehicle_from_pixel, markings.vanishing_point, top_point, self._stamp
        )
        fit = self._lines.update_tracks(frame, settings["tracking.hold_time"])
        if fit and is_metric:  # through an unknown lens, the fitted road is no better than the lines
            set_road_shifts(markings.sections, *fit, points, view.pinhole.fx)

    def _has_lane_from_lines(self, detections: np.ndarray) -> bool:
        painted = detections["slot_position"][detections["has_paint"]].tolist()
        return (1 in painted and -1 in painted) or bool(painted and self._ego["tracked_width"])

    def _set_lane_limits(self, is_metric: bool) -> None:
        ego, settings, scale = self._ego, self.settings, self._scale
        limits = get_ego_limits(settings)
        if is_metric:
            ego["min_width"], ego["max_width"] = (
                limits.min_width / scale,
                limits.max_width / scale,
            )
            ego["assumed_width"] = (settings["lane_width"] or 0.0) / scale
        else:
            ego["min_width"], ego["max_width"] = (
                limit * self._mount.height for limit in _NOMINAL_WIDTH_LIMITS_HEIGHTS
            )
            ego["assumed_width"] = 0.0
        ego["max_curvature"] = limits.max_curvature * scale


@compile_kernel
def _update_ego_lane(
    ego_buffer: EgoBuffer, road_buffer: RoadBuffer, tracks: Tracks, dt: float
) -> tuple[Any, ...]:
    """Select the lane. Return its count of measured lines and the lane change, then `compare_frames`."""
    ego, road = ego_buffer[()], road_buffer[()]
    select_lane(ego, road, tracks, dt)
    update_symptoms(ego, road, tracks, dt)
    measured_count, _ = count_measured_boundaries(ego, tracks)
    return (measured_count, detect_lane_change(road, tracks)), compare_frames(ego, road, tracks, dt)


@compile_kernel
def _describe_road(
    ego_buffer: EgoBuffer,
    road_buffer: RoadBuffer,
    tracks: Tracks,
    yaw_variance: float,
    scale: float,
    stamp: float,
    hold_time: float,
) -> tuple[Any, ...]:
    """Return the outputs of `describe_tracks`, `fit_curves` and `validate_lane`, and end the frame."""
    ego, road = ego_buffer[()], road_buffer[()]
    coefficients, covariances, points, max_x = fit_curves(ego, road, tracks, yaw_variance)
    verdict = validate_lane(ego, road, tracks, coefficients, covariances, points, max_x, yaw_variance, scale)
    forget_divergence(ego, road)
    return (
        describe_tracks(road, tracks, max_x, scale, stamp, hold_time),
        coefficients,
        covariances,
        points,
        verdict,
    )
