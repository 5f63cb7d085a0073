"""A stand-in camera and listener around the installed node, for the demo, the tests and benchmarks."""

from __future__ import annotations

import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from ament_index_python import get_package_prefix
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image

from lane_unet_ros.errors import LaneError
from lane_unet_ros.geometry.camera import Camera
from lane_unet_ros.messages.outputs import OUTPUT_TOPICS, build_image
from lane_unet_ros.ros.convert import get_message_type, set_message_fields
from lane_unet_ros.settings import NODE_NAME
from lane_unet_ros.simulation.sensor_messages import build_camera_info, build_header

_START_TIMEOUT_S, _EXIT_TIMEOUT_S = 300, 20  # the start may include building an engine
_DISCOVERY_DELAY_S, _POLL_PERIOD_S = 0.5, 0.05
_client_indices = itertools.count()


class NodeProcessClient:
    """Starts the node in its own process and namespace. Use it in a `with` block."""

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        arguments: Sequence[str] = (),
        command: Sequence[str] = (),
        log: Any = None,
        image_qos: Any = qos_profile_sensor_data,
    ) -> None:
        self.namespace = f"/camera_{os.getpid()}_{next(_client_indices)}"
        self.node = rclpy.create_node("camera", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.images = self.node.create_publisher(Image, "image", image_qos)
        self.infos = self.node.create_publisher(CameraInfo, "camera_info", qos_profile_sensor_data)
        self._subscriptions: list[Any] = []
        executable = Path(get_package_prefix("lane_unet_ros")) / "lib" / "lane_unet_ros" / NODE_NAME
        options = [part for name, value in (parameters or {}).items() for part in ("-p", f"{name}:={value}")]
        self.process = subprocess.Popen(
            [
                *(command or [str(executable)]),
                "--ros-args",
                "-r",
                f"__ns:={self.namespace}",
                *options,
                *arguments,
            ],
            stdout=log,
            stderr=log,
        )

    def __enter__(self) -> NodeProcessClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(_EXIT_TIMEOUT_S)
        finally:
            self.process.kill()
            self.executor.shutdown()
            self.node.destroy_node()

    def subscribe_to_output(self, output: str, callback: Callable[[Any], None], raw: bool = False) -> None:
        message_type = get_message_type(OUTPUT_TOPICS[output][0])
        self._subscriptions.append(
            self.node.create_subscription(message_type, f"{NODE_NAME}/{output}", callback, 10, raw=raw)
        )

    def wait_for_connection(self, publisher: Any = None, timeout_s: float = _START_TIMEOUT_S) -> None:
        """Wait until the node takes frames and its outputs are received."""
        self.wait_until(lambda: bool((publisher or self.images).get_subscription_count()), timeout_s)
        self.wait_until(
            lambda: all(self.node.count_publishers(each.topic_name) for each in self._subscriptions)
        )
        self.spin_for(_DISCOVERY_DELAY_S)

    def publish_frame(self, image: np.ndarray | Any, stamp: float, camera: Camera | None = None) -> None:
        """Publish a BGR array or a ready Image, after its CameraInfo if a camera is given."""
        header = build_header(stamp)
        message = (
            set_message_fields(Image(), build_image(header, image))
            if isinstance(image, np.ndarray)
            else set_message_fields(image, {"header": header})
        )
        if camera:
            self.infos.publish(set_message_fields(CameraInfo(), build_camera_info(header, camera)))
        self.images.publish(message)

    def spin_for(self, duration_s: float) -> None:
        deadline = time.monotonic() + duration_s
        while (remaining_s := deadline - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=remaining_s)

    def wait_until(self, condition: Callable[[], object], timeout_s: float = 30) -> None:
        deadline = time.monotonic() + timeout_s
        while not condition():
            if self.process.poll() is not None:
                raise LaneError(f"the node exited with code {self.process.returncode}")
            if time.monotonic() > deadline:
                raise LaneError(f"the node did not respond within {timeout_s:g} s")
            self.executor.spin_once(timeout_sec=_POLL_PERIOD_S)
