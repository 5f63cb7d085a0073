"""FP16 as a converted graph, since a strongly typed network takes its precision from the file."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np

from lane_unet_ros.inference.model_file import get_network_body
from lane_unet_ros.inference.onnx_schema import ModelProto, NodeProto, TensorProto

_SUFFIX = ".half"


def convert_to_half(
    model: ModelProto, select_nodes: Callable[[ModelProto], list[NodeProto]] = get_network_body
) -> ModelProto:
    """Return a copy with the selected nodes in FP16. The reduction stays FP32, for sub-pixel columns."""
    from onnx import helper, numpy_helper, shape_inference  # slow to import

    model = shape_inference.infer_shapes(model)
    graph = model.graph
    float_constants = {each.name: each for each in graph.initializer if each.data_type == TensorProto.FLOAT}
    float_tensors = {
        value.name
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    half_nodes = select_nodes(model)
    half_tensors = {name for node in half_nodes for name in node.output} & float_tensors
    half_constants = {}
    for node in half_nodes:
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
            node.attribute[0].i = TensorProto.FLOAT16
        for index, name in enumerate(node.input):
            if name in float_constants and node.op_type != "Resize":  # its scales must stay FP32
                values = numpy_helper.to_array(float_constants[name]).astype(np.float16)
                half_constants[name] = numpy_helper.from_array(values, name + _SUFFIX)
                node.input[index] = name + _SUFFIX
            elif name in half_tensors:
                node.input[index] = name + _SUFFIX

    # The original names that are still read belong to FP32 consumers, which get a Cast.
    read_names = {name for node in graph.node for name in node.input} | {each.name for each in graph.output}
    nodes = []
    for node in map(copy.deepcopy, graph.node):
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in half_tensors:
                node.output[index] = name + _SUFFIX
                if name in read_names:
                    nodes.append(helper.make_node("Cast", [name + _SUFFIX], [name], to=TensorProto.FLOAT))
    constants = [copy.deepcopy(each) for each in graph.initializer if each.name in read_names]
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.initializer.extend([*constants, *half_constants.values()])
    return model
