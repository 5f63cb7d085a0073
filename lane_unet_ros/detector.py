"""The pipeline: warp, network, decode, track, calibrate."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lane_unet_ros.calibration.calibrator import MountCalibrator
from lane_unet_ros.calibration.storage import CalibrationStore
from lane_unet_ros.decoding.evidence import weigh_evidence
from lane_unet_ros.decoding.lines import decode_lines
from lane_unet_ros.decoding.markings import measure_markings
from lane_unet_ros.decoding.prediction import Prediction, select_zoomed_view
from lane_unet_ros.errors import LaneError
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.camera_info import read_camera
from lane_unet_ros.geometry.motion import Motion
from lane_unet_ros.inference.backends import open_backend
from lane_unet_ros.jit import load_kernels_concurrently
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.result import Result
from lane_unet_ros.result_builder import build_result
from lane_unet_ros.settings import Settings, get_calibration_path, make_settings
from lane_unet_ros.stage_timer import StageTimer
from lane_unet_ros.tracking.single_frame import estimate_single_frame
from lane_unet_ros.tracking.tracker import Tracker, get_min_decoded_confidence

_BACKEND_SETTINGS = ("model", "profile", "backend", "threads", "tensorrt")
_CAMERA_FILE_SETTINGS = ("camera.file", "rectified")
_MOUNT_SETTINGS = ("mount", "lane_width", "calibration_file")


class LaneDetector:
    """Finds the lanes in one camera's frames. Use one detector for each camera and thread."""

    def __init__(
        self, camera: Camera | str | os.PathLike[str] | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.settings = make_settings(settings)
        self._file_camera = _read_camera_file(self.settings)
        self.set_camera(camera)
        self._calibration_store = CalibrationStore()
        self._check_calibration_file(self.settings)
        with load_kernels_concurrently():  # a back end loads its model mostly without the GIL
            self.backend = open_backend(self.settings)
        self.calibrator: MountCalibrator | None = None  # the first frame's size decides it
        self._tracker = Tracker(self.settings)

    def detect(
        self, image: np.ndarray | Frame, stamp: float | None = None, motion: Motion | None = None
    ) -> Result:
        """Return the lanes in a BGR `image`. With `stamp` (seconds), also update the tracks and the mount."""
        frame, stamp = _convert_to_frame(image), _validate_stamp(stamp)
        calibrator = self._reset_if_camera_changed(frame)
        calibration = calibrator.get_state(is_tracking=stamp is not None)
        min_confidence = get_min_decoded_confidence(self.settings)

        may_zoom = stamp is None and not calibration.is_view_calibrated
        if may_zoom and frame.is_compressed and not frame.warped:
            frame = self.prepare(frame, is_tracking=False)  # so that both passes share the decoded pixels
        timer = StageTimer()
        prediction = self._predict_lines(frame, calibration.view, min_confidence, timer)
        # A still has no earlier frames to locate its road, so the first pass does.
        if may_zoom and (view := select_zoomed_view(prediction)):
            prediction = self._predict_lines(frame, view, min_confidence, timer)._replace(unzoomed=prediction)
        markings = measure_markings(prediction.lines, prediction.model_input)
        weigh_evidence(
            prediction.lines.records,
            markings.sections,
            self.settings["min_confidence"],
            prediction.view.is_track,
        )
        timer.end_stage("decode")

        if stamp is None:
            road = estimate_single_frame(prediction, markings, calibration, self.settings)
        else:
            road = self._tracker.update_tracks(prediction, markings, calibration, stamp, motion)
            calibrator.update_estimate(road, stamp)
        timer.end_stage("track")
        return build_result(stamp, road, prediction, calibration, timer.durations_s)

    def prepare(self, frame: Frame, is_tracking: bool = True) -> Frame:
        """Return `frame` decoded and warped ahead of its `detect`. Another thread may call this meanwhile.

        If the view changes before that `detect`, the frame is warped again.
        """
        calibrator = self.calibrator
        if not calibrator or (calibrator.camera.width, calibrator.camera.height) != (
            frame.width,
            frame.height,
        ):
            return frame
        return self.backend.preprocessor.prepare_frame(frame, calibrator.get_state(is_tracking).view)

    def set_camera(self, camera: Camera | str | os.PathLike[str] | None) -> None:
        """Set the intrinsics, or read them from a camera file. A change resets the tracks and the mount."""
        if not (camera is None or isinstance(camera, Camera)):
            camera = read_camera(Path(camera).expanduser(), self.settings["rectified"])
        self._given_camera: Camera | None = camera

    @property
    def camera(self) -> Camera | None:
        """The intrinsics from `set_camera`, or else from `camera.file`."""
        return self._given_camera or self._file_camera

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Change settings between frames. If a change is refused, none is made."""
        settings = make_settings({**self.settings, **changes})
        changed = {name.split(".")[0] for name, value in settings.items() if value != self.settings[name]}
        if "calibration_file" in changed:
            self._check_calibration_file(settings)
        is_file_changed = any(settings[name] != self.settings[name] for name in _CAMERA_FILE_SETTINGS)
        file_camera = _read_camera_file(settings) if is_file_changed else self._file_camera
        if changed.intersection(_BACKEND_SETTINGS):
            previous, self.backend = self.backend, open_backend(settings)
            previous.close()
        if changed.intersection(_BACKEND_SETTINGS + _MOUNT_SETTINGS):
            self.calibrator = None
        self._file_camera = file_camera
        self.settings.update(settings)

    def get_warnings(self) -> list[str]:
        """Return a message for each input that the images contradict."""
        mismatch = self.calibrator.get_mount_mismatch_message() if self.calibrator else ""
        return [message for message in (mismatch, self._tracker.odometry.get_warning()) if message]

    def reset_tracks(self) -> None:
        """Forget the tracks and the last stamp, and keep the learned mount."""
        if self.calibrator:
            self.calibrator.restart_recording()
        self._tracker.reset()

    def reset_calibration(self) -> None:
        """Forget the learned mount, and delete `calibration_file`."""
        if path := get_calibration_path(self.settings):
            self._calibration_store.delete_file(path)
        self.calibrator = None

    def close(self) -> None:
        """Complete a pending write of `calibration_file`, and free the GPU's memory now."""
        self._calibration_store.flush()
        self.backend.close()

    def _check_calibration_file(self, settings: Settings) -> None:
        if path := get_calibration_path(settings):
            self._calibration_store.load_estimate(path, lens=[])

    def _predict_lines(
        self, frame: Frame, view: View, min_confidence: float, timer: StageTimer
    ) -> Prediction:
        model_input = self.backend.preprocessor.preprocess_frame(frame, view)
        if frame.warped and frame.warped.sampler.view is view:  # by `prepare`
            timer.durations_s["warp"] += frame.warped.duration_s
        timer.end_stage("warp")
        outputs = self.backend.run_network(model_input)
        timer.end_stage("network")
        prediction = Prediction(decode_lines(outputs, view, min_confidence), model_input, outputs)
        timer.end_stage("decode")
        return prediction

    def _reset_if_camera_changed(self, frame: Frame) -> MountCalibrator:
        """Return the calibrator for the camera of `frame`."""
        camera, hfov_deg = self.camera, self.settings["camera.hfov_deg"]
        if not camera and hfov_deg:
            camera = Camera.from_hfov(frame.width, frame.height, hfov_deg, self.settings["rectified"])
        has_intrinsics, calibrator = camera is not None, self.calibrator
        camera = camera or Camera.nominal(frame.width, frame.height)
        if (camera.width, camera.height) != (frame.width, frame.height):
            raise LaneError(
                f"the camera is calibrated for {camera.width}x{camera.height}, "
                f"but the image is {frame.width}x{frame.height}"
            )
        if not calibrator or calibrator.camera != camera or calibrator.intrinsics_known != has_intrinsics:
            calibrator = MountCalibrator(
                camera, has_intrinsics, self.backend.spec.layout, self.settings, self._calibration_store
            )
            self.calibrator = calibrator
            self._tracker.reset()
        return calibrator


def _read_camera_file(settings: Settings) -> Camera | None:
    name = settings["camera.file"]
    return read_camera(Path(name).expanduser(), settings["rectified"]) if name else None


def _convert_to_frame(image: np.ndarray | Frame) -> Frame:
    return image if isinstance(image, Frame) else Frame.from_array(image)


def _validate_stamp(stamp: float | None) -> float | None:
    if stamp is not None and not math.isfinite(stamp := float(stamp)):
        raise LaneError(f"the stamp must be a finite number of seconds, not {stamp}")
    return stamp
