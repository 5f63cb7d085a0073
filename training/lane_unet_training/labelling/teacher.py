"""A model that labels, from a checkpoint or from an ONNX file."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from lane_unet_ros.inference.backends import open_backend
from lane_unet_ros.inference.tensorrt.engine_file import is_engine
from lane_unet_ros.model_spec import ROWS, InputLayout
from lane_unet_ros.settings import make_settings
from lane_unet_training.checkpoint import load_checkpoint
from lane_unet_training.device import select_device, use_mixed_precision
from lane_unet_training.networks.reduction import reduce_logits


class TeacherOutputs(NamedTuple):
    rows: Tensor  # as the model output of that name
    surface: Tensor | None  # (B, 3, R, C) logits of drivable, roadside and paint, if the model gives them


class Teacher(Protocol):
    layout: InputLayout
    device: torch.device

    def predict_views(self, views: Tensor, needs_surface: bool) -> TeacherOutputs:
        """`views` are (B, 3, H, W) BGR floats in 0..255."""


def load_teacher(path: Path) -> Teacher:
    is_exported = path.suffix.lower() == ".onnx" or is_engine(path)
    return _ExportedTeacher(path) if is_exported else _CheckpointTeacher(path)


class _CheckpointTeacher:
    def __init__(self, path: Path) -> None:
        self.device = select_device()
        self._network = load_checkpoint(path)[0].to(self.device)
        self.layout = self._network.layout

    @torch.no_grad()
    def predict_views(self, views: Tensor, needs_surface: bool) -> TeacherOutputs:
        with use_mixed_precision(self.device):
            logits = self._network(views) if needs_surface else self._network.predict_lines(views)
        rows = reduce_logits(logits, self.layout.width)[ROWS]
        if logits.paint is None or logits.road is None:
            return TeacherOutputs(rows, None)
        paint = -functional.max_pool2d(-logits.paint, (1, 3), 1, (0, 1))  # undoes the target's dilation
        road = functional.interpolate(logits.road, paint.shape[2:], mode="bilinear")
        return TeacherOutputs(rows, torch.cat([road, paint], 1))


class _ExportedTeacher:
    def __init__(self, path: Path) -> None:
        self.device = torch.device("cpu")
        self._backend = open_backend(make_settings({"model": path}))
        self.layout = self._backend.spec.layout

    def predict_views(self, views: Tensor, needs_surface: bool) -> TeacherOutputs:
        images = views.permute(0, 2, 3, 1).round().byte().numpy()
        rows = [torch.from_numpy(self._backend.run_batch(image[None])[ROWS]) for image in images]
        return TeacherOutputs(torch.cat(rows), None)
