"""AdamW, with or without Muon for the hidden convolutions."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

_MAX_GRADIENT_NORM = 2.0
_WEIGHT_DECAY, _MOMENTUM = 0.05, 0.92
_WARM_UP_STEPS, _MAX_WARM_UP_FRACTION, _FINAL_RATE_FRACTION = 200, 0.1, 0.01


class _Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised. Unlike torch's, it takes convolutions and stays in float32,
    which a CPU without bfloat16 needs."""

    def __init__(self, weights: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            update = _orthogonalize(weight.grad.lerp(momentum, _MOMENTUM).reshape(len(weight), -1))
            # This scale gives AdamW's update size, so that one learning rate serves both.
            size = 0.2 * math.sqrt(max(update.shape))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * size)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Quintic Newton-Schulz steps, which drive every singular value to about 1."""
    is_tall = len(matrix) > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if is_tall else x


def create_optimizers(
    network: nn.Module, kind: str, lr: float, max_muon_size: int
) -> list[torch.optim.Optimizer]:
    hidden, matrices, vectors = [], [], []
    for name, each in network.named_parameters():
        if not each.requires_grad:
            continue
        if each.ndim <= 1:
            vectors.append(each)
        elif (
            kind == "muon"
            and not {"head", "classify"} & set(name.split("."))
            and max(len(each), each[0].numel()) < max_muon_size
        ):
            hidden.append(each)
        else:
            matrices.append(each)
    groups = [{"params": matrices, "weight_decay": _WEIGHT_DECAY}, {"params": vectors, "weight_decay": 0.0}]
    adamw = torch.optim.AdamW(groups, lr, betas=(0.9, 0.98), fused=True)
    return [adamw, _Muon(hidden, lr, _WEIGHT_DECAY)] if hidden else [adamw]


def update_weights(
    network: nn.Module,
    optimizers: list[torch.optim.Optimizer],
    loss: Tensor,
    lr: float,
    frozen: nn.Module | None = None,
) -> None:
    """Take one step on `loss`. The part `frozen` of the network stays as it is."""
    network.zero_grad()
    loss.backward()
    if frozen is not None:
        frozen.zero_grad()
    nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.step()


def compute_learning_rate(peak: float, step: int, progress: float) -> float:
    """Return the rate at `progress` from 0 to 1: a linear warm-up, then cosine decay."""
    warm_up = min(max((step + 1) / _WARM_UP_STEPS, progress / _MAX_WARM_UP_FRACTION), 1)
    decay = (1 + math.cos(math.pi * progress)) / 2
    return peak * warm_up * (_FINAL_RATE_FRACTION + (1 - _FINAL_RATE_FRACTION) * decay)
