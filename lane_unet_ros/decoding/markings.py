"""Sub-pixel measurement of the painted markings.

The network locates a line, through gaps and vehicles, to a few pixels. Where paint is visible
beside that, its centre is measured in the source frame, to a fraction of a pixel.
"""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from lane_unet_ros.decoding.lines import LinePoints, LineRecords, Lines
from lane_unet_ros.jit import ByteTensor3, Float32Tensor3, Vector, compile_function, compile_kernel
from lane_unet_ros.model_spec import REFERENCE_WIDTH_PX
from lane_unet_ros.preprocessing.preprocessor import ModelInput
from lane_unet_ros.records import define_record, get_record_type

ROW_STEPS = np.linspace(0, 1, 48) ** 1.7  # dense far away, where a row spans metres
_SAMPLE_FRACTIONS = np.linspace(0, 1, 19)  # along a cross-section
_BACKGROUND_SAMPLE_COUNT = 3  # at each end of a cross-section, which show the bare road
# Half a cross-section, in camera heights. A solid line may be a double one.
_DASHED_HALF_WIDTH, _SOLID_HALF_WIDTH = 0.09, 0.16
_NETWORK_ERROR_PX = 1.7  # added to that half
_HORIZON_OFFSET = 0.04  # of the view's height: how far above their far ends lines usually meet
_MIN_CONTRAST, _FULL_CONTRAST = 0.12, 0.5  # of paint over the road beside it
_TAPE_CONTRAST_SCORE = 0.075  # of the network's own line, which the tracker then takes as good to 4 pixels
_DARK_LEVEL = 12.0  # gray levels: keeps noise in the dark from passing for contrast
_PEAK_FLOOR_FRACTION = 0.3  # of the peak's height: the centroid is of what lies above
_MIN_BACKGROUND_RATIO = 0.4  # of the two ends: a darker end is cut by the image's edge
# A stripe far from the network's line, or at the end of its cross-section, is often a patch of sunlight.
_HALF_SCORE_SHIFT_PX = 2.0  # along the line's normal
_MAX_CENTROID, _CENTROID_RAMP = 0.95, 0.3  # of half a cross-section
_MAX_GRAY_CHROMA = 2  # gray levels between blue and red
_MIN_SHARED_ROW_COUNT, _MIN_WIDTH_RATIO = 6, 1.2  # for a vanishing point: of the near width to the far one
NO_POINT = (math.nan, math.nan)
UNFITTED = 1e15  # a shift so large that it has no weight

SECTION = define_record(
    # A line's cross-section along one row, in view pixels.
    row=float,
    column=float,  # of the network's line
    network_weight=float,  # 0 off the line
    is_painted=bool,  # the network finds visible paint there
    slope_factor=float,  # pixels along the row, for each one along the line's normal
    half_width=float,
    paint_shift=float,  # from the network's line to the paint's centre; 0 where none is measured
    contrast_score=float,  # of the paint, from 0 to 1; 0 where the network finds none
    road_shift=float,  # from the network's line to the fitted road; UNFITTED until the tracker sets it
)
Sections = Annotated[np.ndarray, get_record_type(SECTION)[:, ::1]]


class MarkingMeasurements(NamedTuple):
    sections: Sections  # (N, S): N lines, each on the same S rows from far to near
    top_row: float
    vanishing_point: tuple[float, float]  # of the ego lane's two lines, or NO_POINT
    has_color: bool = True  # False if every sample is gray


def measure_markings(lines: Lines, model_input: ModelInput) -> MarkingMeasurements:
    view, has_color = model_input.view, True
    pinhole = view.pinhole
    sections, endpoints, top_row, vanishing_point = _create_sections(
        *lines, pinhole.width, pinhole.height, pinhole.fx / pinhole.fy
    )
    if endpoints.size:
        colors = model_input.sample_segments(endpoints, _SAMPLE_FRACTIONS)
        has_color = _locate_paint(sections, colors, pinhole.width, view.is_track)
    return MarkingMeasurements(sections, top_row, vanishing_point, has_color)


@compile_kernel
def _create_sections(
    rows: Vector,
    records: LineRecords,
    points: LinePoints,
    view_width: int,
    view_height: int,
    focal_ratio: float,
) -> tuple[Sections, Float32Tensor3, float, tuple[float, float]]:
    """Resample the fields of `Lines`, from their farthest row down. `focal_ratio` is fx / fy.

    Return the sections, the (M, 2, 2) endpoints of the M with a weight, that row and the vanishing point.
    """
    top = rows[-1] if len(records) else rows[0]
    for record in records:
        top = min(top, record.far_row)
    vanishing_point = _compute_vanishing_point(rows, records, points)
    horizon = top - _HORIZON_OFFSET * view_height if math.isnan(vanishing_point[1]) else vanishing_point[1]
    row_step, margin = rows[1] - rows[0], _NETWORK_ERROR_PX * view_width / REFERENCE_WIDTH_PX

    sections = np.zeros((len(records), len(ROW_STEPS)), SECTION)
    endpoints, count = np.empty((sections.size, 2, 2), np.float32), 0
    for line in range(len(records)):
        half_width_heights = _DASHED_HALF_WIDTH if records[line].dashed_logit > 0 else _SOLID_HALF_WIDTH
        for step, section in enumerate(sections[line]):
            section.row = row = top + (rows[-1] - top) * ROW_STEPS[step]
            position = (row - rows[0]) / row_step
            index, nearest = min(int(position), len(rows) - 2), points[line, int(position + 0.5)]
            column_step = points[line, index + 1].column - points[line, index].column
            section.column = points[line, index].column + column_step * (position - index)
            section.network_weight, section.is_painted = nearest.weight, nearest.is_painted
            section.slope_factor, section.road_shift = (
                math.sqrt(1.0 + (column_step / row_step) ** 2),
                UNFITTED,
            )
            section.half_width = (
                focal_ratio * half_width_heights * max(row - horizon, 0.0) + margin * section.slope_factor
            )
            if section.network_weight > 0:
                endpoints[count, 0, 0] = section.column - section.half_width
                endpoints[count, 1, 0] = section.column + section.half_width
                endpoints[count, 0, 1] = endpoints[count, 1, 1] = row
                count += 1
    return sections, endpoints[:count], top, vanishing_point


@compile_kernel
def _locate_paint(sections: Sections, colors: ByteTensor3, view_width: int, is_track: bool) -> bool:
    """Measure the M `sections` with a weight from their (M, K, 3) `colors`. Return whether any has chroma."""
    luminance, segment, has_color = np.empty(colors.shape[1]), 0, False
    for section in sections.ravel():
        if not section.network_weight > 0:
            continue
        has_color = has_color or _has_color(colors[segment])
        if section.is_painted and is_track:
            # Tape may be darker than the floor, or a quarter of the lane wide.
            section.contrast_score = _TAPE_CONTRAST_SCORE * section.network_weight
        elif section.is_painted:
            for sample in range(len(luminance)):  # green and red: white and yellow are both bright
                luminance[sample] = np.rint((colors[segment, sample, 1] + colors[segment, sample, 2]) / 2)
            centroid, score = _locate_peak(luminance)
            section.paint_shift = centroid * section.half_width
            scale = _HALF_SCORE_SHIFT_PX * section.slope_factor * view_width / REFERENCE_WIDTH_PX
            section.contrast_score = score / (1 + (section.paint_shift / scale) ** 2)
        segment += 1
    return has_color


@compile_function
def _has_color(colors: np.ndarray) -> bool:
    chroma = 0.0
    for sample in range(len(colors)):
        chroma = max(chroma, abs(np.float64(colors[sample, 0]) - np.float64(colors[sample, 2])))
    return chroma > _MAX_GRAY_CHROMA


@compile_function
def _locate_peak(luminance: np.ndarray) -> tuple[float, float]:
    """Return the centroid of a cross-section's bright stripe, from -1 to 1, and its contrast score."""
    left = right = peak = mass = moment = 0.0
    for sample in range(_BACKGROUND_SAMPLE_COUNT):
        left += luminance[sample] / _BACKGROUND_SAMPLE_COUNT
        right += luminance[-1 - sample] / _BACKGROUND_SAMPLE_COUNT
    for sample in range(len(luminance)):
        peak = max(peak, luminance[sample])
    background = max(left, right)  # so that a shadow's edge is no stripe
    contrast = (peak - background) / (background + _DARK_LEVEL)
    if contrast <= _MIN_CONTRAST or min(left, right) <= _MIN_BACKGROUND_RATIO * background:
        return 0.0, 0.0
    floor = background + _PEAK_FLOOR_FRACTION * (peak - background)
    for sample in range(len(luminance)):
        excess = max(luminance[sample] - floor, 0.0)
        mass += excess
        moment += excess * (2 * _SAMPLE_FRACTIONS[sample] - 1)
    margin = _MAX_CENTROID - abs(moment / mass)
    if margin <= 0:
        return 0.0, 0.0
    score = min((contrast - _MIN_CONTRAST) / (_FULL_CONTRAST - _MIN_CONTRAST), 1.0)
    return moment / mass, score * min(margin / _CENTROID_RAMP, 1.0)


@compile_function
def _compute_vanishing_point(rows: Vector, records: LineRecords, points: LinePoints) -> tuple[float, float]:
    left = 0
    while left < len(records) - 1 and records[left].slot_position != 1:
        left += 1
    right = left + 1
    if right >= len(records) or records[right].slot_position != -1:
        return NO_POINT
    shared, shared_count = np.empty(len(rows), np.int64), 0
    for row in range(len(rows)):
        shared[shared_count] = row
        shared_count += points[left, row].weight > 0 and points[right, row].weight > 0
    if shared_count < _MIN_SHARED_ROW_COUNT:
        return NO_POINT
    far, near = shared[shared_count // 5], shared[shared_count - 1]  # the farthest fifth bends the most
    far_width = points[right, far].column - points[left, far].column
    near_width = points[right, near].column - points[left, near].column
    if near_width < _MIN_WIDTH_RATIO * far_width or far_width <= 0:
        return NO_POINT
    return (
        points[left, far].column + far_width / 2,
        rows[far] - far_width * (rows[near] - rows[far]) / (near_width - far_width),
    )
