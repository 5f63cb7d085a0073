from types import SimpleNamespace

import numpy as np
import pytest

from lane_unet_ros.decoding.lines import decode_lines
from lane_unet_ros.decoding.markings import measure_markings
from lane_unet_ros.model_spec import COLUMN, PROBABILITY, InputLayout
from lane_unet_ros.preprocessing.view import View
from roads import CAMERA

VIEW = View.create_uncalibrated(CAMERA, InputLayout.create(512, 192, 0.2))
LINE_COLUMN = 200.0


def measure_stripe(shift_px, half_width_px=2.5):
    """Return the nearest row's shift and score, for a bright stripe beside the network's upright line."""
    rows = np.zeros((4, 48, 4), np.float32)
    rows[1, :, COLUMN], rows[1, :, PROBABILITY] = LINE_COLUMN, 0.95

    def sample_segments(endpoints, fractions):
        distances = np.abs(endpoints[..., 0] @ [1 - fractions, fractions] - LINE_COLUMN - shift_px)
        levels = 60 + 160 * np.clip(2 - distances / half_width_px, 0, 1)
        return np.repeat(levels[..., None], 3, 2).astype(np.uint8)

    markings = measure_markings(
        decode_lines({"rows": rows}, VIEW, 0.5), SimpleNamespace(view=VIEW, sample_segments=sample_segments)
    )
    return markings.sections[0, -1]["paint_shift"], markings.sections[0, -1]["contrast_score"]


@pytest.mark.parametrize(("shift_px", "expected_score"), [(0, 1.0), (2, 0.5), (-2, 0.5), (6, 0.1)])
def test_a_stripe_counts_less_the_further_it_is_from_the_networks_line(shift_px, expected_score):
    shift, score = measure_stripe(shift_px)
    assert shift == pytest.approx(shift_px, abs=0.4) and score == pytest.approx(expected_score, abs=0.08)
