"""Explicit symmetric INT8: which tensors are quantized, their ranges, and the Q/DQ nodes."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lane_unet_ros.inference.model_file import get_heads, get_network_body
from lane_unet_ros.inference.openvino_backend import compile_model

# Without VNNI, x86 adds pairs of u8 x s8 products in 16 bits. Weights of 7 bits cannot overflow that.
WEIGHT_LIMIT = 63
_UNCLIPPED_FRACTION = 0.9999  # of each frame's activations; the rest are clipped
_SAMPLED_VALUE_COUNT = 100_000
_DATA_MOVEMENT_OPERATORS = ("Resize", "Reshape", "MaxPool")


def _find_quantized_inputs(
    model: onnx.ModelProto, float_layers: Collection[str], skips: bool
) -> dict[str, list[str]]:
    """By node name, the activations that it reads as INT8. Convolutions in `float_layers` read none."""
    producers = {output: node for node in model.graph.node for output in node.output}

    def is_feature(name: str) -> bool:
        node = producers.get(name)
        return node is not None and (
            node.op_type == "Relu" or (node.op_type in _DATA_MOVEMENT_OPERATORS and is_feature(node.input[0]))
        )

    inputs = {}
    for node in model.graph.node:
        if node.op_type in ("Conv", "ConvTranspose") and node.name not in float_layers:
            inputs[node.name] = [node.input[0]]
        elif skips and node.op_type in ("Add", "Resize"):  # skips, and what is upsampled to meet them
            inputs[node.name] = [name for name in node.input if is_feature(name)]
    return {node: names for node, names in inputs.items() if names}


def measure_scales(model: onnx.ModelProto, views: Iterable[np.ndarray]) -> dict[str, float]:
    """The scale of every activation in the body: its range over these frames, divided by 127."""
    types = {
        value.name: value.type.tensor_type.elem_type
        for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    }
    heads = get_heads(model)
    names = [
        node.output[0]
        for node in get_network_body(model)
        if node not in heads and types.get(node.output[0]) == onnx.TensorProto.FLOAT
    ]
    probe = copy.deepcopy(model)
    probe.graph.output.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names
    )
    request = compile_model(probe, threads=1).create_infer_request()
    ranges = []
    for view in views:
        outputs = request.infer([view[None]], share_outputs=True)
        # Every few values of a large tensor are enough; the odd step visits all channels and columns.
        values = (
            np.abs(outputs[index].ravel()[:: outputs[index].size // _SAMPLED_VALUE_COUNT | 1])
            for index in range(len(model.graph.output), len(outputs))
        )
        ranges.append([np.partition(v, kept := int(len(v) * _UNCLIPPED_FRACTION))[kept] for v in values])
    limits = np.maximum(np.percentile(ranges, 97, axis=0), 1e-6)
    scales = {name: float(np.float32(limit / 127)) for name, limit in zip(names, limits, strict=True)}
    for node in model.graph.node:
        if node.op_type == "Sub" and node.output[0] in scales:  # pixels less 128 are INT8 already
            scales[node.output[0]] = 1.0
        elif node.op_type == "Resize" and node.input[0] in scales:
            scales[node.output[0]] = scales[node.input[0]]
    return scales


def insert_qdq(
    model: onnx.ModelProto, scales: dict[str, float], float_layers: Collection[str] = (), skips: bool = True
) -> onnx.ModelProto:
    """A copy of the float model with a Q/DQ pair on each quantized activation and weight."""
    model = copy.deepcopy(model)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    inputs = _find_quantized_inputs(model, float_layers, skips)
    nodes: list[onnx.NodeProto] = []
    done: set[str] = set()

    def add_qdq_pair(name: str, scale: np.ndarray, **axis: Any) -> str:
        if name not in done:
            done.add(name)
            parameters = [f"{name}.scale", f"{name}.zero"]
            graph.initializer.extend(
                map(numpy_helper.from_array, (scale, np.zeros_like(scale, np.int8)), parameters)
            )
            for op, source, target in (
                ("QuantizeLinear", name, ".q"),
                ("DequantizeLinear", name + ".q", ".dq"),
            ):
                nodes.append(
                    helper.make_node(op, [source, *parameters], [name + target], name + target, **axis)
                )
        return name + ".dq"

    for node in graph.node:
        for index, name in enumerate(node.input):
            if name in inputs.get(node.name, ()):
                node.input[index] = add_qdq_pair(name, np.array(scales[name], np.float32))
        if node.name in inputs and node.op_type.startswith("Conv"):
            axis = int(node.op_type == "ConvTranspose")
            weight = np.abs(numpy_helper.to_array(weights[node.input[1]]))
            limit = np.maximum(weight.max(axis=(1 - axis, 2, 3)), 1e-8)
            node.input[1] = add_qdq_pair(node.input[1], (limit / WEIGHT_LIMIT).astype(np.float32), axis=axis)
        nodes.append(copy.deepcopy(node))
    del graph.node[:]
    graph.node.extend(nodes)
    return model
