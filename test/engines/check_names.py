"""Checks each TensorRT name and call in the product against real bindings."""

import ast
import json
import re
import sys
from pathlib import Path

import tensorrt_bindings as trt

# The product holds each kind of object under one name.
OWNERS = {
    "trt": trt,
    "builder": trt.Builder,
    "config": trt.IBuilderConfig,
    "parser": trt.OnnxParser,
    "profile": trt.IOptimizationProfile,
    "timings": trt.ITimingCache,
    "runtime": trt.Runtime,
    "engine": trt.ICudaEngine,
    "self._context": trt.IExecutionContext,
    "network": trt.INetworkDefinition,
    "layer": trt.ILayer,
}
RTX_ONLY = {
    "config.num_compute_capabilities",
    "config.set_compute_capability",
    "engine.create_runtime_config",
    "trt.DynamicShapesKernelSpecializationStrategy",
    "trt.DynamicShapesKernelSpecializationStrategy.EAGER",
}


def accepts_argument_count(function, count):
    """Whether any overload in a pybind11 docstring takes this many arguments after `self`."""
    for signature in re.findall(r"^\s*(?:\d+\. )?\w+\((self: .*)\) ->", function.__doc__, re.MULTILINE):
        parameters = re.split(r", (?=\w+: )", signature)[1:]
        if sum(" = " not in each for each in parameters) <= count <= len(parameters):
            return True
    return False


checked, errors = set(), []
for file in Path(sys.argv[1]).glob("*.py"):
    if file.name == "calibrator.py" and not trt.__version__.startswith("10."):
        continue  # it refuses to run there
    owners = OWNERS.keys() - (
        {"engine"} if file.name != "context.py" else set()
    )  # elsewhere it is our Engine
    tree = ast.parse(file.read_text())
    calls = {call.func: len(call.args) for call in ast.walk(tree) if isinstance(call, ast.Call)}
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
        text = ast.unparse(node)
        owner = next((name for name in owners if text.startswith(name + ".")), None)
        if owner is None or "(" in text or text in RTX_ONLY or text.startswith("trt.__"):
            continue
        checked.add(text)
        try:
            target = OWNERS[owner]
            for name in text[len(owner) + 1 :].split("."):
                target = getattr(target, name)
        except AttributeError:
            errors.append(f"{file.name}: no {text}")
            continue
        if node in calls and not accepts_argument_count(
            target.__init__ if isinstance(target, type) else target, calls[node]
        ):
            errors.append(f"{file.name}: {text} does not take {calls[node]} arguments")

# The classes that the product derives must be accepted by the real base classes.
sys.modules["tensorrt"] = trt
from lane_unet_ros.inference.tensorrt import calibrator, library  # noqa: E402

library.load_tensorrt = lambda: trt
trt.ILogger.log(library.get_logger(), trt.ILogger.Severity.ERROR, "a fault")
if library.get_logger().last_error != "a fault":
    errors.append("the logger is not called back")
if trt.__version__.startswith("10."):
    created = calibrator.create_calibrator(None, {"a": 1.0})
    if (
        not created.read_calibration_cache().startswith(b"TRT-100300-")
        or trt.IInt8EntropyCalibrator2.get_algorithm(created) is None
    ):
        errors.append("the calibrator does not answer")
print(json.dumps({"version": trt.__version__, "checked": len(checked), "errors": errors}))
