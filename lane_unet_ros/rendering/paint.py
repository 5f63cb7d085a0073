"""Lane lines and symbols on the road's surface. Colours are BGR in 0..1."""

from __future__ import annotations

import numpy as np

from lane_unet_ros.datasets.class_maps import PAINT
from lane_unet_ros.rendering.ground import Ground, blend_color, compute_box_cover
from lane_unet_ros.rendering.layers import blend_layer
from lane_unet_ros.rendering.road import Line
from lane_unet_ros.rendering.scene import Scene

_GAP_DASH_M, _GAP_PERIOD_M = 1.0, 3.0  # the dashes across an exit or a merge
_DOT_LENGTH_M, _DOT_SPACINGS_PER_DASH = 0.22, 3.5
_MIN_DOT_COVER = 0.15  # for the class map: dots are shorter than most pixels' spans
_REFLECTOR_WIDTH_M, _REFLECTOR_LENGTH_M = 0.1, 0.2
_SYMBOL_PERIOD_M = 70.0
_ARROW_SHAFT_LENGTH_M, _ARROW_SHAFT_WIDTH_M, _ARROW_LENGTH_M, _ARROW_HEAD_TAPER = 3, 0.17, 4.8, 0.42


def draw_line(
    image: np.ndarray,
    ground: Ground,
    line: Line,
    white_level: float,
    wear_texture: np.ndarray,
    rng: np.random.Generator,
) -> None:
    color = np.full(3, white_level)
    if line.color == "yellow":
        color = color * (rng.uniform(0.1, 0.6), rng.uniform(0.66, 0.88), 1.0)
    wear_amplitude = rng.uniform(0, 0.35) * (1.2 - line.strength)
    center = line.compute_offset(ground.s)
    residual_paint = rng.uniform(0, 0.3)
    for side in (-0.5, 0.5) if line.double_gap else (0.0,):
        index, cover = ground.compute_strip_cover(center + side * line.double_gap, line.width)
        if line.dash:
            cover = cover * ground.compute_dash_cover(index, line.dash, line.period, line.phase)
        cover = _apply_gaps(cover, ground, index, line)
        dots = (
            np.maximum(
                ground.compute_dash_cover(
                    index, _DOT_LENGTH_M, line.dash / _DOT_SPACINGS_PER_DASH, line.phase
                ),
                residual_paint,
            )
            if line.dots
            else 1
        )
        if ground.classes is not None:
            # A line narrower than a pixel keeps one pixel of each row.
            is_paint = cover >= np.minimum(line.width / ground.span_t.ravel()[index], 1) / 2
            ground.classes.flat[index[is_paint & (dots > _MIN_DOT_COVER)]] = PAINT
        if line.dots:
            cover = cover * dots
        else:
            cover = cover * np.clip(
                line.strength - wear_amplitude * (wear_texture.ravel()[index] + 0.5), 0, 1
            )
        blend_color(image, index, cover, color)
    if line.dash and rng.random() < 0.4:  # reflectors in the gaps
        index, cover = ground.compute_strip_cover(center, _REFLECTOR_WIDTH_M)
        phase = line.phase - (line.dash + line.period) / 2
        cover = _apply_gaps(
            cover * ground.compute_dash_cover(index, _REFLECTOR_LENGTH_M, line.period, phase),
            ground,
            index,
            line,
        )
        blend_color(image, index, cover, color)
        if ground.classes is not None:
            ground.classes.flat[index[cover > 0.5]] = PAINT


def _apply_gaps(cover: np.ndarray, ground: Ground, index: np.ndarray, line: Line) -> np.ndarray:
    """Return `cover`, of the pixels at the flat `index`, less the gaps of `line`."""
    for gap in line.gaps:
        s = ground.s.ravel()[index]
        remainder = ground.compute_dash_cover(index, _GAP_DASH_M, _GAP_PERIOD_M, 0) if gap.is_dashed else 0
        cover = np.where((s >= gap.start) & (s <= gap.end), cover * remainder, cover)
    return cover


def draw_symbols(
    image: np.ndarray, ground: Ground, scene: Scene, white_level: float, rng: np.random.Generator
) -> None:
    """Draw paint that is not a lane line: arrows, lettering, crossings and stop lines."""
    color, period = np.full(3, white_level), _SYMBOL_PERIOD_M
    phase = rng.uniform(0, period)
    symbol_type = rng.choice(["arrow", "letters", "crossing"], p=[0.55, 0.2, 0.25])
    for center in scene.lane_centers:
        index, _ = ground.compute_strip_cover(center, 3.6 if symbol_type == "crossing" else 2.0)
        t, span = ground.t.ravel()[index] - center, ground.span_t.ravel()[index]
        if symbol_type == "arrow":
            arrow_s = (ground.s.ravel()[index] + phase) % (period / 2)
            width = np.where(
                arrow_s < _ARROW_SHAFT_LENGTH_M,
                _ARROW_SHAFT_WIDTH_M,
                np.maximum(_ARROW_LENGTH_M - arrow_s, 0) * _ARROW_HEAD_TAPER,
            )
            cover = compute_box_cover(np.abs(t), width, span)
        elif symbol_type == "letters":
            cover = compute_box_cover(np.abs(t % 0.4 - 0.2), 0.13, span) * ground.compute_dash_cover(
                index, 2.2, 35, phase
            )
            cover = np.maximum(
                cover, ground.compute_dash_cover(index, 0.4, 35, phase - 0.9) * (t % 0.8 < 0.5)
            )
        else:
            cover = compute_box_cover(np.abs(t % 0.9 - 0.45), 0.45, span)
            cover = cover * ground.compute_dash_cover(index, 4, period, phase)
            cover = np.maximum(cover, ground.compute_dash_cover(index, 0.4, period, phase + 2))
        blend_color(image, index, cover * rng.uniform(0.6, 1), color)


def draw_cross_street(
    image: np.ndarray,
    bare_pavement: np.ndarray,
    ground: Ground,
    junction: tuple[float, float],
    white_level: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw `bare_pavement` across the road, with a stop line or a zebra at each end. Return its coverage."""
    start, end = junction
    cover = compute_box_cover(np.abs(ground.s - (start + end) / 2), end - start, ground.span_s)
    blend_layer(image, bare_pavement, cover)
    index, strip_cover = ground.compute_strip_cover(0.0, rng.uniform(10, 24))
    s, t = ground.s.ravel()[index], ground.t.ravel()[index]
    end_distance = np.minimum(np.abs(s - start - 2), np.abs(s - end + 2))
    span = ground.span_s.ravel()[index]
    paint = compute_box_cover(np.abs(end_distance - 1.8), 0.35, span)
    if rng.random() < 0.6:
        stripes = compute_box_cover(np.abs(t % 1 - 0.5), 0.45, ground.span_t.ravel()[index])
        paint = np.maximum(paint * rng.integers(2), stripes * compute_box_cover(end_distance, 3.0, span))
    blend_color(image, index, strip_cover * paint * rng.uniform(0.5, 1), np.full(3, white_level))
    return cover
