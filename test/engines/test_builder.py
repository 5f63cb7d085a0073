"""The product's builder on the real TensorRT-RTX, which builds with no GPU but cannot run an engine."""

import logging
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from lane_unet_ros import LaneError
from lane_unet_ros.inference.model_file import (
    SHIPPED_FLOAT_MODEL,
    SHIPPED_MODEL,
    get_heads,
    get_network_body,
    read_model,
    write_model,
)
from lane_unet_ros.inference.openvino_backend import OpenVinoBackend
from lane_unet_ros.inference.tensorrt import library
from lane_unet_ros.inference.tensorrt.builder import build_engine
from lane_unet_ros.inference.tensorrt.calibration_cache import format_cache, read_cache
from lane_unet_ros.inference.tensorrt.calibrator import pin_reduction_to_fp32
from lane_unet_ros.inference.tensorrt.engine_file import Engine
from lane_unet_ros.inference.tensorrt.half import convert_to_half
from lane_unet_ros.inference.tensorrt.remap_kernel import compile_kernel
from lane_unet_ros.model_spec import ModelSpec
from lane_unet_training.export import to_onnx
from lane_unet_training.networks import ARCHITECTURES
from lane_unet_training.qdq import insert_qdq
from roads import render_clip

CACHE = SHIPPED_MODEL.with_suffix(".cache")


@pytest.fixture
def build_convolution_types(caplog):
    """Builds an engine, and returns the input type of each convolution from TensorRT's log."""

    def build(path, precision=None):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "lane_unet_ros.tensorrt"):
            assert build_engine(path, precision, compute_capability=86).plan
        assert re.search(r"MinShape: \[1,.*OptShape: \[4,.*MaxShape: \[8,", caplog.text)
        layers = re.findall(
            r"Name: (\S*Co(?:nv|rr)\S*), LayerType: \w+, Inputs: .*?Datatype: (\w+)", caplog.text
        )
        return list(dict(layers).values())

    return build


@pytest.mark.parametrize(
    ("path", "precision", "data_type"),
    [
        (SHIPPED_MODEL, None, "Int8"),
        (SHIPPED_FLOAT_MODEL, "fp16", "Half"),
        (SHIPPED_FLOAT_MODEL, "fp32", "Float"),
    ],
)
def test_every_convolution_of_the_shipped_model_runs_in_the_requested_precision(
    build_convolution_types, path, precision, data_type
):
    count = sum(node.op_type == "Conv" for node in read_model(path)[0].graph.node)
    assert build_convolution_types(path, precision) == [data_type] * count


@pytest.mark.parametrize(
    ("name", "options"), [("classic", {}), ("classic", {"transposed": True, "excite": True}), ("rowwise", {})]
)
def test_the_other_architectures_build(build_convolution_types, tmp_path, name, options):
    network = ARCHITECTURES[name](**options)
    model, spec = to_onnx(network), ModelSpec(name, "fp32", network.layout)
    write_model(tmp_path / "float.onnx", model, spec)
    scales = {node.output[0]: 0.05 for node in get_network_body(model)}
    write_model(tmp_path / "int8.onnx", insert_qdq(model, scales), replace(spec, precision="int8"))
    assert "Half" in build_convolution_types(tmp_path / "float.onnx", "fp16")
    assert build_convolution_types(tmp_path / "int8.onnx").count("Int8") >= 13


def test_the_engine_command_runs_without_torch_and_stores_the_metadata(tmp_path):
    code = (
        "import sys; sys.modules['torch'] = None; from lane_unet_training.cli import main; sys.exit(main())"
    )
    subprocess.run(
        [sys.executable, "-c", code, "engine", "--compute-capability", "86", "--out", tmp_path / "a.engine"],
        check=True,
    )
    engine = Engine.read(tmp_path / "a.engine")
    assert (engine.info, engine.max_batch) == (read_model(SHIPPED_MODEL)[1], 8)


@pytest.mark.parametrize(
    ("path", "precision", "cache", "cause"),
    [
        (SHIPPED_MODEL, "fp16", None, "quantized already"),
        (SHIPPED_FLOAT_MODEL, "int8", None, "needs the quantized model"),
        (SHIPPED_FLOAT_MODEL, None, CACHE, "has no calibrators"),
        (SHIPPED_FLOAT_MODEL, None, SHIPPED_MODEL, "not a TensorRT calibration cache"),
    ],
)
def test_a_precision_that_is_unavailable_is_an_error(path, precision, cache, cause):
    with pytest.raises(LaneError, match=cause):
        build_engine(path, precision, calibration_cache=cache, compute_capability=86)


def test_the_half_graph_computes_what_the_float_one_does():
    model, spec = read_model(SHIPPED_FLOAT_MODEL)
    rows = []
    for backend in (OpenVinoBackend(model, spec), OpenVinoBackend(convert_to_half(model), spec)):
        view = cv2.resize(render_clip().images[0][72:], (512, 192))
        rows.append(backend.run_batch(view[None])["rows"])
    is_confident = rows[0][..., 1] > 0.9
    assert is_confident.sum() > 40 and np.abs(rows[0] - rows[1])[is_confident].max() < 0.2


def create_two_head_model():
    """The second head comes last in the graph, and is an output itself."""
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        heads (uint8[N, 1, 2, 2] image) => (float[N, 1, 2, 2] rows, float[N, 1, 2, 2] road)
        <float[1, 1, 1, 1] weight = {0.5}, float offset = {4000.25}> {
            pixels = Cast<to=1>(image)
            features = Conv(pixels, weight)
            logits = Conv(features, weight)
            is_high = Greater(logits, weight)
            gate = Cast<to=1>(is_high)
            columns = Add(logits, offset)
            rows = Mul(columns, gate)
            road = Conv(features, weight)
        }""")


def test_both_heads_become_half_and_the_reduction_stays_float():
    model = convert_to_half(create_two_head_model())
    onnx.checker.check_model(model, full_check=True)
    weight_names = [node.input[1] for node in model.graph.node if node.op_type == "Conv"]
    rows, road = ReferenceEvaluator(model).run(None, {"image": np.full((1, 1, 2, 2), 5, np.uint8)})
    assert weight_names == ["weight.half"] * 3 and road.dtype == np.float32
    assert (rows == 4001.5).all() and (road == 1.25).all()  # FP16 has a step of 2 at 4000


def test_implicit_int8_pins_the_logits_and_the_reduction_to_fp32(monkeypatch):
    """The layers are those of the real parser. TensorRT-RTX has no weak typing, so the setters are fakes."""
    trt, model = library.load_tensorrt(), create_two_head_model()
    network = trt.Builder(library.get_logger()).create_network(0)
    parser = trt.OnnxParser(network, library.get_logger())
    assert parser.parse(model.SerializeToString())
    layers = [Mock(wraps=each, num_inputs=each.num_inputs, num_outputs=each.num_outputs) for each in network]
    for layer in layers:
        layer.set_output_type, layer.precision = Mock(), None
    monkeypatch.setattr(trt, "BuilderFlag", SimpleNamespace(OBEY_PRECISION_CONSTRAINTS="obey"))
    config, logit_names = Mock(), [head.output[0] for head in get_heads(model)]
    pin_reduction_to_fp32(
        config, SimpleNamespace(num_layers=len(layers), get_layer=layers.__getitem__), logit_names
    )
    float_layers = {layer.get_output(0).name for layer in layers if layer.precision == trt.float32}
    float_outputs = {layer.get_output(0).name for layer in layers if layer.set_output_type.called}
    assert float_layers == {"gate", "columns", "rows"} and float_outputs == float_layers | {"logits", "road"}
    config.set_flag.assert_called_once_with("obey")


def test_tensorrts_warnings_are_logged_as_warnings(caplog):
    trt = library.load_tensorrt()
    for severity in (trt.ILogger.Severity.INFO, trt.ILogger.Severity.WARNING):
        trt.ILogger.log(library.get_logger(), severity, f"missing scale, {severity.name}")
    assert [record.getMessage() for record in caplog.records] == ["TensorRT: missing scale, WARNING"]


@pytest.mark.parametrize("architecture", ["sm_87", "sm_110"])  # Orin and Thor
def test_nvrtc_compiles_the_kernel(architecture):
    assert compile_kernel(architecture).startswith(b"\x7fELF")


def test_nvrtc_errors_name_their_cause(monkeypatch):
    with pytest.raises(LaneError, match=r"for sm_11: .*invalid value"):
        compile_kernel("sm_11")
    monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", Mock(side_effect=RuntimeError("not found")))
    with pytest.raises(LaneError, match=r"NVRTC .* is not installed"):
        compile_kernel("sm_87")


def test_the_cache_has_the_scales_of_the_qdq_model_under_the_float_models_names():
    model, scales = read_model(SHIPPED_MODEL)[0], read_cache(CACHE)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    quantized = {
        n.input[0]: constants[n.input[1]]
        for n in model.graph.node
        if n.op_type == "QuantizeLinear" and n.input[0] not in constants
    }
    assert len(quantized) >= 19 and all(scales[name] == scale for name, scale in quantized.items())
    assert set(scales) <= {
        name for node in read_model(SHIPPED_FLOAT_MODEL)[0].graph.node for name in node.output
    }
    assert format_cache({"a": 1.0}, "10.13.3.9") == b"TRT-101303-EntropyCalibration2\na: 3f800000\n"
    assert CACHE.read_bytes().startswith(b"TRT-100300-EntropyCalibration2\n")
