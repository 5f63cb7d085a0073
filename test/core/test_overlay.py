"""What the overlay draws where."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from lane_unet_ros.overlay import EDGE_COLOR, draw_overlay
from lane_unet_ros.result import Edge
from roads import create_detector, get_mount_settings, render_clip


def test_the_overlay_shows_the_ego_lane_the_drivable_area_and_the_edges():
    image = render_clip().images[0]
    drivable_mask = np.zeros(image.shape[:2], np.uint8)
    drivable_mask[:, 300:] = 255
    edge = Edge(1, np.array([[250.0, 140.0], [250.0, 100.0]]))
    result = replace(
        create_detector(**get_mount_settings()).detect(image),
        segmentation=SimpleNamespace(
            view=SimpleNamespace(is_track=False), compute_drivable_mask=lambda: drivable_mask
        ),
        compute_edges=lambda: (edge,),
    )
    black = np.zeros_like(image)
    overlay = draw_overlay(black, result)
    assert not black.any()
    assert overlay[300, 320].argmax() == 1  # green: the ego lane
    assert overlay[20, 400].argmax() == 0 < overlay[20, 400, 0]  # blue: drivable
    assert not overlay[20, 280].any()
    assert tuple(overlay[120, 250]) == EDGE_COLOR
