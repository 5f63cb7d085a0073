"""A camera that plays frames to a node, and measures its results and its process."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from harness.node_client import NodeProcessClient
from lane_unet_ros import Camera
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.messages.adapter import get_stamp_seconds
from lane_unet_ros.messages.outputs import OK, build_image
from lane_unet_ros.rendering.drive import Drive
from lane_unet_ros.rendering.renderer import Renderer
from lane_unet_ros.ros.convert import set_message_fields

_WARM_UP_FRAME_COUNT = 15
_WARM_UP_PERIOD_S, _MIN_SPIN_S, _DRAIN_S = 0.05, 0.001, 0.1


def render_drive() -> tuple[Camera, list[np.ndarray], dict[str, Any]]:
    """Return a camera, one second of its frames, and the node's settings for it."""
    camera, mount, drive = Camera.nominal(640, 360), Mount(1.4, pitch_deg=3.0), Drive.create_random(3, 2)
    renderer = Renderer(camera, mount)
    images = [renderer.draw(drive.scene, drive.compute_pose(index / 30), index) for index in range(30)]
    return (
        camera,
        images,
        {"mount.height": mount.height, "mount.pitch_deg": mount.pitch_deg, "calibration_file": "none"},
    )


class Stream:
    """Plays the frames forward and backward. Its counts start after a warm-up."""

    def __init__(
        self, client: NodeProcessClient, images: list[np.ndarray], camera: Camera, outputs: Sequence[str] = ()
    ) -> None:
        self.client, self._camera = client, camera
        self.latencies: list[float] = []  # ms, from publishing to each result
        self.sent_count = 0
        self.seconds = self.cpu_seconds = 0.0  # while in `play_streams`
        # Backward frames differ by one gray level, since a picture that soon repeats is a frozen camera's.
        images = [*images, *(image ^ 1 for image in images[-2:0:-1])]
        self._messages = itertools.cycle(
            [set_message_fields(Image(), build_image({}, image)) for image in images]
        )
        client.subscribe_to_output("lanes", self._on_lanes)
        for name in outputs:
            client.subscribe_to_output(name, lambda _: None, raw=True)
        client.wait_for_connection()
        for _ in range(_WARM_UP_FRAME_COUNT):
            self.publish_frame()
            client.spin_for(_WARM_UP_PERIOD_S)
        self.latencies.clear()
        self.sent_count = 0

    @property
    def latency(self) -> float:
        return float(np.median(self.latencies))

    @property
    def load(self) -> float:
        """The node's fraction of a core."""
        return self.cpu_seconds / self.seconds

    @property
    def lost_count(self) -> int:
        return self.sent_count - len(self.latencies)

    def publish_frame(self) -> None:
        self.sent_count += 1
        self.client.publish_frame(next(self._messages), time.time(), self._camera)

    def read_usage(self) -> tuple[float, float]:
        """The node's CPU seconds and resident megabytes."""
        fields = Path(f"/proc/{self.client.process.pid}/stat").read_text().rpartition(")")[2].split()
        ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
        return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def _on_lanes(self, message: Any) -> None:
        if message.status == OK:
            self.latencies.append(1000 * (time.time() - get_stamp_seconds(message.header)))


def play_streams(streams: list[Stream], hertz: float, count: int) -> None:
    """`count` frames to each. With several, an result is received only at its camera's next turn."""
    before, start = [stream.read_usage()[0] for stream in streams], time.monotonic()
    for index, stream in enumerate(streams * count, 1):
        stream.publish_frame()
        stream.client.spin_for(max(start + index / hertz / len(streams) - time.monotonic(), _MIN_SPIN_S))
    seconds = time.monotonic() - start
    for stream, cpu_seconds in zip(streams, before, strict=True):
        stream.seconds += seconds
        stream.cpu_seconds += stream.read_usage()[0] - cpu_seconds
        stream.client.spin_for(_DRAIN_S)
