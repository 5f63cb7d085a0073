"""The choices that make a training run. A checkpoint records them."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Recipe:
    data: list[str]
    architecture: str = "fast"
    options: dict[str, bool] = field(default_factory=dict)
    steps: int = 20_000
    minutes: float | None = None  # a time limit, which the schedule then follows
    batch: int = 16  # in each process
    lr: float = 3e-3
    optimizer: str = "adamw"
    split: tuple[float, ...] = (7, 2, 1)
    low_resolution: float = 0.3  # the first fraction of the steps, at two thirds of the size
    frozen: float = 0.03  # the last fraction of the steps, with the encoder frozen
    bfloat16: bool = False  # mixed precision on a CPU; CUDA always has it
    validate_every: int = 500
    seed: int = 0

    def compute_progress(self, step: int, elapsed_s: float) -> float:
        """Return the fraction of the run that is done, by its steps or by its time limit."""
        return max(step / self.steps, elapsed_s / (60 * self.minutes) if self.minutes else 0)
