"""The part of `launch` that the launch files use, for where ROS comes as wheels, which lack it."""

import runpy
import sys
from types import SimpleNamespace


class LaunchContext:
    def __init__(self):
        self.launch_configurations = {}


class LaunchDescription:
    def __init__(self, entities):
        self._entities = entities

    def visit(self, context):
        return self._entities


class DeclareLaunchArgument:
    def __init__(self, name, default_value=None, description=""):
        self._name, self._default_value = name, default_value

    def visit(self, context):
        context.launch_configurations.setdefault(self._name, self._default_value)


class OpaqueFunction:
    def __init__(self, function):
        self.visit = function


class GroupAction(LaunchDescription):
    def visit(self, context):
        outer = dict(context.launch_configurations)
        return [*self._entities, OpaqueFunction(lambda _: setattr(context, "launch_configurations", outer))]


class IncludeLaunchDescription:
    def __init__(self, path, launch_arguments=()):
        self._path, self.launch_arguments = path, tuple(launch_arguments)

    def visit(self, context):
        context.launch_configurations.update(self.launch_arguments)
        return [runpy.run_path(self._path)["generate_launch_description"]()]


class Shutdown(SimpleNamespace):
    pass


def visit_all_entities_and_collect_futures(entity, context):
    for child in entity.visit(context) or ():
        visit_all_entities_and_collect_futures(child, context)
    return []


def perform_substitutions(context, text):
    return text


PythonLaunchDescriptionSource = normalize_to_list_of_substitutions = str
ExecuteProcess = Node = None  # the tests replace both


def install_modules():
    for name in ("", ".actions", ".launch_description_sources", ".utilities", "_ros", "_ros.actions"):
        sys.modules[f"launch{name}"] = sys.modules[__name__]
