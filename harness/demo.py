"""Sends a recording through the installed node at its own pace, and saves the node's overlay."""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import rclpy

from harness.node_client import NodeProcessClient
from lane_unet_ros.cli import shell
from lane_unet_ros.geometry.camera_info import read_camera
from lane_unet_ros.messages.outputs import OK
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.process import tune_for_frames
from lane_unet_ros.recordings.reader import open_recording
from lane_unet_ros.recordings.video import VideoWriter
from lane_unet_ros.settings import make_settings

_DEFAULT_FPS = 20.0


def _run(args: argparse.Namespace) -> int:
    recording = open_recording(args.input, args.fps, args.topic)
    shell.check_outputs([args.overlay], recording.files)
    camera = read_camera(args.camera) if args.camera else None
    given, fps = shell.read_given_settings(args), recording.fps or _DEFAULT_FPS
    settings = {
        name: value
        for name, value in make_settings(given).items()
        if name in given and value not in (None, "")
    }
    latencies: list[float] = []
    line_counts: list[int] = []

    def on_lanes(message: Any) -> None:
        if message.status == OK:
            latencies.append(time.time() - message.header.stamp.sec - message.header.stamp.nanosec * 1e-9)
            line_counts.append(len(message.lanes))

    tune_for_frames()
    rclpy.init(args=[])
    with (
        NodeProcessClient({"calibration_file": "none"} | settings) as client,
        closing(VideoWriter(args.overlay, fps)) as video,
    ):
        client.subscribe_to_output("lanes", on_lanes)
        client.subscribe_to_output(
            "overlay", lambda message: video.write(Frame.from_message(message).to_bgr())
        )
        client.wait_for_connection()
        start, sent_count = time.monotonic(), 0
        for sent_count, recorded_frame in enumerate(recording.read_frames(), 1):
            client.publish_frame(recorded_frame.pixels.to_bgr(), time.time(), camera)
            client.spin_for(max(start + sent_count / fps - time.monotonic(), 0.5 / fps))
        duration_s = time.monotonic() - start
        client.spin_for(0.2)
    if not line_counts:
        print(f"The node answered none of the {sent_count} frames.", file=sys.stderr)
        return 1
    count, nonempty_count = len(line_counts), sum(map(bool, line_counts))
    print(f"Through the ROS 2 node: {count} of {sent_count} frames at {count / duration_s:.1f} Hz")
    print(f"Latency from publishing to ~/lanes: {1000 * statistics.median(latencies):.1f} ms (median)")
    print(f"Lanes found: {statistics.mean(line_counts):.1f} lines a frame, on {nonempty_count} frames")
    print(f"Overlay video: {args.overlay}")
    return 0


if __name__ == "__main__":
    parser = shell.Parser(prog="demo", description=__doc__)
    parser.add_argument("input", type=Path)
    parser.add_argument("--overlay", type=Path, required=True)
    shell.add_detector_options(parser)
    shell.add_recording_options(parser)
    parser.set_defaults(run=_run)
    sys.exit(shell.run_command(parser, None))
