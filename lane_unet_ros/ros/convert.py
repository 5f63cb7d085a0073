"""Plain fields as rclpy messages."""

from __future__ import annotations

import array
import importlib
from functools import cache
from typing import Any

import numpy as np

from lane_unet_ros.messages.markers import Fields


@cache
def get_message_type(name: str) -> Any:
    """From `package/msg/Name` or `package/Name`."""
    package, *_, class_name = name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), class_name)


@cache
def _get_element_type(message_type: Any, field: str) -> Any:
    return get_message_type(
        message_type.get_fields_and_field_types()[field].removeprefix("sequence<").removesuffix(">")
    )


def set_message_fields(message: Any, fields: Fields) -> Any:
    for name, value in fields.items():
        if isinstance(value, dict):
            set_message_fields(getattr(message, name), value)
        elif isinstance(value, list):
            message_type = _get_element_type(message.__class__, name)
            setattr(message, name, [set_message_fields(message_type(), element) for element in value])
        elif isinstance(value, np.ndarray) and isinstance(
            field_buffer := getattr(message, name), array.array
        ):
            field_buffer.frombytes(value.data.cast("B"))  # assigning anything else is checked item by item
        else:
            setattr(message, name, value)
    return message
