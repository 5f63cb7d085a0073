"""Find the lanes in an image, a directory, a video or a bag."""

from __future__ import annotations

import argparse
import itertools
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from lane_unet_ros.cli import shell
from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.errors import LaneError
from lane_unet_ros.messages.outputs import OK, OUTPUT_TOPICS, STALE
from lane_unet_ros.overlay import draw_overlay
from lane_unet_ros.process import tune_for_frames
from lane_unet_ros.recordings.images import IMAGE_SUFFIXES, write_image
from lane_unet_ros.recordings.playback import Playback
from lane_unet_ros.recordings.reader import open_recording
from lane_unet_ros.recordings.types import NS_PER_S, RecordedFrame, Recording
from lane_unet_ros.recordings.video import VIDEO_SUFFIXES, WRITABLE_SUFFIXES, VideoWriter
from lane_unet_ros.result import Result

Sink = Callable[[RecordedFrame, Result], object]
_MAX_PENDING_FRAME_COUNT = 4
_STILLS_FPS = 2.0  # in an overlay video or a bag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT")
    shell.add_detector_options(parser)
    shell.add_recording_options(parser)
    parser.add_argument("--out", type=Path, metavar="FILE.jsonl", help="one line of JSON a frame")
    parser.add_argument(
        "--overlay", type=Path, metavar="PATH", help="a video, an image or a directory of images"
    )
    parser.add_argument(
        "--bag", type=Path, metavar="DIRECTORY", help="a new MCAP bag of the lanes, the source images and TF"
    )
    parser.add_argument(
        "--bag-topic",
        action="append",
        default=[],
        choices=OUTPUT_TOPICS,
        metavar="NAME",
        help="add one of the node's image topics to --bag, such as overlay/compressed; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    tune_for_frames()
    recording = open_recording(args.input, args.fps, args.topic)
    given_settings = shell.read_given_settings(args)
    detector = LaneDetector(args.camera, given_settings)
    input_files = [args.input, *recording.files, *shell.list_setting_files(args, given_settings)]
    shell.check_outputs([args.out, args.overlay, args.bag], input_files)
    if args.bag and args.bag.exists():
        raise LaneError(f"{args.bag} exists already; name a new directory for the bag")
    if args.bag_topic and not args.bag:
        raise LaneError("--bag-topic needs --bag")
    if args.overlay:
        _check_overlay_path(args.overlay, args.input, recording)

    start, frame_count, line_count, ego_frame_count = time.perf_counter(), 0, 0, 0
    playback = Playback(recording, detector, given_settings)
    results = iter(playback)
    if (first := next(results, None)) is None:  # outputs are opened only once the input proves readable
        raise LaneError(f"no frame of {args.input} can be read")
    with ExitStack() as stack:
        sinks: list[Sink] = []
        if args.out:
            sinks.append(_open_json_sink(args.out, stack))
        if args.overlay:
            sinks.append(_open_overlay_sink(args.overlay, recording, stack))
        if args.bag:
            sinks.append(_open_bag_sink(args.bag, args.bag_topic, recording, playback, stack))
        for recorded, result in itertools.chain([first], results):
            for sink in sinks:
                sink(recorded, result)
            frame_count, line_count = frame_count + 1, line_count + len(result.lanes)
            ego_frame_count += bool(result.lane(1) and result.lane(-1))

    duration_s, backend = time.perf_counter() - start, detector.backend
    print(
        f"{frame_count} frames in {duration_s:.2f} s "
        f"({frame_count / duration_s:.0f} a second, {backend.name} {backend.spec.precision})"
    )
    print(
        f"{line_count / frame_count:.1f} lines a frame; "
        f"both ego lines on {ego_frame_count / frame_count:.0%} of frames"
    )
    assert detector.calibrator
    missing_input = detector.calibrator.get_missing_input_message()
    print(f"No metres: {missing_input}" if missing_input else f"Calibration: {detector.calibrator.status}")
    for warning in detector.get_warnings():
        logging.warning("%s", warning)
    if recording.unreadable_count:
        raise LaneError(f"{recording.unreadable_count} frames could not be read")
    return 0


def _open_json_sink(path: Path, stack: ExitStack) -> Sink:
    path.parent.mkdir(parents=True, exist_ok=True)
    stream = stack.enter_context(path.open("w", buffering=1))  # line-buffered: a killed run keeps whole lines

    def write_line(name: str, result: Result) -> None:
        stream.write(json.dumps({"source": name, **result.to_dict()}) + "\n")

    # With its road edges, a line takes half as long as a detection. The queue holds no source image.
    queue_line = stack.enter_context(_run_on_thread(write_line))
    return lambda recorded, result: queue_line(recorded.name, result)


@contextmanager
def _run_on_thread(function: Callable[..., None]) -> Iterator[Callable[..., None]]:
    """Yield a function that queues a call of `function`. On exit all complete, and any error is raised."""
    pending: deque[Future[None]] = deque()

    def submit_call(*arguments: object) -> None:
        pending.append(executor.submit(function, *arguments))
        if len(pending) > _MAX_PENDING_FRAME_COUNT:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as executor:
        yield submit_call
    for future in pending:
        future.result()


def _check_overlay_path(path: Path, source: Path, recording: Recording) -> None:
    suffix = path.suffix.lower()
    if suffix in WRITABLE_SUFFIXES:
        return
    if suffix in VIDEO_SUFFIXES:
        raise LaneError(f"an overlay video must end in one of {', '.join(WRITABLE_SUFFIXES)}")
    if suffix in IMAGE_SUFFIXES and recording.frame_count != 1:
        raise LaneError(
            f"{source} has many frames, so --overlay must be a video or a directory, not an image"
        )
    if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
        raise LaneError(f"the overlay {path} would become part of the input {source}")


def _open_overlay_sink(path: Path, recording: Recording, stack: ExitStack) -> Sink:
    if path.suffix.lower() in WRITABLE_SUFFIXES:
        video = stack.enter_context(closing(VideoWriter(path, recording.fps or _STILLS_FPS)))
        return lambda recorded, result: video.write(draw_overlay(recorded.pixels.to_bgr(), result))

    def write_overlay(recorded: RecordedFrame, result: Result) -> None:
        has_file_name = Path(recorded.name).suffix.lower() in IMAGE_SUFFIXES
        name = recorded.name if has_file_name else f"{int(recorded.name.rpartition('#')[2]):06d}.jpg"
        image_path = path if path.suffix.lower() in IMAGE_SUFFIXES else path / name
        write_image(image_path, draw_overlay(recorded.pixels.to_bgr(), result))

    return write_overlay


def _open_bag_sink(
    path: Path, extra_topics: list[str], recording: Recording, playback: Playback, stack: ExitStack
) -> Sink:
    from lane_unet_ros.recordings.bag_writer import BagWriter  # slow to import

    bag = stack.enter_context(
        closing(BagWriter(path, playback.adapter.detector, recording.topic, extra_topics))
    )
    still_stamps = itertools.count(0, 1 / _STILLS_FPS)

    def write_frame(recorded: RecordedFrame, result: Result) -> None:
        stamp = next(still_stamps) if recorded.stamp is None else recorded.stamp
        stamp_ns = recorded.stamp_ns or round(stamp * NS_PER_S)
        status = STALE if playback.adapter.is_frozen else OK
        bag.write_frame(recorded, result, status, stamp_ns)

    return write_frame
