"""The training row of the speed table: `loader_speed.py PATH[@WEIGHT]...`, where torch is installed."""

from __future__ import annotations

import sys
import time
from pathlib import Path

import numpy as np
import torch
from table import Row

from lane_unet_ros.process import tune_for_frames
from lane_unet_training.checkpoint import load_checkpoint
from lane_unet_training.data.loader import CanvasDataset, iterate_batches
from lane_unet_training.data.sources import load_sources
from lane_unet_training.networks.losses import compute_losses

_BATCH_SIZE, _BATCH_COUNT = 16, 12


def measure_loader(data: list[str]) -> Row:
    """Return the milliseconds for a sample on one core, with the network in FP32."""
    tune_for_frames()
    torch.set_num_threads(1)
    network = load_checkpoint(Path("fast"))[0]
    network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    size = network.layout.width, network.layout.height
    dataset = CanvasDataset(load_sources(data, (1, 0, 0)), network.layout)
    batches, durations_s = iterate_batches(dataset, torch.device("cpu"), _BATCH_SIZE, [0]), []
    for _ in range(_BATCH_COUNT):
        times = [time.perf_counter()]
        create_batch = next(batches)
        times.append(time.perf_counter())
        batch = create_batch(size, size[1] // network.row_stride)
        times.append(time.perf_counter())
        logits = network(batch.images.contiguous(memory_format=torch.channels_last))
        compute_losses(network, logits, batch).mean().backward()
        durations_s.append(np.diff([*times, time.perf_counter()]))
    loading_ms, augmentation_ms, network_ms = 1000 * np.median(durations_s, axis=0) / _BATCH_SIZE
    path = "Training, for a sample on one core: loading; augmentation; network"
    measured = f"{loading_ms:.1f} ms; {augmentation_ms:.1f} ms; {network_ms:.1f} ms"
    return Row(path, measured, "Loading keeps up", loading_ms <= augmentation_ms + network_ms)


if __name__ == "__main__":
    print(measure_loader(sys.argv[1:]))
