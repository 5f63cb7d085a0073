"""What a rendered road looks like, drawn at random."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from lane_unet_ros.rendering.road import FORK_EASING_M, MEDIAN_GAP_M, Gap, Line, ReferenceLine

CONDITIONS = ("day", "night", "rain", "glare", "fog", "tunnel")
_RAMP_WIDTH_M = 3.5


@dataclass(frozen=True)
class Scene:
    """A road and its surroundings. `seed` fixes every detail that is not named here."""

    reference_line: ReferenceLine
    lines: tuple[Line, ...]  # right to left
    lane_centers: tuple[float, ...]
    edges: tuple[float, float]  # t of the pavement's right and left edges
    condition: str
    urban: bool
    concrete: bool
    seed: int
    traffic: int
    backdrop: np.ndarray | None = None  # a BGR photograph of roadside scenery
    junction: tuple[float, float] | None = None  # between these s, a street crosses and lines stop
    wear: float = 1.0  # tyre tracks and streaks, which point along the lanes; new asphalt has none

    @property
    def has_exit(self) -> bool:
        """Whether the rightmost line forks."""
        return bool(self.lines and self.lines[0].fork[1])

    @property
    def has_gore(self) -> bool:
        """Whether the two rightmost lines bound a ramp."""
        return len(self.lines) > 1 and bool(self.lines[1].fork[1])

    def create_rng(self, stream: int) -> np.random.Generator:
        """Return random stream number `stream`, which is the same on every frame of a drive."""
        return np.random.default_rng([self.seed, stream])


def create_random_scene(
    rng: np.random.Generator,
    reference_line: ReferenceLine,
    condition: str,
    *,
    plain: bool = False,
    max_lane_count: int = 5,
) -> Scene:
    """Return a highway, street or country road. A `plain` one has two lanes or more, all marked."""
    road_type = "highway" if plain else rng.choice(["highway", "urban", "rural"], p=[0.45, 0.4, 0.15])
    concrete = bool(rng.random() < (0.4 if road_type == "highway" else 0.12))
    lane_count = int({"highway": rng.integers(2, 6), "urban": rng.integers(2, 6)}.get(road_type, 2))
    lane_count = min(lane_count, max_lane_count)
    width = rng.uniform(3.4, 3.85) if road_type == "highway" else rng.uniform(2.9, 3.8)
    widths = width + rng.normal(0, 0.02 if road_type == "highway" else 0.12, lane_count)
    offsets = np.concatenate([[0], np.cumsum(widths)])
    offsets -= offsets.mean()
    lines = _create_lines(rng, offsets, str(road_type), dots=concrete and not plain and rng.random() < 0.55)
    shoulders = rng.uniform(0.2, 3.5 if road_type == "highway" else 1.0, 2)
    if road_type == "urban":
        shoulders += rng.choice([0, 2.4], 2)
    if not plain:
        lines = _add_irregularities(rng, [_add_wear(rng, line) for line in lines], str(road_type))
    return Scene(
        reference_line,
        tuple(lines),
        tuple((offsets[1:] + offsets[:-1]) / 2),
        (offsets[0] - shoulders[0], offsets[-1] + shoulders[1]),
        condition,
        urban=road_type == "urban",
        concrete=concrete,
        seed=int(rng.integers(2**31)),
        traffic=int(rng.integers(0, 4 if plain or road_type == "rural" else 11))
        * (1 if plain else _draw_traffic_multiplier(rng)),
        wear=1.0 if plain else float(np.clip(rng.uniform(-0.2, 1.5), 0.05, 1)),
    )


def add_ramp(scene: Scene, s: float, slope: float, *, is_merge: bool, is_dashed: bool) -> Scene:
    """Return `scene` with a ramp on the right that leaves at `s` or, if `is_merge`, has joined by `s`.

    With `is_dashed`, short dashes continue the edge line across the ramp's mouth. Without, the edge line
    follows the ramp, and the through lane has no right line as far as the gore.
    """
    edge_line = replace(scene.lines[0], fork=(0.0, 0.0), dash=0.0, dots=False, double_gap=0.0)
    # The distance d at which slope * d^2 / (d + easing) is the ramp's width.
    half_length = _RAMP_WIDTH_M / slope / 2
    mouth_length = half_length + math.sqrt(half_length**2 + 2 * half_length * FORK_EASING_M)
    gore_s, upstream_s = (s - mouth_length, np.inf) if is_merge else (s + mouth_length, -np.inf)

    def create_gap(first_s: float, second_s: float, has_dashes: bool = False) -> tuple[Gap, ...]:
        return (Gap(min(first_s, second_s), max(first_s, second_s), has_dashes),)

    ramp_line = replace(edge_line, is_merge=is_merge, gaps=())
    outer_line = replace(ramp_line, fork=(s, -slope), gaps=create_gap(upstream_s, s) if is_dashed else ())
    inner_line = replace(ramp_line, fork=(gore_s, -slope), gaps=create_gap(upstream_s, gore_s))
    through_line = replace(edge_line, gaps=create_gap(s if is_dashed else upstream_s, gore_s, is_dashed))
    return replace(scene, lines=(outer_line, inner_line, through_line, *scene.lines[1:]))


def add_gap(scene: Scene, line_index: int, start_s: float, end_s: float) -> Scene:
    """Return `scene` with no paint on one line from `start_s` to `end_s`."""
    lines = list(scene.lines)
    lines[line_index] = replace(lines[line_index], gaps=(*lines[line_index].gaps, Gap(start_s, end_s)))
    return replace(scene, lines=tuple(lines))


def _draw_traffic_multiplier(rng: np.random.Generator) -> int:
    return int(rng.choice([1, 3], p=[0.75, 0.25]))


def _create_lines(rng: np.random.Generator, offsets: np.ndarray, road_type: str, dots: bool) -> list[Line]:
    period = rng.uniform(9, 16) if road_type == "highway" else rng.uniform(4, 13)
    dash = period * rng.uniform(0.22, 0.45)
    width = rng.uniform(0.1, 0.2)
    strength = rng.uniform(0.45, 1.35)
    last_index = len(offsets) - 1
    divider_index = last_index if road_type == "highway" else (last_index + 1) // 2
    lines = []
    for index, offset in enumerate(offsets):
        line = Line(
            float(offset),
            width=width * rng.uniform(0.9, 1.15),
            period=period,
            phase=rng.uniform(0, period),
            strength=min(1.0, strength * rng.uniform(0.75, 1.15)),
        )
        if index == divider_index:
            color = "yellow" if rng.random() < 0.65 else "white"
            line = replace(line, color=color)
            if rng.random() < (0.12 if road_type == "highway" else 0.55):
                line = replace(line, width=0.11, double_gap=rng.uniform(0.2, 0.34))
            elif road_type != "highway" and rng.random() < 0.45:
                line = replace(line, dash=dash)
        elif 0 < index < last_index and rng.random() < 0.87:
            line = replace(line, dash=dash, dots=dots)
        elif rng.random() < 0.12:
            line = replace(line, width=rng.uniform(0.2, 0.32))
        lines.append(line)
    return lines


def _add_wear(rng: np.random.Generator, line: Line) -> Line:
    """Return `line`, sometimes as a painted median, with longer gaps, or more worn."""
    if line.double_gap and rng.random() < 0.4:
        return replace(line, width=rng.uniform(0.1, 0.17), double_gap=rng.uniform(MEDIAN_GAP_M + 0.03, 0.9))
    if line.dash and rng.random() < 0.2:
        return replace(line, period=line.period * rng.uniform(1.2, 1.8))
    return replace(line, strength=line.strength * rng.uniform(0.5, 0.8)) if rng.random() < 0.15 else line


def _add_irregularities(rng: np.random.Generator, lines: list[Line], road_type: str) -> list[Line]:
    """Return `lines`, sometimes with an exit, without edge lines, or empty."""
    if rng.random() < (0.0 if road_type == "highway" else 0.1):
        return []
    if road_type == "highway" and rng.random() < 0.12:
        lines[0] = replace(lines[0], fork=(rng.uniform(10, 60), -rng.uniform(0.03, 0.12)))
    if road_type != "highway" and rng.random() < 0.3:
        return lines[int(rng.random() < 0.7) : len(lines) - int(rng.random() < 0.7)]
    return lines
