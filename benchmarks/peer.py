"""The peer's ONNX graph with another input."""

from __future__ import annotations

import copy

from onnx import ModelProto, TensorProto, helper


def get_input_shape(model: ModelProto) -> tuple[int, ...]:
    return tuple(size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim)


def replace_input(model: ModelProto, is_uint8: bool) -> ModelProto:
    """Return a copy that casts its input `pixels`: planar float32, or else interleaved uint8.

    With uint8 the peer is at its best: a frame is resized straight into its input, as our view is, and
    it is spared its normalization, which its first layer could absorb.
    """
    _, channel_count, height, width = shape = get_input_shape(model)
    model = copy.deepcopy(model)
    name = model.graph.input.pop().name
    if is_uint8:
        pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, (1, height, width, channel_count))
        model.graph.node.insert(0, helper.make_node("Transpose", ["floats"], [name], perm=(0, 3, 1, 2)))
    else:
        pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, shape)
    model.graph.input.append(pixels)
    cast = helper.make_node("Cast", ["pixels"], ["floats" if is_uint8 else name], to=TensorProto.FLOAT)
    model.graph.node.insert(0, cast)
    return model
