"""The renderer's class maps and labels, and `lane-unet render`."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from lane_unet_ros.cli.main import main
from lane_unet_ros.datasets.class_maps import OBSTACLE, PAINT, ROAD, ROADSIDE
from lane_unet_ros.recordings.images import list_images
from lane_unet_ros.rendering.renderer import Renderer
from lane_unet_ros.rendering.road import Line, Pose, ReferenceLine
from lane_unet_ros.rendering.scene import Scene, add_gap, add_ramp
from lane_unet_ros.rendering.stills import create_random_still
from roads import CAMERA, MOUNT

POSE = Pose(20.0, 0.0)
SCENE = Scene(
    ReferenceLine([0, 400], [0, 0]),
    (Line(-1.8), Line(1.8)),
    lane_centers=(0.0,),
    edges=(-3.0, 3.0),
    condition="day",
    urban=False,
    concrete=False,
    seed=2,
    traffic=0,
)


def get_class_at(scene, classes, s, t):
    point = scene.reference_line.vehicle_from_road(POSE, np.array([s], float), t)
    column, row = CAMERA.pixels_from_rays(MOUNT.rays_from_vehicle(point))[0].round().astype(int)
    return classes[row, column]


def test_class_map_names_road_paint_roadside_and_bonnet():
    renderer = Renderer(CAMERA, MOUNT, bonnet_fraction=0.1)
    image, classes = renderer.draw_with_classes(SCENE, POSE)
    assert np.array_equal(image, renderer.draw(SCENE, POSE))
    expected_classes = {0.0: ROAD, 1.8: PAINT, -1.8: PAINT, 2.4: ROAD, 4.0: ROADSIDE, -4.0: ROADSIDE}
    assert {t: get_class_at(SCENE, classes, 32, t) for t in expected_classes} == expected_classes
    assert (classes[0] == ROADSIDE).all()
    assert classes[-1, CAMERA.width // 2] == OBSTACLE


def test_class_map_marks_exactly_the_pixels_that_traffic_changes():
    renderer = Renderer(CAMERA, MOUNT)
    image, classes = renderer.draw_with_classes(replace(SCENE, traffic=4), POSE)
    is_changed, is_obstacle = (image != renderer.draw(SCENE, POSE)).any(axis=-1), classes == OBSTACLE
    assert (is_changed & is_obstacle).sum() > 0.8 * (is_changed | is_obstacle).sum() > 0


def test_a_gap_has_no_paint_and_ends_the_label():
    scene, renderer = add_gap(SCENE, 0, 35, 300), Renderer(CAMERA, MOUNT)
    classes = renderer.draw_with_classes(scene, POSE)[1]
    assert [get_class_at(scene, classes, s, -1.8) for s in (32, 38)] == [PAINT, ROAD]
    left, right = renderer.compute_true_lines(scene, POSE)
    assert right.points[-1, 1] > left.points[-1, 1] + 30
    assert [line.position for line in renderer.compute_true_lines(scene, Pose(60.0, 0.0))] == [1]


@pytest.mark.parametrize("is_dashed", [False, True])
def test_the_right_ego_line_follows_an_exit_unless_dashes_cross_it(is_dashed):
    scene = add_ramp(SCENE, 25, 0.08, is_merge=False, is_dashed=is_dashed)
    right = next(
        line for line in Renderer(CAMERA, MOUNT).compute_true_lines(scene, POSE) if line.position == -1
    )
    assert np.interp(45, *right.ground.T) == pytest.approx(-1.8 if is_dashed else -3.93, abs=0.01)


@pytest.mark.parametrize("radius", [10.0, -15.0])
def test_labels_lie_on_the_paint_in_a_tight_bend(radius):
    course = ReferenceLine([0, 24, 26, 46, 48, 300], [0, 0, 1 / radius, 1 / radius, 0, 0], is_winding=True)
    scene, renderer = replace(SCENE, reference_line=course), Renderer(CAMERA, MOUNT)
    is_paint = (renderer.draw_with_classes(scene, POSE)[1] == PAINT).astype(np.uint8)
    outer_line = next(line for line in renderer.compute_true_lines(scene, POSE) if line.position * radius < 0)
    columns, rows = outer_line.points.round().astype(int).T
    assert len(rows) > 10
    assert cv2.dilate(is_paint, np.ones((3, 3)))[rows, columns].mean() > 0.95


def test_stills_and_their_class_maps_do_not_depend_on_the_worker_count(tmp_path):
    contents = []
    for worker_count in ("1", "2"):
        directory = tmp_path / worker_count
        assert main(["render", str(directory), "--stills", "--frames", "4", "--workers", worker_count]) == 0
        contents.append({path.name: path.read_bytes() for path in directory.iterdir()})
    assert contents[0] == contents[1]
    assert len(list_images(directory)) == 4
    record = json.loads(contents[0]["labels.jsonl"].splitlines()[3])
    renderer, scene, pose = create_random_still(0, 3)
    classes = cv2.imread(str(directory / record["classes"]), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(classes, renderer.draw_with_classes(scene, pose, 3)[1])


def test_a_merging_ramp_narrows_until_it_has_joined():
    scene, renderer = add_ramp(SCENE, 55, 0.08, is_merge=True, is_dashed=False), Renderer(CAMERA, MOUNT)
    right = next(line for line in renderer.compute_true_lines(scene, POSE) if line.position == -1)
    assert np.interp([15, 35, 50], *right.ground.T) == pytest.approx([-2.6, -1.8, -1.8], abs=0.01)
    classes = renderer.draw_with_classes(scene, POSE)[1]
    assert [get_class_at(scene, classes, 35, t) for t in (-1.8, -2.6)] == [ROAD, PAINT]


def test_the_body_pitch_adds_to_the_mount_pitch():
    pitched_mount = replace(MOUNT, pitch_deg=MOUNT.pitch_deg + 1)
    image = Renderer(CAMERA, MOUNT).draw(SCENE, replace(POSE, pitch_deg=1.0))
    assert np.array_equal(image, Renderer(CAMERA, pitched_mount).draw(SCENE, POSE))


def test_a_frame_does_not_depend_on_the_frames_drawn_before_it():
    renderer, other_scene = Renderer(CAMERA, MOUNT), replace(SCENE, seed=5)
    first_image = renderer.draw(SCENE, POSE)
    assert np.array_equal(renderer.draw(SCENE, POSE), first_image)
    assert np.array_equal(renderer.draw(other_scene, POSE), Renderer(CAMERA, MOUNT).draw(other_scene, POSE))
