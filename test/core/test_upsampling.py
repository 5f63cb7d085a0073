import numpy as np
import onnx.parser
import pytest

from lane_unet_ros.inference import openvino_backend
from lane_unet_ros.inference.model_file import SHIPPED_MODEL, read_onnx

NEAREST = 'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'
QUANTIZED = "q = QuantizeLinear<axis=1>(up, {0}, {1}) d = DequantizeLinear<axis=1>(q, {0}, {1}) y = Add(d, x)"


def create_decoder_step(resize, rest):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        step (float[N, 2, 6, 8] x) => (float[N, 2, 6, 8] y)
        <float[4] twice = {{1, 1, 2, 2}}, float scale = {{0.1}}, int8 zero = {{0}},
         float[2] scales = {{0.1, 0.3}}, int8[2] zeros = {{0, 0}}> {{
            small = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)
            up = Resize<{resize}>(small, , twice)
            {rest}
        }}""")


def has_interpolate_layer(compiled):
    layer_types = (
        node.get_rt_info()["layerType"].astype(str) for node in compiled.get_runtime_model().get_ops()
    )
    return "Interpolate" in layer_types


@pytest.mark.parametrize(
    ("resize", "rest", "is_rewritten"),
    [
        (NEAREST, "y = Add(up, x)", True),
        (NEAREST, "y = Add(x, up)", True),
        (NEAREST, QUANTIZED.format("scale", "zero"), True),
        (NEAREST, QUANTIZED.format("scales", "zeros"), False),
        (NEAREST, "sum = Add(up, x) y = Mul(sum, up)", False),
        (NEAREST, "masked = Mul(up, x) y = Add(masked, x)", False),
        (NEAREST, "y = Add(up, scale)", False),
        ('mode="linear"', "y = Add(up, x)", False),
    ],
)
def test_a_decoder_step_gives_the_same_numbers_with_or_without_interpolate(
    resize, rest, is_rewritten, monkeypatch
):
    model, x = (
        create_decoder_step(resize, rest),
        np.random.default_rng(0).normal(size=(3, 2, 6, 8)).astype(np.float32),
    )
    optimized = openvino_backend.compile_model(model, 1, batch=3)
    monkeypatch.setattr(openvino_backend, "broadcast_upsampling", lambda _: None)
    original = openvino_backend.compile_model(model, 1, batch=3)
    assert has_interpolate_layer(original) and has_interpolate_layer(optimized) != is_rewritten
    assert optimized(x)[0] == pytest.approx(original(x)[0], abs=1e-6)


def test_the_shipped_network_runs_without_interpolate():
    assert not has_interpolate_layer(openvino_backend.compile_model(read_onnx(SHIPPED_MODEL), 1))
