"""The device that training and labelling run on."""

from __future__ import annotations

import os

import cv2
import torch


def select_device() -> torch.device:
    """Return this process's GPU, set up for fixed shapes, or else the CPU."""
    cv2.setNumThreads(1)  # frames are decoded in parallel already
    if not torch.cuda.is_available():
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    return device


def use_mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=on_cpu or device.type == "cuda")
