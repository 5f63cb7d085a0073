"""Metrics, their thresholds, and the verdicts that follow."""

from __future__ import annotations

import math
from dataclasses import dataclass

Limits = tuple[float, float]  # the minimum and the maximum that pass
THRESHOLDS: dict[str, Limits] = {
    "tusimple_accuracy": (0.96, math.inf),
    "tusimple_fp": (-math.inf, 0.04),
    "tusimple_fn": (-math.inf, 0.04),
    "f1": (0.6, math.inf),
    "confidence_error": (-math.inf, 0.1),
    "lines_without_paint": (-math.inf, 0.02),
    "paint_on_lines": (0.8, math.inf),
    "drivable_iou": (0.9, math.inf),
    "iou_std": (-math.inf, 0.032),
    "misses_in_10": (-math.inf, 1),
    "id_switches": (-math.inf, 0),
    "lateral_p95_10m": (-math.inf, 0.03),
    "lateral_p95_30m": (-math.inf, 0.1),
    "reach_30m": (0.95, math.inf),
    "coverage_95": (0.9, 0.99),
    "radius_rmse": (-math.inf, 8.7),
    "curvature_rmse": (-math.inf, 8.7 / 175**2),  # that radius error, in the middle of 100 to 250 m
    "condition_drop": (-math.inf, 0.123),
    "rate_std": (-math.inf, 1.8),
}


@dataclass(frozen=True)
class Metric:
    name: str
    value: float
    note: str = ""
    uses_default_threshold: bool = True  # False: on this input, the default does not tell good from bad
    limits: Limits | None = None

    @property
    def verdict(self) -> str:
        if not self.limits:
            return ""
        return "pass" if self.limits[0] <= self.value <= self.limits[1] else "FAIL"

    @property
    def threshold(self) -> str:
        if not self.limits:
            return ""
        low, high = self.limits
        if low == -math.inf:
            return f"<= {high:.3g}"
        return f">= {low:.3g}" if high == math.inf else f"{low:g} to {high:g}"


@dataclass(frozen=True)
class MetricGroup:
    name: str
    required_input: str  # for a verdict
    metrics: list[Metric]

    @property
    def verdict(self) -> str:
        verdicts = {metric.verdict for metric in self.metrics}
        return next(
            (name for name in ("FAIL", "pass") if name in verdicts), f"not judged: {self.required_input}"
        )
