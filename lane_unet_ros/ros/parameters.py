"""The settings schema as a node's parameters."""

from __future__ import annotations

from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from lane_unet_ros.errors import LaneError
from lane_unet_ros.settings import SCHEMA, is_ros_parameter, make_settings


def declare_settings(node: Node) -> tuple[dict[str, Any], dict[str, str]]:
    """Declare every setting on a node that has declared its overrides automatically.

    Return the valid values among the overrides, and an error message for each of the others, by name.
    """
    given, errors = {}, {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        if not is_ros_parameter(name):
            node.undeclare_parameter(name)
            try:
                given[name] = make_settings({name: parameter.value}, check_cross_constraints=False)[name]
            except LaneError as error:
                errors[name] = str(error)
    for name, setting in SCHEMA.items():
        declare_setting(node, name, given.get(name, setting.default))
    return given, errors


def declare_setting(node: Node, name: str, value: Any) -> None:
    setting = SCHEMA[name]
    # Dynamic typing lets `1` stand for `1.0`, and lets a parameter stay unset.
    descriptor = ParameterDescriptor(
        description=setting.description, additional_constraints=setting.allowed, dynamic_typing=True
    )
    if setting.limits and setting.value_type is int:
        low, high = map(int, setting.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    elif setting.limits:
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(setting.limits[0]), to_value=float(setting.limits[1]))
        ]
    node.declare_parameter(name, value, descriptor, ignore_override=True)
