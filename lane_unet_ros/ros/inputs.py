"""The node's subscriptions. Their callbacks only store messages, for the thread that detects."""

from __future__ import annotations

import importlib.util
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from lane_unet_ros.messages.adapter import ODOMETRY_TYPES, MessageAdapter
from lane_unet_ros.ros.qos import (
    AdaptiveSubscription,
    Endpoint,
    create_subscription,
    select_image_endpoints,
    select_state_endpoints,
)

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_INFO_TYPES, _TF_TYPE = ("sensor_msgs/msg/CameraInfo",), "tf2_msgs/msg/TFMessage"
_IMAGE_DEPTH = 2  # one frame that is complete and one that is arriving; older ones would only add latency
_TF_DEPTH = 100
_STAMP_END = 12  # bytes of CDR's own header and a stamp


class Inputs:
    def __init__(self, node: Node, is_compressed: bool, on_image: Callable[[Any], None]) -> None:
        self._node = node
        self._camera_infos: deque[bytes] = deque(maxlen=1)
        self._odometry: deque[Any] = deque(maxlen=1)
        self._static_transforms: deque[Any] = deque(maxlen=_TF_DEPTH)
        self._dynamic_transforms: deque[Any] = deque(maxlen=_TF_DEPTH)
        self._last_camera_info = b""  # serialized, less its stamp
        self._tf_subscriptions: dict[str, Any] = {}
        self._has_tf = importlib.util.find_spec("tf2_msgs") is not None
        if not self._has_tf:
            node.get_logger().info("tf2_msgs is not installed, so the mount can come from parameters only")
        topic, types = (
            (_get_compressed_topic(node), _IMAGE_TYPES[::-1]) if is_compressed else ("image", _IMAGE_TYPES)
        )
        self.images = AdaptiveSubscription(node, topic, types, select_image_endpoints, on_image, _IMAGE_DEPTH)
        self._subscriptions = (
            AdaptiveSubscription(
                node,
                "camera_info",
                _INFO_TYPES,
                select_state_endpoints,
                self._camera_infos.append,
                1,
                raw=True,
            ),
            AdaptiveSubscription(
                node, "odom", ODOMETRY_TYPES, select_state_endpoints, self._odometry.append, 1
            ),
            self.images,
        )

    def get_warnings(self) -> list[str]:
        return [subscription.warning for subscription in self._subscriptions]

    def update_subscriptions(self, needs_dynamic_transforms: bool) -> None:
        """Follow the publishers. `/tf` is busy on most vehicles, so it is read only while it is needed."""
        if self._has_tf:
            self._set_tf_subscription(
                "/tf_static", True, Endpoint(_TF_TYPE, True, True), self._static_transforms
            )
            self._set_tf_subscription(
                "/tf", needs_dynamic_transforms, Endpoint(_TF_TYPE), self._dynamic_transforms
            )
        for subscription in self._subscriptions:
            subscription.match_publishers()

    def deliver_messages(self, adapter: MessageAdapter) -> None:
        """Pass on any transforms, the newest odometry, and the newest CameraInfo if it has changed."""
        while self._static_transforms:
            adapter.add_static_transforms(self._static_transforms.popleft())
        while self._dynamic_transforms:
            adapter.add_dynamic_transforms(self._dynamic_transforms.popleft())
        if self._odometry:
            adapter.set_odometry(self._odometry.pop())
        if self._camera_infos and (data := self._camera_infos.pop())[_STAMP_END:] != self._last_camera_info:
            self._last_camera_info = data[_STAMP_END:]
            adapter.set_camera_info(deserialize_message(data, CameraInfo))

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.close()
        for subscription in self._tf_subscriptions.values():
            self._node.destroy_subscription(subscription)

    def _set_tf_subscription(
        self, topic: str, is_needed: bool, endpoint: Endpoint, queue: deque[Any]
    ) -> None:
        if is_needed and topic not in self._tf_subscriptions:
            self._tf_subscriptions[topic] = create_subscription(
                self._node, topic, endpoint, queue.append, _TF_DEPTH
            )
        elif not is_needed and topic in self._tf_subscriptions:
            self._node.destroy_subscription(self._tf_subscriptions.pop(topic))


def _get_compressed_topic(node: Node) -> str:
    """A remapping of `image` applies to `image/compressed` too, as in image_transport."""
    topic = "image/compressed"
    is_remapped = node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)
    return topic if is_remapped else f"{node.resolve_topic_name('image')}/compressed"
