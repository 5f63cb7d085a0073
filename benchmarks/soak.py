"""The node's latency and memory over a long run: `soak.py FRAMES`."""

from __future__ import annotations

import sys

import rclpy
from stream import Stream, render_drive

from harness.node_client import NodeProcessClient


def _run_soak_test(count: int) -> None:
    rclpy.init(args=[])
    camera, images, settings = render_drive()
    with NodeProcessClient(settings) as client:
        stream = Stream(client, images, camera)
        for tenth in range(1, 11):
            for _ in range(count // 10):  # as fast as the node answers
                result_count = len(stream.latencies)
                stream.publish_frame()
                client.wait_until(lambda: len(stream.latencies) > result_count)  # noqa: B023
            print(
                f"{tenth * count // 10} frames: {stream.latency:.2f} ms, {stream.read_usage()[1]:.1f} MB",
                flush=True,
            )
            stream.latencies.clear()


if __name__ == "__main__":
    _run_soak_test(int(sys.argv[1]))
