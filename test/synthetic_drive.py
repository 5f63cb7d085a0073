"""Drives whose lines come from geometry, not from the network, for exact and quick tests of tracking."""

from dataclasses import dataclass, field, replace

import numpy as np

from lane_unet_ros import Camera, Motion
from lane_unet_ros.calibration.calibrator import MountCalibrator
from lane_unet_ros.calibration.storage import CalibrationStore
from lane_unet_ros.decoding.evidence import weigh_evidence
from lane_unet_ros.decoding.lines import LINE, LINE_POINT, Lines
from lane_unet_ros.decoding.markings import NO_POINT, ROW_STEPS, SECTION, UNFITTED, MarkingMeasurements
from lane_unet_ros.decoding.prediction import Prediction
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.model_spec import ROAD, InputLayout, compute_cell_centres
from lane_unet_ros.rendering.road import Pose, ReferenceLine
from lane_unet_ros.result_builder import build_result
from lane_unet_ros.settings import make_settings
from lane_unet_ros.tracking.tracker import Tracker

FPS = 15
CAMERA = Camera(640, 360, 380, 380, 319.5, 179.5)
MOUNT = Mount(1.4, pitch_deg=4.0, yaw_deg=0.5, x=1.5)
LAYOUT = InputLayout.create(512, 192, 0.2)
START_S = 10.0
_NOISE_PX = 0.15
_ROAD_GRID = (48, 128)


@dataclass(frozen=True)
class Line:
    offset: object  # m, or a function of s
    is_dashed: bool = False
    absent: tuple = (0, 0)  # a range of s
    has_paint: bool = True
    contrast: float = 1.0
    confidence: float = 0.95

    def get_offset(self, s):
        return self.offset(s) if callable(self.offset) else np.full(np.shape(s), self.offset)


@dataclass
class ModelInput:
    view: object
    seed: int

    def read_pixels(self):
        return np.random.default_rng(self.seed).integers(0, 255, (48, 64, 3), np.uint8)


@dataclass
class SyntheticDrive:
    """The ego lane's centre is at t = 0. The tracker sees all lengths multiplied by `scale`."""

    knots: tuple = (0, 2000)
    curvatures: tuple = (0, 0)
    speed: float = 20.0
    lines: tuple = (Line(5.4), Line(1.8, is_dashed=True), Line(-1.8))
    edges: tuple = ()
    settings: dict = field(default_factory=dict)
    get_lateral_position: object = lambda time: 0.1 * np.sin(time)
    get_true_mount: object = lambda time: MOUNT
    convert_motion: object = lambda motion: motion
    scale: float = 1.0

    def __post_init__(self):
        self.reference_line = ReferenceLine([*self.knots, self.knots[-1] + 300], [*self.curvatures, 0])
        given = {"height": MOUNT.height * self.scale, "x": MOUNT.x * self.scale}
        given |= {"pitch_deg": MOUNT.pitch_deg, "yaw_deg": MOUNT.yaw_deg}
        settings = make_settings({f"mount.{name}": value for name, value in given.items()} | self.settings)
        self.store = CalibrationStore()
        self.tracker = Tracker(settings)
        self.calibrator = MountCalibrator(CAMERA, True, LAYOUT, settings, self.store)
        self._rng = np.random.default_rng(0)

    def run(self, duration_s):
        return [self.process_frame(index / FPS) for index in range(round(duration_s * FPS))]

    def compute_true_y(self, time, x, t=0.0):
        pose = self._compute_pose(time)
        points = self.reference_line.vehicle_from_road(
            pose, pose.s + np.arange(-2, 1.3 * x / self.scale + 2, 0.25), t
        )
        return np.interp(x, *points[:, :2].T * self.scale)

    def compute_errors(self, results, x):
        """Return the centreline's errors at `x` and their standard deviations; NaN out of its range."""
        errors, powers = np.full((len(results), 2), np.nan), x ** np.arange(4.0)
        for row, result in zip(errors, results, strict=True):
            if (curve := result.centerline()) and curve.range[1] >= x:
                row[:] = (
                    curve.y(x) - self.compute_true_y(result.stamp, x),
                    np.sqrt(powers @ curve.covariance @ powers),
                )
        return errors.T

    def count_confidently_wrong(self, results, x):
        errors, stds = self.compute_errors(results, x)
        return np.count_nonzero(np.abs(errors) > np.maximum(0.15 * self.scale, 4 * stds))

    def _compute_pose(self, time):
        before, t, after = (self.get_lateral_position(time + step) for step in (-0.01, 0, 0.01))
        return Pose(START_S + self.speed * time, t, np.arctan((after - before) / 0.02 / self.speed))

    def process_frame(self, time):
        pose, calibration = self._compute_pose(time), self.calibrator.get_state(is_tracking=True)
        mount = self.get_true_mount(time)
        mount = replace(mount, pitch_deg=mount.pitch_deg + 0.2 * np.sin(7 * time))
        lines, markings = self._measure_lines(pose, mount, calibration.view)
        outputs = {ROAD: self._draw_road(pose, mount, calibration.view)} if self.edges else {}
        prediction = Prediction(lines, ModelInput(calibration.view, round(pose.s * 100)), outputs)
        turn = (self._compute_pose(time + 0.01).heading - self._compute_pose(time - 0.01).heading) / 0.02
        yaw_rate = self.speed * self.reference_line.get_curvature(pose.s) + turn
        motion = self.convert_motion(Motion(self.speed * self.scale, yaw_rate))
        road = self.tracker.update_tracks(prediction, markings, calibration, time, motion)
        self.calibrator.update_estimate(road, time)
        return build_result(time, road, prediction, calibration, {})

    def _trace_line(self, line, pose, mount, view, rows):
        """Return the line's column and its s on each of `rows`; NaN where it is out of view."""
        s = pose.s + np.geomspace(3, 60, 120)
        points = self.reference_line.vehicle_from_road(pose, s, line.get_offset(s))
        columns, line_rows = view.pinhole.pixels_from_rays(
            mount.rays_from_vehicle(points) @ view.optical_from_view
        ).T
        is_rising = np.logical_and.accumulate(np.diff(line_rows, prepend=np.inf) < 0)
        columns, s = (
            np.interp(-rows, -line_rows[is_rising], each[is_rising], np.nan, np.nan) for each in (columns, s)
        )
        is_seen = (np.abs(columns - LAYOUT.width / 2) < LAYOUT.width / 2) & ~(
            (s > line.absent[0]) & (s < line.absent[1])
        )
        return columns, np.where(is_seen, s, np.nan)

    def _measure_lines(self, pose, mount, view):
        top = view.pinhole.pixels_from_rays(
            mount.rays_from_vehicle(np.array([60.0, 0, 0])) @ view.optical_from_view
        )[1]
        rows, found = top + (LAYOUT.height - 3 - top) * ROW_STEPS, []
        offsets = [line.get_offset(pose.s) - pose.t for line in self.lines]
        for line, offset in zip(self.lines, offsets, strict=True):
            columns, s = self._trace_line(line, pose, mount, view, rows)
            if np.count_nonzero(is_seen := np.isfinite(s)) >= 6:
                position = int(np.sign(offset)) * sum(0 < other * offset <= offset**2 for other in offsets)
                is_painted = is_seen & ((np.nan_to_num(s) % 9 < 4) | (not line.is_dashed)) & line.has_paint
                found.append(
                    (line, position, np.interp(rows, rows[is_seen], columns[is_seen]), is_seen, is_painted)
                )
        columns, is_seen, is_painted = (
            np.reshape([each[k] for each in found], (-1, len(rows))) for k in (2, 3, 4)
        )
        is_painted = is_painted.astype(bool)
        records = np.zeros(len(found), LINE)
        for record, (line, position, _, seen, _) in zip(records, found, strict=True):
            record["slot_position"], record["confidence"] = position, line.confidence
            record["dashed_logit"], record["yellow_logit"] = 3.0 if line.is_dashed else -3.0, -3.0
            record["far_row"], record["near_row"] = rows[seen][[0, -1]]
            record["has_paint"] = line.has_paint
        points, sections = np.zeros(columns.shape, LINE_POINT), np.zeros(columns.shape, SECTION)
        points["column"] = sections["column"] = columns
        points["weight"] = sections["network_weight"] = is_seen
        points["is_painted"] = sections["is_painted"] = is_painted
        sections["row"], sections["road_shift"] = rows, UNFITTED
        sections["slope_factor"] = slope_factors = np.hypot(np.gradient(columns, rows, axis=1), 1)
        sections["paint_shift"] = self._rng.normal(0, _NOISE_PX, columns.shape) * slope_factors * is_painted
        sections["contrast_score"] = is_painted * np.reshape([each[0].contrast for each in found], (-1, 1))
        weigh_evidence(records, sections, self.tracker.settings["min_confidence"], False)
        return Lines(rows, records, points), MarkingMeasurements(sections, top, NO_POINT)

    def _draw_road(self, pose, mount, view):
        """Return the logits of the drivable area and of the roadside."""
        rows, cells = map(compute_cell_centres, _ROAD_GRID, (LAYOUT.height, LAYOUT.width))
        left, right = (
            self._trace_line(Line(edge), pose, mount, view, rows)[0][:, None] for edge in self.edges
        )
        margins = np.nan_to_num(np.minimum(cells - left, right - cells), nan=-10.0).clip(-10, 10)
        return np.array([6 + margins / 2, 6 - margins / 2], np.float32)
