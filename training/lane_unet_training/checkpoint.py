"""Checkpoints: tensors and plain values only, so that opening one runs no code."""

from __future__ import annotations

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from lane_unet_ros.atomic import write_atomically
from lane_unet_ros.errors import LaneError
from lane_unet_training.networks import ARCHITECTURES, LaneNetwork

FORMAT_VERSION = 4
SHIPPED_CHECKPOINTS = {path.stem: path for path in Path(__file__).with_name("checkpoints").glob("*.pt")}
# The options that rebuild `fast`, `wide` and `teacher` as each earlier format had them.
_OPTIONS_BY_FORMAT = {1: {"reach": False, "surface": False}, 2: {"surface": False}, 3: {"deep_road": False}}


def resolve_checkpoint(path: Path) -> Path:
    """Return `path`, or the shipped checkpoint that it names."""
    return path if path.is_file() else SHIPPED_CHECKPOINTS.get(str(path), path)


def get_trained_weights(network: LaneNetwork) -> dict[str, torch.Tensor]:
    pretrained_names = network.get_pretrained_names()
    return {name: each for name, each in network.state_dict().items() if name not in pretrained_names}


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """`content` holds `architecture`, its `options`, the `weights`, and whatever resumes the run."""
    stream = io.BytesIO()
    torch.save({"format": FORMAT_VERSION, **content}, stream)
    write_atomically(path, stream.getvalue())


def load_checkpoint(path: Path) -> tuple[LaneNetwork, dict[str, Any]]:
    try:
        content = torch.load(resolve_checkpoint(path), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError):
        content = None
    if not isinstance(content, dict) or "format" not in content:
        raise LaneError(f"{path} is not a checkpoint of lane-unet-train")
    if content["format"] > FORMAT_VERSION:
        raise LaneError(f"{path} was written by a newer release (format {content['format']})")
    if content["architecture"] in ("fast", "wide", "teacher"):
        content["options"] = content["options"] | _OPTIONS_BY_FORMAT.get(content["format"], {})
    network = ARCHITECTURES[content["architecture"]](**content["options"])
    if pretrained_names := network.get_pretrained_names():
        network.load_backbone()
    pretrained = {name: each for name, each in network.state_dict().items() if name in pretrained_names}
    network.load_state_dict(pretrained | content["weights"])
    return network.eval(), content
