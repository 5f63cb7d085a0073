"""The model file: an ONNX graph whose metadata describes its input and outputs."""

from __future__ import annotations

from pathlib import Path

from google.protobuf.message import DecodeError

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.onnx_schema import ModelProto, NodeProto
from lane_unet_ros.model_spec import ModelSpec

SHIPPED_MODEL = Path(__file__).parents[1] / "models" / "lane_unet_int8.onnx"
SHIPPED_FLOAT_MODEL = SHIPPED_MODEL.with_name("lane_unet_fp32.onnx")
SHIPPED_GPU_MODEL = SHIPPED_MODEL  # the default on TensorRT
MAX_MODEL_BYTES = 512 * 2**20
_METADATA_KEY = "lane_unet_ros"


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise LaneError(f"{path} does not exist")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise LaneError(f"{path} is larger than {MAX_MODEL_BYTES >> 20} MiB")
    return path.read_bytes()


def read_onnx(path: Path) -> ModelProto:
    try:
        return ModelProto.FromString(read_bytes(path))
    except DecodeError:
        raise LaneError(f"{path} is not an ONNX file") from None


def read_model(path: Path) -> tuple[ModelProto, ModelSpec]:
    model = read_onnx(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if _METADATA_KEY not in metadata:
        raise LaneError(f"{path} is not a lane model: `lane-unet-train export` writes one")
    # An untrusted model must neither read other files nor load plug-ins.
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    tensors = [*model.graph.initializer, *(attribute.t for attribute in attributes)]
    if (
        any(tensor.external_data for tensor in tensors)
        or any(node.domain for node in model.graph.node)
        or any(attribute.g.node or attribute.HasField("sparse_tensor") for attribute in attributes)
        or model.graph.sparse_initializer
    ):
        raise LaneError(f"{path} uses outside data, custom operators or subgraphs, which are refused")
    return model, ModelSpec.from_json(metadata[_METADATA_KEY], path)


def write_model(path: Path, model: ModelProto, spec: ModelSpec) -> None:
    del model.metadata_props[:]
    model.metadata_props.add(key=_METADATA_KEY, value=spec.to_json())
    write_atomically(path, model.SerializeToString())


def get_network_body(model: ModelProto) -> list[NodeProto]:
    """Return the convolutions and the nodes that they depend on, in order. The rest is the reduction."""
    body: list[NodeProto] = []
    required_tensors: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type == "Conv" or required_tensors.intersection(node.output):
            body.append(node)
            required_tensors.update(filter(None, node.input))  # an omitted input has the name ""
    return body[::-1]


def get_heads(model: ModelProto) -> list[NodeProto]:
    """Return the convolutions that no other convolution depends on. Their outputs are the logits."""
    body = get_network_body(model)
    body_inputs = {name for node in body for name in node.input}
    return [node for node in body if body_inputs.isdisjoint(node.output)]
