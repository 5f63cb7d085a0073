"""Time each stage of the pipeline."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

import cv2
import numpy as np

from lane_unet_ros.cli import shell
from lane_unet_ros.detector import LaneDetector
from lane_unet_ros.evaluation import gpu_check
from lane_unet_ros.evaluation.timing import CAMERA_HZ, create_peer_call, time_stages
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.recordings.reader import open_recording
from lane_unet_ros.rendering.drive import Drive
from lane_unet_ros.rendering.renderer import Renderer

_MAX_RECORDED_FRAME_COUNT, _RENDERED_FRAME_COUNT = 60, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, nargs="?", metavar="INPUT", help="by default a rendered 1280x720 drive"
    )
    shell.add_detector_options(parser)
    shell.add_recording_options(parser)
    parser.add_argument("--frames", type=shell.make_positive_parser(int), default=1000, metavar="N")
    parser.add_argument(
        "--peer", type=Path, metavar="FILE.onnx", help="also time this bare network, interleaved"
    )


def run(args: argparse.Namespace) -> None:
    detector, frames = _load_recording(args) if args.input else _render_drive(args)
    threads = detector.settings["threads"]
    cv2.setNumThreads(threads)
    peers = {"peer network": create_peer_call(args.peer, threads)} if args.peer else {}
    times = time_stages(detector, frames, args.frames, peers)

    backend, calibration = detector.backend, detector.calibrator
    output_name = "tracked curves" if calibration and calibration.is_metric else "tracked polylines"
    print(
        f"{frames[0].width}x{frames[0].height} {frames[0].encoding} to {output_name}; "
        f"{backend.name} {backend.spec.precision}, {threads} thread(s)"
    )
    print(f"{'ms':14}{'p50':>8}{'p99':>8}")
    for name, values in times.items():
        print(f"{name:14}{np.median(values):8.2f}{np.percentile(values, 99):8.2f}")
    if peers:
        ratio = np.median(times["peer network"]) / np.median(times["total"])
        print(f"The whole pipeline is {ratio:.2f}x as fast as the peer's network")
    if backend.name == "tensorrt":
        _print_gpu_report(detector, frames)


def _load_recording(args: argparse.Namespace) -> tuple[LaneDetector, list[Frame]]:
    detector = LaneDetector(args.camera, shell.read_given_settings(args))
    results = open_recording(args.input, args.fps, args.topic).iterate_results(MessageAdapter(detector))
    return detector, [recorded.pixels for recorded, _ in itertools.islice(results, _MAX_RECORDED_FRAME_COUNT)]


def _render_drive(args: argparse.Namespace) -> tuple[LaneDetector, list[Frame]]:
    camera, mount = Camera.nominal(1280, 720), Mount(1.4, pitch_deg=3.0)
    settings = {"mount.height": mount.height, "mount.pitch_deg": mount.pitch_deg, "mount.yaw_deg": 0}
    detector = LaneDetector(args.camera or camera, settings | shell.read_given_settings(args))
    renderer, drive = Renderer(detector.camera or camera, mount), Drive.create_random(3, 1)
    return detector, [
        Frame.from_array(renderer.draw(drive.scene, drive.compute_pose(index / CAMERA_HZ)))
        for index in range(_RENDERED_FRAME_COUNT)
    ]


def _print_gpu_report(detector: LaneDetector, frames: list[Frame]) -> None:
    settings = detector.settings
    cpu_settings = gpu_check.get_reference_settings(settings)
    cpu_detector = LaneDetector(detector.camera, cpu_settings)
    parity = gpu_check.measure_parity((detector.detect(each), cpu_detector.detect(each)) for each in frames)
    print(
        f"Against {Path(cpu_settings['model']).name} on the CPU: the same lines on "
        f"{parity.same_lines_fraction:.0%} of frames, {parity.median_distance_px:.2f} px apart"
    )
    for batch_size, stream_count in gpu_check.BATCH_SIZES_AND_STREAM_COUNTS:
        rate = gpu_check.measure_throughput(settings, batch_size, stream_count)
        print(f"batch {batch_size}, {stream_count} stream(s): {rate:.0f} frames a second through the network")
