"""Publishers and subscriptions with `qos_overrides`, and subscriptions that follow their publishers' QoS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from lane_unet_ros.errors import LaneError
from lane_unet_ros.ros.convert import get_message_type

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

_POLICY_VALUES = {
    "history": ("keep_last", "keep_all", "system_default"),
    "depth": (),
    "reliability": ("reliable", "best_effort", "system_default", "best_available"),
    "durability": ("volatile", "transient_local", "system_default", "best_available"),
}


class Endpoint(NamedTuple):
    """What a subscription asks for."""

    type_name: str
    is_reliable: bool = False
    is_latched: bool = False


def create_publisher(node: Node, type_name: str, topic: str, depth: int, is_latched: bool) -> Any:
    durability = DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE
    options = _get_qos_options(node, topic, "publisher", PublisherEventCallbacks)
    return node.create_publisher(
        get_message_type(type_name), topic, QoSProfile(depth=depth, durability=durability), **options
    )


def select_image_endpoints(type_name: str, offers: Sequence[QoSProfile]) -> set[Endpoint]:
    """Subscribe reliably where possible: a best-effort image is lost with any one of its fragments.

    Until a publisher is known, subscribe both ways, so that the first frames of a bag arrive.
    """
    if not offers:
        return {Endpoint(type_name), Endpoint(type_name, is_reliable=True)}
    return {Endpoint(type_name, all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers))}


def select_state_endpoints(type_name: str, offers: Sequence[QoSProfile]) -> set[Endpoint]:
    """Best effort matches every publisher, but only a latched subscription gets a latched message."""
    return {
        Endpoint(type_name, offer.reliability == ReliabilityPolicy.RELIABLE, is_latched=True)
        if offer.durability == DurabilityPolicy.TRANSIENT_LOCAL
        else Endpoint(type_name)
        for offer in offers
    } or {Endpoint(type_name)}


class AdaptiveSubscription:
    """Takes the type, among `type_names`, and the QoS that the topic's publishers offer."""

    def __init__(
        self,
        node: Node,
        topic: str,
        type_names: Sequence[str],
        select_endpoints: Callable[[str, Sequence[QoSProfile]], set[Endpoint]],
        callback: Callable[[Any], None],
        depth: int,
        raw: bool = False,
    ) -> None:
        self.topic_name: str = node.resolve_topic_name(topic)
        self.warning = ""
        self.has_publisher = False
        self._node, self._topic, self._type_names = node, topic, type_names
        self._select_endpoints, self._callback = select_endpoints, callback
        self._depth, self._raw = depth, raw
        self._subscriptions: dict[Endpoint, Any] = {}

    def match_publishers(self) -> None:
        """Subscribe, or subscribe anew if the publishers have changed."""
        publishers = self._node.get_publishers_info_by_topic(self.topic_name)
        offered_types = {publisher.topic_type for publisher in publishers}
        type_name = next((name for name in self._type_names if name in offered_types), self._type_names[0])
        offers = [publisher.qos_profile for publisher in publishers if publisher.topic_type == type_name]
        self.has_publisher, self.warning = bool(offers), ""
        if publishers and not offers:
            self.warning = f"{self.topic_name} is {min(offered_types)}, not {' or '.join(self._type_names)}"
        endpoints = self._select_endpoints(type_name, offers)
        if _get_override(self._node, self.topic_name, "subscription", "reliability"):
            endpoints = {endpoint._replace(is_reliable=False) for endpoint in endpoints}  # rclpy applies it
        for endpoint in self._subscriptions.keys() - endpoints:
            self._node.destroy_subscription(self._subscriptions.pop(endpoint))
        for endpoint in endpoints - self._subscriptions.keys():
            self._subscriptions[endpoint] = create_subscription(
                self._node, self._topic, endpoint, self._callback, self._depth, self._raw
            )

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])


def create_subscription(
    node: Node, topic: str, endpoint: Endpoint, callback: Callable[[Any], None], depth: int, raw: bool = False
) -> Any:
    profile = QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if endpoint.is_reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if endpoint.is_latched else DurabilityPolicy.VOLATILE,
    )
    options = _get_qos_options(node, topic, "subscription", SubscriptionEventCallbacks)
    message_type = get_message_type(endpoint.type_name)
    # rclpy inspects the signature, which a built-in callback lacks.
    return node.create_subscription(
        message_type, topic, lambda message: callback(message), profile, raw=raw, **options
    )


def _get_qos_options(node: Node, topic: str, entity: str, callbacks_type: Any) -> dict[str, Any]:
    """Return rclpy's keyword arguments for the policies that the user overrides on `topic`.

    rclpy would declare the other policies as read-only parameters, which fixes them at their first values.
    Only an override can be incompatible, and each QoS event slows every turn of the executor.
    """
    topic_name = node.resolve_topic_name(topic)
    policies = [
        QoSPolicyKind[policy.upper()]
        for policy in _POLICY_VALUES
        if _get_override(node, topic_name, entity, policy) is not None
    ]
    return {
        "qos_overriding_options": QoSOverridingOptions(policies),
        "event_callbacks": callbacks_type(use_default_callbacks=bool(policies)),
    }


def _get_override(node: Node, topic_name: str, entity: str, policy: str) -> Any:
    name = f"qos_overrides.{topic_name}.{entity}.{policy}"
    value, choices = node.get_parameter_or(name).value, _POLICY_VALUES[policy]
    is_valid = str(value).lower() in choices if choices else type(value) is int and value >= 0
    if value is not None and not is_valid:
        raise LaneError(f"{name} must be {' or '.join(choices) or 'a whole number'}, not {value!r}")
    return value
