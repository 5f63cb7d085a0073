from types import SimpleNamespace

import numpy as np
import pytest

from lane_unet_ros.decoding.edges import decode_edges
from lane_unet_ros.decoding.lines import decode_lines
from lane_unet_ros.decoding.prediction import Prediction, select_zoomed_view
from lane_unet_ros.decoding.segmentation import Segmentation
from lane_unet_ros.model_spec import COLUMN, DRIVABLE, PROBABILITY, InputLayout
from lane_unet_ros.preprocessing.view import View
from roads import CAMERA

VIEW = View.create_uncalibrated(CAMERA, InputLayout.create(512, 192, 0.2))
DOWN = np.linspace(0, 1, 48)
LEFT, RIGHT = 236 - 180 * DOWN, 276 + 180 * DOWN


def decode_slots(*slots, **outputs):
    """Decode the ego lines' slots, each given as columns and probability."""
    rows = np.zeros((4, len(DOWN), 4), np.float32)
    for slot, (columns, probability) in enumerate(slots, 1):
        rows[slot, :, COLUMN], rows[slot, :, PROBABILITY] = columns, probability
    return decode_lines({"rows": rows, **outputs}, VIEW, 0.5)


def get_positions(lines):
    return lines.records["slot_position"].tolist()


@pytest.mark.parametrize("jump_rows", [slice(0, 12), slice(20, 26), slice(38, 48), slice(47, 48)])
def test_rows_that_jump_to_another_line_are_left_out(jump_rows):
    columns = LEFT.copy()
    columns[jump_rows] = RIGHT[jump_rows]
    lines = decode_slots((columns, 0.95), (RIGHT, 0.95))
    assert get_positions(lines) == [1, -1] and not lines.points["weight"][0, jump_rows].any()
    assert lines.points["column"] == pytest.approx(np.array([LEFT, RIGHT]), abs=0.1)


def test_both_sides_of_a_gap_belong_to_the_line():
    probability = np.where((DOWN > 0.3) & (DOWN < 0.5), 0.1, 0.9)
    assert ((decode_slots((LEFT, probability)).points["weight"][0] > 0) == (probability > 0.5)).all()


@pytest.mark.parametrize(
    ("first", "second"),
    [(LEFT, LEFT + 3), (RIGHT, LEFT), (LEFT, 300 - 400 * DOWN)],
    ids=["one", "swap", "cross"],
)
def test_of_two_slots_that_cannot_both_be_right_the_more_confident_is_kept(first, second):
    assert get_positions(decode_slots((first, 0.9), (second, 0.8))) == [1]
    assert get_positions(decode_slots((first, 0.8), (second, 0.9))) == [-1]


def test_lines_that_meet_at_the_horizon_are_both_kept():
    assert get_positions(decode_slots((LEFT + 19, 0.9), (RIGHT - 19, 0.8))) == [1, -1]


def test_a_line_that_is_split_between_two_slots_is_found_once():
    upright = 256 + 3 * DOWN
    lines = decode_slots((upright, 0.48), (upright + 0.5, 0.45))
    assert get_positions(lines) == [1] and lines.records["confidence"] == pytest.approx([0.93])


def test_paint_is_reported_by_row_and_by_line():
    paint = np.full((4, len(DOWN)), -5.0)
    paint[1, 20:26] = 3
    lines = decode_slots((LEFT, 0.9), (RIGHT, 0.9), paint=paint)
    assert lines.records["has_paint"].tolist() == [True, False]
    assert (lines.points["is_painted"] == (paint[1:3] > 0)).all()
    assert decode_slots((LEFT, 0.9)).records["has_paint"].tolist() == [True]


def create_road_logits():
    """Return logits of a road between LEFT and RIGHT, with another one beyond a median on the left."""
    rows, columns = np.mgrid[:24, :64] * 8 + 3.5
    half_width = 20 + 180 * (rows - 1.5) / 188
    inside = np.maximum(half_width - np.abs(columns - 256), 256 - half_width - 40 - columns).clip(-16, 16) / 2
    return np.stack([6 + inside / 2, 6 - inside / 2]).astype(np.float32)


def test_edges_bound_the_road_ahead_except_behind_a_vehicle():
    road = create_road_logits()
    road[:, 8:14, 36:60] = -8
    edges = decode_edges({"road": road}, VIEW)
    is_visible = edges.weights > 0
    assert is_visible[0].sum() > 40 and is_visible[1, 32:46].all() and not is_visible[1, 17:27].any()
    assert np.abs(edges.columns - [LEFT, RIGHT])[is_visible].max() < 2
    assert decode_edges({}, VIEW) is None


def test_the_drivable_mask_and_its_samples_are_aligned_with_the_source():
    segmentation = Segmentation({"road": create_road_logits()}, VIEW, decode_slots(), [])
    pixels = np.array([(320, 300), (600, 300), (470, 300), (320, 20)])
    assert segmentation.compute_drivable_mask()[pixels[:, 1], pixels[:, 0]].tolist() == [255, 0, 255, 0]
    probabilities = segmentation.sample_drivable(CAMERA.rays_from_pixels(pixels))
    assert probabilities == pytest.approx([1, 0, 1, np.nan], abs=0.05, nan_ok=True)


@pytest.mark.parametrize(
    ("road_rows", "is_zoomed"), [(slice(7, 13), True), (slice(2, 24), False), (slice(0), False)]
)
def test_with_no_lines_a_narrow_band_of_road_gets_a_zoomed_view(road_rows, is_zoomed):
    road = np.full((2, 24, 64), -5, np.float32)
    road[DRIVABLE, road_rows] = 5
    prediction = Prediction(decode_slots(), SimpleNamespace(view=VIEW), {"road": road})
    view = select_zoomed_view(prediction)
    assert (view is not None) == is_zoomed
    if is_zoomed:
        far, near = VIEW.source_coordinates[[8 * road_rows.start, 8 * road_rows.stop], 256, 1]
        assert VIEW.source_rows[0] < view.source_rows[0] < far < near < view.source_rows[1]


def test_a_zoomed_still_keeps_the_drivable_area_outside_its_view():
    def create_segmentation(view, logit, unzoomed=None):
        road = np.full((2, 24, 64), -5, np.float32)
        road[DRIVABLE] = logit
        return Segmentation({"road": road}, view, decode_slots(), [], unzoomed)

    zoomed_view = VIEW.get_zoomed_view(60, 110)
    mask = create_segmentation(zoomed_view, -3, create_segmentation(VIEW, 2)).compute_drivable_mask()
    top, bottom = np.rint(zoomed_view.source_coordinates[[0, -1], 256, 1]).astype(int)
    column = mask[:, mask.shape[1] // 2]
    assert not column[top + 2 : bottom - 2].any() and column[top - 3] and column[bottom + 3 :].all()
