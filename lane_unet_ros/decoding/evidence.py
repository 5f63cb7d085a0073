"""Which lines have enough evidence to start a track, and to be reported as observed."""

from __future__ import annotations

import math

from lane_unet_ros.decoding.lines import LineRecords
from lane_unet_ros.decoding.markings import Sections
from lane_unet_ros.jit import compile_kernel

# From a logistic fit on comma10k's training frames: a line's odds of lying on paint are proportional to the
# square of its confidence's odds, and to one plus its sum of contrast scores. Kerbs and seams have little.
_MIN_PAINT_ODDS_RATIO = 3.3  # of the square root of that product, to the odds of min_confidence


@compile_kernel
def weigh_evidence(records: LineRecords, sections: Sections, min_confidence: float, is_track: bool) -> None:
    """Set each line's `is_confident` and `has_clear_paint`. On a track, contrast is not measured."""
    for line, record in enumerate(records):
        contrast = 0.0
        for section in sections[line]:
            contrast += section.contrast_score
        gain = 1.0 if is_track else min(math.sqrt(1 + contrast) / _MIN_PAINT_ODDS_RATIO, 1.0)
        confidence = record.confidence
        record.is_confident = confidence >= min_confidence
        record.has_clear_paint = record.has_paint and (
            gain * confidence * (1 - min_confidence) >= min_confidence * (1 - confidence)
        )
