"""Removes rounding ties from a Q/DQ model, so that every INT8 runtime computes the same integers.

Runtimes differ in the last bit of a float. Where that decides a rounding, one activation differs by a
level, the difference spreads through the later layers, and lines move by up to several pixels.
"""

from __future__ import annotations

import copy
from fractions import Fraction

import numpy as np
import onnx
from onnx import numpy_helper

# An output then stays 1 / (4 * 2000) of a level from a tie, which is 16 float32 steps at level 127.
_MAX_DENOMINATOR = 2000
_BIAS_OFFSET = 0.25  # of 1 / denominator: a tie is at 0 or 0.5 of that


def remove_rounding_ties(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with weights on their INT8 grid, and convolution outputs that are never near a tie.

    In levels, a channel's output is `gain * accumulator + bias`, with an integer accumulator. The gain
    becomes the nearest fraction p / q, and the bias the nearest (integer + _BIAS_OFFSET) / q.
    """
    model = copy.deepcopy(model)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    producers = {name: node for node in model.graph.node for name in node.output}
    output_scales = {}  # by the name of a convolution's output, where it is quantized directly or after ReLU

    def read_tensor(name: str) -> np.ndarray:
        return numpy_helper.to_array(tensors[name]).astype(np.float64)

    def write_tensor(name: str, values: np.ndarray) -> None:
        tensors[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))

    for node in model.graph.node:
        if node.op_type == "QuantizeLinear" and (source := producers.get(node.input[0])):
            while source.op_type in ("Relu", "Reshape"):
                source = producers[source.input[0]]
            output_scales[source.output[0]] = read_tensor(node.input[1])

    for node in model.graph.node:
        if node.op_type not in ("Conv", "ConvTranspose") or node.input[1] in tensors:  # a float layer
            continue
        weight_name, scale_name = producers[producers[node.input[1]].input[0]].input[:2]
        shape = (-1, 1, 1, 1) if node.op_type == "Conv" else (1, -1, 1, 1)
        scales = read_tensor(scale_name)
        levels = np.rint(read_tensor(weight_name) / scales.reshape(shape))
        if (output_scale := output_scales.get(node.output[0])) is not None and len(node.input) > 2:
            scale_ratio = read_tensor(producers[node.input[0]].input[1]) / output_scale
            gains = [_approximate_gain(gain) for gain in scales * scale_ratio]
            scales = np.array(gains, np.float64) / scale_ratio
            steps = output_scale / np.array([gain.denominator for gain in gains], np.float64)
            biases = np.rint(read_tensor(node.input[2]) / steps - _BIAS_OFFSET) + _BIAS_OFFSET
            write_tensor(node.input[2], biases * steps)
            write_tensor(scale_name, scales)
        write_tensor(weight_name, levels * scales.reshape(shape))
    return model


def _approximate_gain(gain: float) -> Fraction:
    """Return the nearest fraction with a small denominator. Below 1 / _MAX_DENOMINATOR, that is 1 / q."""
    if gain * _MAX_DENOMINATOR < 1:
        return Fraction(1, round(1 / gain))
    return Fraction(gain).limit_denominator(_MAX_DENOMINATOR)
