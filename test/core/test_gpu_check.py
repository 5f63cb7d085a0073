from types import SimpleNamespace

import numpy as np
import pytest

from lane_unet_ros.evaluation.gpu_check import measure_parity


def create_result(columns_by_position, far_row=100):
    lanes = {
        position: SimpleNamespace(position=position, points=np.array([(column, 300), (column, far_row)]))
        for position, column in columns_by_position.items()
    }
    return SimpleNamespace(lanes=list(lanes.values()), lane=lanes.get)


def test_parity_counts_frames_with_the_same_lines_and_those_within_the_tolerance():
    expected = create_result({1: 200, -1: 400})
    actual = [
        create_result({1: 200.1, -1: 400.2}, far_row=150),
        create_result({1: 200.3, -1: 399.4}),
        create_result({1: 200}),
        expected,
    ]
    assert measure_parity((each, expected) for each in actual) == pytest.approx((4, 0.75, 0.5, 0.1, 0.6))
