"""Video files, in and out."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from lane_unet_ros.errors import LaneError
from lane_unet_ros.geometry.camera import check_image_size

# By name only: FFmpeg would also open text as a video, and playlists that reach the network.
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".ts", ".mts", ".wmv", ".h264"}
WRITABLE_SUFFIXES = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
# A container's frame count is often an estimate.
_MIN_DECODED_FRACTION, _FRAME_COUNT_TOLERANCE = 0.98, 2
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # its errors are reported here, in one line
_log = logging.getLogger("lane_unet_ros")


@contextmanager
def _get_opencv_path(path: Path) -> Iterator[str]:
    """Yield a name by which OpenCV can open `path`. It crashes on a name that is not UTF-8."""
    name = str(path.resolve())
    if name.encode(errors="replace").decode() == name:
        yield name
        return
    with tempfile.TemporaryDirectory() as directory:
        link = Path(directory) / f"video{path.suffix}"
        link.symlink_to(name)
        yield str(link)


class Video:
    """Upright BGR frames with their stamps: the file's own, unless `fps` is given."""

    def __init__(self, path: Path, fps: float | None) -> None:
        self._path, self._given_fps = path, fps
        capture = self._open_capture()
        self._unread_capture: cv2.VideoCapture | None = capture
        check_image_size(
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        )
        self.fps = fps or capture.get(cv2.CAP_PROP_FPS)
        if not self.fps > 0:
            raise LaneError(f"{path} states no frame rate; give --fps")
        self.frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        capture, self._unread_capture = self._unread_capture or self._open_capture(), None
        stamp, count = -1 / self.fps, 0
        while (read := capture.read())[0]:
            stated = count / self.fps if self._given_fps else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            stamp = round(stated if stated > stamp else stamp + 1 / self.fps, 6)
            count += 1
            yield stamp, read[1]
        capture.release()
        if not count:
            raise LaneError(f"no frame of {self._path} can be decoded: it is damaged, or memory is exhausted")
        if count < _MIN_DECODED_FRACTION * (self.frame_count or 0) - _FRAME_COUNT_TOLERANCE:
            _log.warning("%s ends after %d of its %d frames", self._path, count, self.frame_count)

    def _open_capture(self) -> cv2.VideoCapture:
        with _get_opencv_path(self._path) as name:
            capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise LaneError(f"{self._path} is damaged, or is not a video that OpenCV reads")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture


class VideoWriter:
    """Takes its size from the first frame."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)

    def write(self, image: np.ndarray) -> None:
        if self._writer is None:
            self._size = (image.shape[1] & ~1, image.shape[0] & ~1)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            codec = cv2.VideoWriter.fourcc(*WRITABLE_SUFFIXES[self._path.suffix.lower()])
            with _get_opencv_path(self._path) as name:
                self._writer = cv2.VideoWriter(name, codec, round(self._fps, 2), self._size)
            if not self._writer.isOpened():
                raise LaneError(f"cannot write the video {self._path}")
        self._writer.write(image if image.shape[1::-1] == self._size else cv2.resize(image, self._size))

    def close(self) -> None:
        if self._writer:
            self._writer.release()
