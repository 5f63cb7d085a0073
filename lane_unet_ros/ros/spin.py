"""The life of a node's process."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node


def run_node(create_node: Callable[[], Node]) -> None:
    """Spin the node that `create_node` returns until Ctrl-C or a shutdown, and then destroy it."""
    rclpy.init()
    node = create_node()
    try:
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    except Exception:
        if rclpy.ok():  # else Ctrl-C closed the context under a callback
            raise
    finally:
        with suppress(KeyboardInterrupt):  # `ros2 launch` sends a second one
            node.destroy_node()
            rclpy.try_shutdown()
