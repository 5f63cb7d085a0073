"""Names and signatures against the real bindings. Their libraries are dummies, so no TensorRT runs."""

import ast
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cuda.bindings import driver, nvrtc
from cuda.bindings import runtime as cudart

import lane_unet_ros.inference.tensorrt as package

SOURCE = Path(package.__file__).parent
SYMBOLS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL
createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry
getNvOnnxParserVersion getPluginRegistry initLibNvInferPlugins"""


@pytest.mark.parametrize("release", ["10.3.0", "11.4.0.106"])
def test_every_tensorrt_call_exists_with_its_arguments(tmp_path, release):
    (tmp_path / "dummy.c").write_text(
        "".join(f"void *{name}() {{ return 0; }}\n" for name in SYMBOLS.split())
    )
    for name in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        subprocess.run(
            ["cc", "-shared", "-fPIC", "dummy.c", "-o", f"lib{name}.so.{release[:2]}"],
            cwd=tmp_path,
            check=True,
        )
    paths = {
        "PYTHONPATH": f"{Path(os.environ['LANE_UNET_BINDINGS']) / release}:{SOURCE.parents[2]}",
        "LD_LIBRARY_PATH": str(tmp_path),
    }
    report = json.loads(
        subprocess.check_output(
            [sys.executable, Path(__file__).with_name("check_names.py"), SOURCE], env=os.environ | paths
        )
    )
    assert report["version"].startswith(release[:4]) and report["checked"] >= 25 and report["errors"] == []


def test_every_cuda_call_exists_with_its_arguments():
    checked = 0
    for node in (node for file in SOURCE.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))):
        if (
            isinstance(node, ast.Call)
            and ast.unparse(node.func).split(".")[-1] in ("call", "callback")
            and (name := getattr(node.args[0], "attr", "")).startswith(("cu", "nvrtc"))
        ):
            module = cudart if name.startswith("cuda") else driver if name.startswith("cu") else nvrtc
            inspect.signature(getattr(module, name)).bind(*node.args[1:])
            checked += 1
        elif isinstance(node, ast.Attribute) and ast.unparse(node).startswith("cudart."):
            assert eval(ast.unparse(node)) is not None
    assert checked >= 18
