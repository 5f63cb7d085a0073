"""The geometry of the grid, the path and the markers, from results that are known exactly."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lane_unet_ros.messages.occupancy_grid import FREE, OCCUPIED, UNKNOWN
from lane_unet_ros.messages.outputs import OK, OUTPUT_TOPICS, STALE, Output
from lane_unet_ros.result import Calibration, Centerline, Curve, Edge, Ego, Result, Road
from lane_unet_ros.settings import make_settings
from roads import MOUNT

RADIUS_M, WIDTH_M = 20.0, 3.0
ANGLES = np.linspace(0, 1.2, 25)


def sample_drivable(rays):
    """The road spans y from -2 to 4 m. The view starts at x = 4 m, and a bonnet hides it up to 6 m."""
    directions = rays @ MOUNT.vehicle_from_optical.T
    x, y = np.moveaxis(directions[..., :2] * -MOUNT.height / directions[..., 2:] + (MOUNT.x, MOUNT.y), -1, 0)
    return np.where(x < 4, np.nan, (x > 6) & (y > -2) & (y < 4))


def build_fields(topic, status=OK, **changes):
    curve = Curve(np.array([4.0, 0, 0, 0]), (5.0, 30.0), np.eye(4))
    result = Result(
        0.0,
        (),
        Ego(0.0, 0.0, 1 / RADIUS_M, WIDTH_M, np.eye(4)),
        Calibration("given", MOUNT.height, MOUNT.pitch_deg, MOUNT.yaw_deg),
        SimpleNamespace(sample_drivable=sample_drivable, view=SimpleNamespace(is_track=False)),
        road=Road(
            "valid", time_to_crossing_left=0.5, departure_left=True, lane_change="right", lane_index=-1
        ),
        ego_centerline=Centerline(curve, RADIUS_M * np.stack([np.sin(ANGLES), 1 - np.cos(ANGLES)], axis=1)),
        mount=MOUNT,
        compute_edges=lambda: (Edge(1, np.array([[1.0, 2.0], [3.0, 4.0]]), curve),),
    )
    settings = make_settings({"ground_z": -0.3})
    return OUTPUT_TOPICS[topic][1](
        Output((1, 0), "optical", settings, None, replace(result, **changes), status)
    )


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (20, 3.8, FREE),
        (20, 4.2, OCCUPIED),
        (20, -1.8, FREE),
        (20, -2.2, OCCUPIED),
        (6.2, 0, FREE),
        (5.8, 0, UNKNOWN),
        (5.8, 6, OCCUPIED),
        (3, 6, UNKNOWN),
    ],
)
def test_the_grid_has_the_road_where_it_is_and_the_bonnet_as_unknown(x, y, expected):
    grid = build_fields("drivable_grid")
    info, origin = grid["info"], grid["info"]["origin"]["position"]
    column, row = int((x - origin["x"]) / info["resolution"]), int((y - origin["y"]) / info["resolution"])
    assert grid["data"][row * info["width"] + column] == expected and origin["z"] == -0.3


@pytest.mark.parametrize("changes", [{"status": STALE}, {"mount": None}])
def test_the_grid_claims_no_free_ground_without_a_new_frame_and_metres(changes):
    assert build_fields("drivable_grid", **changes)["data"].tolist() == [UNKNOWN]


def test_the_path_and_the_corridor_follow_a_tight_bend():
    orientations = [pose["pose"]["orientation"] for pose in build_fields("centerline")["poses"]]
    assert [2 * np.arctan2(each["z"], each["w"]) for each in orientations] == pytest.approx(ANGLES, abs=1e-3)
    vertices = np.array([list(point.values()) for point in build_fields("markers")["markers"][-1]["points"]])
    radii = np.hypot(vertices[:, 0], vertices[:, 1] - RADIUS_M)
    assert np.abs(radii - RADIUS_M) == pytest.approx(WIDTH_M / 2, abs=1e-3)
    first, second, third = vertices.reshape(-1, 3, 3).transpose(1, 0, 2)
    assert (np.cross(second - first, third - first)[:, 2] > 0).all()  # RViz culls the back faces


def test_edges_are_published_and_drawn_only_for_a_new_frame():
    (edge,) = build_fields("edges")["edges"]
    assert (edge["position"], edge["points"].tolist(), edge["curve"]["coefficients"][0]) == (
        1,
        [1, 2, 3, 4],
        4,
    )
    (marker,) = (each for each in build_fields("markers")["markers"] if each.get("ns") == "edges")
    assert {point["y"] for point in marker["points"]} == {4}
    assert not build_fields("edges", STALE)["edges"] and len(build_fields("markers", STALE)["markers"]) == 1


def test_the_road_state_keeps_its_sides_apart():
    road = build_fields("road")
    assert (road["time_to_crossing_left"], road["departure_left"], road["departure_right"]) == (
        0.5,
        True,
        False,
    )
    assert np.isnan(road["time_to_crossing_right"]) and (road["lane_change"], road["lane_index"]) == (2, -1)
