"""The arguments of one launch file, apart from those of the files around it."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions

from lane_unet_ros.errors import LaneError
from lane_unet_ros.settings import SCHEMA

Arguments = Mapping[str, tuple[str | None, str]]  # by name: the default, or None, and the description
DETECTOR_ARGUMENTS: Arguments = {
    "image": ("image", "The camera's Image topic, or its CompressedImage topic ending in /compressed."),
    "camera_info": ("", "The CameraInfo topic. Empty: camera_info beside the image topic."),
    "odom": ("odom", "The Odometry or TwistStamped topic, if there is one."),
    "namespace": ("", "The node's namespace; give each camera its own."),
    "config": ("", "The parameter file. Empty: the shipped one. Any parameter can be an argument too."),
    "use_sim_time": ("false", "Follow /clock."),
    "rviz": ("false", "Start RViz."),
}
_INHERITED_NAMES = ("use_sim_time",)  # by convention, one value serves a whole launch


def build_scoped_action(
    file_name: str, arguments: Arguments, build_actions: Callable[[dict[str, str]], list[Any]]
) -> Any:
    """Return an action that declares `arguments`, and passes them and any settings to `build_actions`."""

    def execute(context: Any) -> list[Any]:
        defaults = {name: default or "" for name, (default, _) in arguments.items()}
        try:
            return build_actions(defaults | _read_own_arguments(context, {*arguments, *SCHEMA}))
        except LaneError as error:
            raise SystemExit(f"{file_name}: error: {error}") from None

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return GroupAction([*declarations, OpaqueFunction(function=execute)])  # which keeps the defaults inside


def _read_own_arguments(context: Any, known_names: Collection[str]) -> dict[str, str]:
    configurations = context.launch_configurations
    if include := _find_include_action():
        names = [
            perform_substitutions(context, normalize_to_list_of_substitutions(name))
            for name, _ in include.launch_arguments
        ]
    else:
        names = [name for name in configurations if name in known_names]
    for name in names:
        if name not in known_names:
            matches = difflib.get_close_matches(name, known_names, 1)
            raise LaneError(
                f"unknown argument {name!r}" + (f"; did you mean {matches[0]}?" if matches else "")
            )
    return {name: str(configurations[name]) for name in (*names, *_INHERITED_NAMES) if name in configurations}


def _find_include_action() -> Any:
    """Return the IncludeLaunchDescription that is running this file; `ros2 launch` makes one too.

    `launch` merges the arguments of all files into one mapping, and has no call that tells them apart.
    It visits actions recursively, so the nearest such action on the call stack is this file's.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if isinstance(entity := frame.f_locals.get("entity"), IncludeLaunchDescription):
            return entity
    return None
