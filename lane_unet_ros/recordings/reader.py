"""Opens an image, a directory of images, a video or a bag as a `Recording`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from lane_unet_ros.errors import LaneError
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.recordings.images import IMAGE_SUFFIXES, list_images, read_image
from lane_unet_ros.recordings.types import RecordedFrame, Recording
from lane_unet_ros.recordings.video import VIDEO_SUFFIXES, Video

BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".bag.active", ".mcap.zstd", ".db3.zstd")


def open_recording(path: Path, fps: float | None = None, topic: str | None = None) -> Recording:
    """Open an image, a directory of them (a sequence if `fps` is given), a video or a bag."""
    if not path.exists():
        raise LaneError(f"{path} does not exist")
    if path.name == "metadata.yaml":
        path = path.parent
    files = path.iterdir() if path.is_dir() else [path]
    if bags := [file for file in files if file.name.lower().endswith(BAG_SUFFIXES) and file.name[0] != "."]:
        return _open_bag(path, bags, topic)
    if topic:
        raise LaneError(f"--topic applies only to bags, and {path} is not a bag")
    if path.is_dir():
        return create_image_recording(list_images(path), path, fps)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return create_image_recording([path], path.parent, fps)
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise LaneError(f"{path} is not an image, a video or a bag, by its suffix")
    video = Video(path, fps)

    def read_frames() -> Iterator[RecordedFrame]:
        for index, (stamp, image) in enumerate(video):
            yield RecordedFrame(f"{path.name}#{index}", stamp, Frame.from_array(image))

    return Recording(read_frames, video.frame_count, video.fps, [path])


def create_image_recording(
    paths: list[Path], root: Path, fps: float | None, stamps: Sequence[float | None] = ()
) -> Recording:
    def read_frames() -> Iterator[RecordedFrame]:
        for index, path in enumerate(paths):
            frame: Frame | LaneError
            try:
                frame = Frame.from_array(read_image(path))
            except LaneError as error:
                frame = error
            stamp = stamps[index] if stamps else fps and index / fps
            yield RecordedFrame(get_image_name(path, root), stamp, frame)

    return Recording(read_frames, len(paths), fps, paths)


def get_image_name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _open_bag(path: Path, files: list[Path], topic: str | None) -> Recording:
    try:
        from lane_unet_ros.recordings.bag import open_bag  # slow to import, and optional on a vehicle
    except ModuleNotFoundError as error:
        raise LaneError(f"reading bags needs `pip install rosbags mcap` ({error})") from None
    return open_bag(path, files, topic)
