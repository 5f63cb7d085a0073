"""Labels carried along a drive: a frame's neighbours confirm its lines, or supply a missing one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lane_unet_ros.datasets.labels import LabelledLane
from lane_unet_ros.datasets.lines import interpolate_columns

CERTAIN_PROBABILITY = 0.85
_ISOLATED_PROBABILITY = 0.6  # at most, for a line that neither neighbour has
_MAX_GAP_S = 1.0
_TOLERANCE = 0.032  # of the image's width, along the line's normal


@dataclass(frozen=True, eq=False)
class FrameLabels:
    index: int  # in the input
    image: np.ndarray
    stamp: float | None = None
    lanes: list[LabelledLane] | None = None  # None while they are unknown
    classes: np.ndarray | None = None
    clip: str | None = None
    is_incomplete: bool = False  # a line may be missing


def propagate_labels(frames: Iterator[FrameLabels]) -> Iterator[FrameLabels]:
    previous, current = None, next(frames, None)
    while current:
        following = next(frames, None)
        neighbours = [each for each in (previous, following) if each and _is_adjacent(current, each)]
        yield replace(current, lanes=_merge_neighbours(current, neighbours)) if neighbours else current
        previous, current = current, following


def _is_adjacent(a: FrameLabels, b: FrameLabels) -> bool:
    return a.stamp is not None and b.stamp is not None and abs(a.stamp - b.stamp) <= _MAX_GAP_S


def _merge_neighbours(frame: FrameLabels, neighbours: list[FrameLabels]) -> list[LabelledLane]:
    def find_match(lane: LabelledLane, other: FrameLabels) -> LabelledLane | None:
        tolerance = _TOLERANCE * frame.image.shape[1]
        return next(
            (each for each in other.lanes or [] if _compute_line_distance(lane, each) < tolerance), None
        )

    def is_certain(lane: LabelledLane | None) -> bool:
        return lane is not None and lane.probability >= CERTAIN_PROBABILITY

    lanes = []
    for lane in frame.lanes or []:
        matches = [find_match(lane, each) for each in neighbours]
        if len(matches) == 2 and all(map(is_certain, matches)):
            lane = replace(lane, probability=1.0)
        elif not any(matches):
            lane = replace(lane, probability=min(lane.probability, _ISOLATED_PROBABILITY))
        lanes.append(lane)
    for before in (neighbours[0].lanes or []) if len(neighbours) == 2 else []:
        after = find_match(before, neighbours[1])
        is_missing = not find_match(before, frame) and before.position not in [
            lane.position for lane in lanes
        ]
        if (
            after
            and is_missing
            and is_certain(before)
            and is_certain(after)
            and before.position == after.position
        ):
            rows = before.points[:, 1]
            columns = (before.points[:, 0] + interpolate_columns(after.points, rows)) / 2
            lanes.append(replace(before, points=np.stack([columns, rows], 1)[np.isfinite(columns)]))
    return lanes


def _compute_line_distance(a: LabelledLane, b: LabelledLane) -> float:
    """Return the 85th percentile of the distance from `a` to `b`, on the rows that they share."""
    columns, rows = a.points.T
    distances = np.abs(interpolate_columns(b.points, rows) - columns) / np.hypot(
        1, np.gradient(columns, rows)
    )
    return float(np.nanpercentile(distances, 85)) if np.isfinite(distances).sum() > 1 else np.inf
