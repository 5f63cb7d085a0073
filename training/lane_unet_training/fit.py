"""The training loop, on a CPU or CUDA, in one process or in many under torchrun."""

from __future__ import annotations

import math
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from lane_unet_ros.errors import LaneError
from lane_unet_training.checkpoint import get_trained_weights, load_checkpoint, save_checkpoint
from lane_unet_training.data.loader import CanvasDataset, iterate_batches
from lane_unet_training.data.sources import load_sources
from lane_unet_training.device import select_device, use_mixed_precision
from lane_unet_training.networks import ARCHITECTURES, LaneNetwork
from lane_unet_training.networks.losses import compute_losses
from lane_unet_training.optimizers import compute_learning_rate, create_optimizers, update_weights
from lane_unet_training.recipe import Recipe
from lane_unet_training.validation import Score, Validator

_LOG_INTERVAL_STEPS = 20
_LOW_RESOLUTION_SCALE, _SIZE_MULTIPLE_PX = 2 / 3, 32


def fit_network(
    recipe: Recipe, output_directory: Path, initial_weights: Path | None, resume: bool, worker_count: int
) -> None:
    """Train, writing `last.pt`, `best.pt` and TensorBoard's log to `output_directory`."""
    last_path = output_directory / "last.pt"
    if resume and not last_path.exists():
        raise LaneError(f"{output_directory} has no last.pt to resume from")
    if last_path.exists() and not resume:
        raise LaneError(f"{output_directory} holds a run: give --resume or another --out")
    device = select_device()
    rank = _initialize_distributed(recipe, device)
    torch.manual_seed(recipe.seed)
    sources = load_sources(recipe.data, recipe.split)
    network, saved = _create_network(recipe, last_path if resume else initial_weights)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizers = create_optimizers(network, recipe.optimizer, recipe.lr, network.max_muon_size)
    step, best_loss, elapsed_s = 0, math.inf, 0.0
    if resume:
        step, best_loss, elapsed_s = saved["step"], saved["best"], saved.get("elapsed_s", 0.0)
        _restore_optimizers(optimizers, saved["optimizers"], last_path)
    parallel = nn.parallel.DistributedDataParallel(network) if distributed.is_initialized() else network
    log = SummaryWriter(str(output_directory)) if rank == 0 else None
    validator = Validator(sources if log else [], network.layout, device)
    initial_scores = validator.score_network(network) if saved else {}
    best_scores = initial_scores

    dataset = CanvasDataset(sources, network.layout)
    batches = iterate_batches(dataset, device, recipe.batch, [recipe.seed, rank], step, worker_count)
    progress_bar = tqdm(initial=step, total=recipe.steps, unit="step", disable=not log, mininterval=2)
    while (progress := recipe.compute_progress(step, elapsed_s)) < 1:
        create_batch, start = next(batches), time.monotonic()
        size = _select_input_size(network, is_low_resolution=progress < recipe.low_resolution)
        batch = create_batch(size, size[1] // network.row_stride)
        is_frozen = progress >= 1 - recipe.frozen
        network.train().encoder.train(not is_frozen)
        with use_mixed_precision(device, on_cpu=recipe.bfloat16):
            logits = parallel(batch.images.contiguous(memory_format=torch.channels_last))
        loss = compute_losses(network, logits, batch).mean()
        lr = compute_learning_rate(recipe.lr, step, progress)
        update_weights(network, optimizers, loss, lr, network.encoder if is_frozen else None)
        network.clamp_weights()
        step += 1
        progress_bar.update()
        if log and step % _LOG_INTERVAL_STEPS == 0:
            log.add_scalar("loss/train", loss.item(), step)
        elapsed_s += time.monotonic() - start

        if log and (step % recipe.validate_every == 0 or recipe.compute_progress(step, elapsed_s) >= 1):
            if not loss.isfinite():
                raise LaneError(f"the loss is {loss.item()} at step {step}; lower --lr")
            scores = validator.score_network(network)
            _log_scores(log, scores, step)
            content = {name: saved.get(name, getattr(recipe, name)) for name in ("architecture", "options")}
            content |= {"weights": get_trained_weights(network), "recipe": asdict(recipe), "step": step}
            if (weighted_loss := validator.compute_weighted_loss(scores)) <= best_loss:
                best_loss, best_scores = weighted_loss, scores
                save_checkpoint(output_directory / "best.pt", content)
            states = [optimizer.state_dict() for optimizer in optimizers]
            save_checkpoint(
                last_path, content | {"best": best_loss, "elapsed_s": elapsed_s, "optimizers": states}
            )
    progress_bar.close()
    for name, before in initial_scores.items():
        after = best_scores[name]
        print(
            f"{name}: rows found {before.row_recall:.1%} before, {after.row_recall:.1%} after; "
            f"loss {before.loss:.3f} before, {after.loss:.3f} after"
        )
    if log:
        log.close()
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _initialize_distributed(recipe: Recipe, device: torch.device) -> int:
    """Return this process's rank."""
    if "RANK" not in os.environ:
        return 0
    if recipe.minutes:
        raise LaneError("--minutes is for one process, since several would stop at different steps")
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return distributed.get_rank()


def _create_network(recipe: Recipe, checkpoint: Path | None) -> tuple[LaneNetwork, dict[str, Any]]:
    if checkpoint:
        return load_checkpoint(checkpoint)
    network = ARCHITECTURES[recipe.architecture](**recipe.options)
    network.load_backbone()
    return network, {}


def _restore_optimizers(optimizers: list[torch.optim.Optimizer], states: list[Any], path: Path) -> None:
    try:
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(state)
    except ValueError:
        raise LaneError(f"{path} was trained with another --optimizer") from None


def _select_input_size(network: LaneNetwork, is_low_resolution: bool) -> tuple[int, int]:
    width, height = network.layout.width, network.layout.height
    if is_low_resolution:
        scale = _LOW_RESOLUTION_SCALE / _SIZE_MULTIPLE_PX
        return round(width * scale) * _SIZE_MULTIPLE_PX, round(height * scale) * _SIZE_MULTIPLE_PX
    return width, height


def _log_scores(log: SummaryWriter, scores: dict[str, Score], step: int) -> None:
    for name, score in scores.items():
        log.add_scalar(f"loss/{name}", score.loss, step)
        log.add_scalar(f"rows found/{name}", score.row_recall, step)
        tqdm.write(f"step {step}: {name}: loss {score.loss:.3f}, rows found {score.row_recall:.1%}")
