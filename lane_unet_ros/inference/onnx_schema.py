"""ONNX's protobuf messages without the rest of its package, whose import takes 0.4 s and 17 MB."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["ModelProto", "NodeProto", "TensorProto"]


def _load_without_package(name: str) -> ModuleType:
    """Protobuf keeps one class for each message, so a later `import onnx` gets these same ones."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if not (spec and spec.loader):
        raise ModuleNotFoundError("No module named 'onnx'", name="onnx")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto
else:
    _schema = sys.modules.get("onnx") or _load_without_package("onnx.onnx_ml_pb2")
    ModelProto, NodeProto, TensorProto = _schema.ModelProto, _schema.NodeProto, _schema.TensorProto
