"""`lane-unet-train fit-road`: trains the road head alone, so that the lines stay as they are.

The rest of the network is frozen, so each view's features are computed once and serve several steps.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from lane_unet_ros.errors import LaneError
from lane_unet_training.checkpoint import get_trained_weights, load_checkpoint, save_checkpoint
from lane_unet_training.data.batch import Batch, create_validation_batch
from lane_unet_training.data.canvas import move_canvases, read_canvas, stack_canvases
from lane_unet_training.data.loader import CanvasDataset, iterate_batches
from lane_unet_training.data.sources import Source, load_sources
from lane_unet_training.device import select_device
from lane_unet_training.networks import ARCHITECTURES
from lane_unet_training.networks.fast import FastUNet
from lane_unet_training.networks.losses import compute_road_loss, compute_road_overlap
from lane_unet_training.optimizers import compute_learning_rate, create_optimizers, update_weights
from lane_unet_training.recipe import Recipe
from lane_unet_training.validation import MAX_FRAME_COUNT

_REPLAY_BYTES = 2 * 2**30


def fit_road_head(
    recipe: Recipe, weights: Path, is_teacher: bool, reuse_count: int, output_path: Path, worker_count: int
) -> None:
    """Train, writing the checkpoint `output_path` at each validation."""
    torch.manual_seed(recipe.seed)
    sources, device = load_sources(recipe.data, recipe.split), select_device()
    for source in sources:
        if not any(frame.classes for frame in source.train):
            raise LaneError(f"{source.name} has no class maps: `lane-unet-train label` adds them")
    network, content = _create_network(weights, is_teacher)
    network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    head, layout = network.road_head, network.layout
    assert head
    validation = {source.name: list(_read_validation_samples(network, source, device)) for source in sources}
    optimizers = create_optimizers(head, recipe.optimizer, recipe.lr, network.max_muon_size)
    batches = iterate_batches(
        CanvasDataset(sources, layout), device, recipe.batch, [recipe.seed], 0, worker_count
    )
    fresh_samples = (
        _extract_samples(network, create((layout.width, layout.height), layout.height // network.row_stride))
        for create in batches
    )
    samples = replay_samples(fresh_samples, reuse_count)
    for step in tqdm(range(1, recipe.steps + 1), unit="step", mininterval=2):
        classes, *features = next(samples)
        loss = compute_road_loss(_run_head(head.train(), features), classes).mean()
        update_weights(head, optimizers, loss, compute_learning_rate(recipe.lr, step, step / recipe.steps))
        if step % recipe.validate_every == 0 or step == recipe.steps:
            if not loss.isfinite():
                raise LaneError(f"the loss is {loss.item()} at step {step}; lower --lr")
            for name, each in validation.items():
                if each:
                    tqdm.write(f"step {step}: {name}: drivable IoU {_measure_iou(head, each):.3f}")
            trained = {"weights": get_trained_weights(network), "recipe": asdict(recipe), "step": step}
            save_checkpoint(output_path, content | trained)


def replay_samples(batches: Iterator[list[Tensor]], reuse_count: int) -> Iterator[list[Tensor]]:
    """For each of `batches`, yield `reuse_count` random batches of the latest samples."""
    first = next(batches)
    batch_size, slot_count = len(first[0]), max(_REPLAY_BYTES // sum(each.nbytes for each in first), 1)
    buffers = [each.new_empty(slot_count * batch_size, *each.shape[1:]) for each in first]
    for index, batch in enumerate(itertools.chain([first], batches)):
        for buffer, each in zip(buffers, batch, strict=True):
            buffer[index % slot_count * batch_size :][:batch_size] = each
        for indices in torch.randint(min(index + 1, slot_count) * batch_size, (reuse_count, batch_size)):
            yield [buffer[indices] for buffer in buffers]


def _create_network(weights: Path, is_teacher: bool) -> tuple[FastUNet, dict[str, Any]]:
    """Return the network of `weights` and its description. A shallow head, or a teacher's, starts anew."""
    source, saved = load_checkpoint(weights)
    if not isinstance(source, FastUNet) or source.road_head is None:
        raise LaneError(f"{weights} has no road head to train: start from `fast`")
    if is_teacher and saved["architecture"] not in ("fast", "road-teacher"):
        raise LaneError(f"--teacher needs a `fast` checkpoint, and {weights} is `{saved['architecture']}`")
    architecture, options = "road-teacher" if is_teacher else saved["architecture"], saved["options"]
    options = options | {"deep_road": True}
    network = ARCHITECTURES[architecture](**options)
    assert isinstance(network, FastUNet)
    if is_teacher:
        network.load_backbone()
    if type(network.road_head) is not type(source.road_head):
        source.road_head = None
    network.load_state_dict(network.state_dict() | source.state_dict())
    return network, {"architecture": architecture, "options": options}


@torch.no_grad()
def _extract_samples(network: FastUNet, batch: Batch) -> list[Tensor]:
    """Return the class maps, and then the road head's inputs in FP16, channels last."""
    features = network.extract_features(batch.images.contiguous(memory_format=torch.channels_last))[1]
    return [batch.classes, *(each.half().permute(0, 2, 3, 1) for each in features)]


def _run_head(head: nn.Module, features: Sequence[Tensor]) -> Tensor:
    return head(*(each.float().permute(0, 3, 1, 2) for each in features))


def _read_validation_samples(
    network: FastUNet, source: Source, device: torch.device
) -> Iterator[list[Tensor]]:
    layout = network.layout
    for frame in [frame for frame in source.validation if frame.classes][:MAX_FRAME_COUNT]:
        canvases = move_canvases(stack_canvases([read_canvas(frame, layout)]), device)
        yield _extract_samples(network, create_validation_batch(canvases, (layout.width, layout.height), 1))


@torch.no_grad()
def _measure_iou(head: nn.Module, samples: list[list[Tensor]]) -> float:
    overlaps = [compute_road_overlap(_run_head(head.eval(), each[1:]), each[0]) for each in samples]
    intersection, union = torch.stack(overlaps).sum(0).tolist()
    return float(intersection / max(union, 1))
