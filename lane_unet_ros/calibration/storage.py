"""The calibration file: its format, and a writer that keeps `fsync` out of the frame's path."""

from __future__ import annotations

import logging
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import yaml

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.errors import LaneError
from lane_unet_ros.yaml_file import read_yaml

FORMAT_VERSION = 1
_MAX_ANGLE_DEG = 60.0
_WIDTH_LIMITS_HEIGHTS = (0.1, 100.0)
_STORED_DECIMALS = 4
_log = logging.getLogger("lane_unet_ros")


class Estimate(NamedTuple):
    """The learned extrinsics. The field names are the file's keys."""

    pitch_deg: float
    yaw_deg: float
    width_in_heights: float


class CalibrationStore:
    """Reads and writes calibration files. The interpreter completes a pending write before it exits."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "calibration_writer")  # its thread starts at the first write
        self._writes: list[Future[None]] = []

    def load_estimate(self, path: Path, lens: list[float]) -> Estimate | None:
        """Return the estimate in `path`, or None if the file is absent or belongs to another `lens`."""
        self.flush()
        if not path.exists():
            return None
        content = read_yaml(path, "calibration file")
        try:
            version, stored_lens = int(content["format"]), [float(value) for value in content["lens"]]
            estimate = Estimate(*(float(content[name]) for name in Estimate._fields))
            is_valid = (
                abs(estimate.pitch_deg) < _MAX_ANGLE_DEG
                and abs(estimate.yaw_deg) < _MAX_ANGLE_DEG
                and _WIDTH_LIMITS_HEIGHTS[0] < estimate.width_in_heights < _WIDTH_LIMITS_HEIGHTS[1]
            )
        except (KeyError, ValueError, TypeError):
            is_valid = False
        if not is_valid:
            raise LaneError(f"{path} is not a calibration file; delete it or set another calibration_file")
        if version > FORMAT_VERSION:
            raise LaneError(f"{path} was written by a newer release (format {version})")
        return estimate if stored_lens == lens else None

    def save_estimate(self, path: Path, lens: list[float], estimate: Estimate) -> None:
        """Queue a write and return at once."""
        self._writes = [write for write in self._writes if not write.done()]
        try:
            self._writes.append(self._executor.submit(_write_estimate, path, lens, estimate))
        except RuntimeError:  # the main thread has ended, and executors accept no more work
            _write_estimate(path, lens, estimate)

    def flush(self) -> None:
        """Block until every queued write is on disk."""
        wait(self._writes)

    def delete_file(self, path: Path) -> None:
        """Cancel the queued writes, wait for the one in progress, and delete `path`."""
        self._writes = [write for write in self._writes if not write.cancel()]
        self.flush()
        path.unlink(missing_ok=True)


def _write_estimate(path: Path, lens: list[float], estimate: Estimate) -> None:
    values = {name: round(value, _STORED_DECIMALS) for name, value in estimate._asdict().items()}
    try:
        write_atomically(path, yaml.safe_dump({"format": FORMAT_VERSION, "lens": lens, **values}).encode())
    except OSError as error:  # a full or read-only disk must not stop detection
        _log.warning("cannot save the calibration to %s: %s", path, error.strerror)
