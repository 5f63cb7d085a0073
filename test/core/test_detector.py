import json
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest

from lane_unet_ros import Camera, LaneError
from lane_unet_ros.datasets.lines import interpolate_columns
from lane_unet_ros.geometry.camera_info import write_camera
from lane_unet_ros.inference.model_file import SHIPPED_MODEL, read_model
from lane_unet_ros.preprocessing.frame import Frame
from roads import CAMERA, MOUNT, create_detector, encode_image, get_mount_settings, render_clip


def test_without_a_camera_polylines_come_and_metres_do_not():
    result = create_detector(None, **get_mount_settings()).detect(render_clip().images[0])
    assert result.calibration.status == "none" and result.ego is None
    assert all(lane.curve is None for lane in result.lanes)
    for line in (line for line in render_clip().truths[0] if abs(line.position) == 1):
        lane = result.lane(line.position)
        assert (
            np.nanmedian(np.abs(interpolate_columns(line.points, lane.points[:, 1]) - lane.points[:, 0])) < 4
        )
        assert (lane.marking, lane.color) == (line.marking, line.color)
        assert (np.diff(lane.points[:, 1]) <= 0).all()


def test_a_still_with_a_low_horizon_gets_a_zoomed_view():
    clip = render_clip(1, replace(CAMERA, height=480, cy=340))
    result = create_detector(None).detect(clip.images[0])
    assert result.segmentation.view.source_rows[0] > 200
    for line in (line for line in clip.truths[0] if abs(line.position) == 1):
        lane = result.lane(line.position)
        assert (
            np.nanmedian(np.abs(interpolate_columns(line.points, lane.points[:, 1]) - lane.points[:, 0])) < 2
        )
        u, v = lane.points[4:-8].round().astype(int).T
        assert np.mean(result.mask()[v, u] == result.lanes.index(lane) + 1) > 0.5


@pytest.mark.parametrize(
    ("camera", "mount"),
    [
        (CAMERA, MOUNT),
        (Camera(320, 240, 300, 300, 160, 120), MOUNT),
        (Camera(1920, 1080, 1500, 1500, 950, 550), replace(MOUNT, height=2.4, y=0.5, pitch_deg=8)),
        (replace(CAMERA, distortion=(-0.3, 0.1, 0.001, 0, 0)), replace(MOUNT, roll_deg=4)),
        (replace(CAMERA, fx=330, fy=330, model="equidistant", distortion=(0.02, 0, 0, 0)), MOUNT),
        (CAMERA, replace(MOUNT, roll_deg=180)),
    ],
)
def test_any_lens_and_mount_gives_metres(camera, mount):
    clip = render_clip(1, camera, replace(mount, roll_deg=mount.roll_deg % 180))
    image = clip.images[0]
    if mount.roll_deg == 180:
        image, camera = image[::-1, ::-1], replace(camera, cx=639 - camera.cx, cy=359 - camera.cy)
    result = create_detector(camera, **get_mount_settings(mount)).detect(image)
    assert result.calibration.status == "given"
    for side in (1, -1):
        assert result.lane(side).curve.y(10) == pytest.approx(clip.get_true_y(0, side, 10), abs=0.1)
    assert result.ego.width == pytest.approx(clip.get_true_y(0, 1, 0) - clip.get_true_y(0, -1, 0), abs=0.15)


@pytest.mark.parametrize("radius", [150, -150])
def test_curvature_is_positive_to_the_left(radius):
    detector = create_detector(**get_mount_settings())
    results = [detector.detect(*frame) for frame in render_clip(8, radius=radius).frames]
    assert results[-1].ego.curvature == pytest.approx(1 / radius, rel=0.15)


@pytest.mark.parametrize("encoding", ["bgr8", "bayer_rggb8"])
def test_a_prepared_frame_gives_the_same_result_even_if_the_view_has_moved_since(encoding):
    reference, prefetching, used = (
        create_detector(**get_mount_settings()),
        create_detector(**get_mount_settings()),
        [],
    )
    for frame_index, (image, stamp) in enumerate(render_clip().frames[:5]):
        frame = Frame.from_message(encode_image(image, encoding))
        prepared = prefetching.prepare(frame)
        if frame_index == 3:
            for each in (reference, prefetching):
                each.configure({"mount.pitch_deg": MOUNT.pitch_deg + 1})
        result = prefetching.detect(prepared, stamp)
        assert result.lanes and result.to_dict() == reference.detect(frame, stamp).to_dict()
        used.append(bool(prepared.warped) and prepared.warped.sampler.view is result.segmentation.view)
    assert used == [False, True, True, False, True]


def test_the_mask_lies_on_each_lane_and_names_it():
    result = create_detector(**get_mount_settings()).detect(render_clip().images[0])
    mask = result.mask()
    assert mask.shape == (360, 640) and mask.max() <= len(result.lanes)
    for side in (1, -1):
        lane = result.lane(side)
        u, v = lane.points[4:-8].round().astype(int).T
        assert np.mean(mask[v, u] == result.lanes.index(lane) + 1) > 0.5


@pytest.mark.parametrize("content", ["black", "white", "noise", "sky", "checks"])
def test_no_road_gives_no_lane(content):
    image = {
        "black": np.zeros((360, 640, 3), np.uint8),
        "white": np.full((360, 640, 3), 255, np.uint8),
        "noise": np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8),
        "sky": cv2.resize(render_clip().images[0][:120], (640, 360)),
        "checks": (np.indices((360, 640)) // 40).sum(axis=0).astype(np.uint8) % 2 * 200,
    }[content]
    for each in (create_detector(None), create_detector(**get_mount_settings())):
        for stamp in (None, 1.0):
            result = each.detect(image, stamp)
            assert result.lanes == () and result.ego is None and not result.mask().any()


def test_a_mono_camera_gives_no_color():
    result = create_detector().detect(cv2.cvtColor(render_clip().images[0], cv2.COLOR_BGR2GRAY))
    assert {lane.color for lane in result.lanes} == {"unknown"}


def test_an_impossible_width_is_no_ego_lane():
    result = create_detector(**get_mount_settings(replace(MOUNT, height=3.0))).detect(render_clip().images[0])
    assert result.lane(1) and result.lane(-1) and result.ego is None
    assert result.road.ego_status == "implausible"


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"mount.hieght": 1}, "did you mean mount.height"),
        ({"mount.height": "1,4"}, "a number from"),
        ({"mount": {"height": float("nan")}}, "a number from"),
        ({"threads": 1.5}, "whole number"),
        ({"model": "nowhere.onnx"}, "does not exist"),
        ({"model": __file__}, "not an ONNX file"),
        ({"calibration_file": __file__}, "calibration file"),
        ({"backend": "cuda"}, "auto or openvino or tensorrt"),
    ],
)
def test_a_bad_setting_is_named(settings, expected_message):
    with pytest.raises(LaneError, match=expected_message):
        create_detector(**settings)


def test_intrinsics_come_from_the_argument_then_the_file_then_the_field_of_view(tmp_path):
    write_camera(path := tmp_path / "camera.yaml", replace(CAMERA, fx=530))
    detector = create_detector(None, **get_mount_settings(), **{"camera.hfov_deg": 63.2})
    assert detector.detect(render_clip().images[0]).ego and detector.camera is None
    assert detector.calibrator.camera.fx == pytest.approx(520, abs=1)
    detector.configure({"camera.file": path})
    with pytest.raises(LaneError, match="absent"):
        detector.configure({"camera.file": tmp_path / "absent.yaml"})
    assert detector.camera.fx == 530
    detector.set_camera(CAMERA)
    assert detector.camera is CAMERA


def test_a_refused_change_changes_nothing():
    detector = create_detector(**get_mount_settings())
    with pytest.raises(LaneError):
        detector.configure({"mount.height": 2, "model": "nowhere.onnx"})
    assert detector.detect(render_clip().images[0]).calibration.height == MOUNT.height


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [(None, "NoneType"), (np.zeros((9, 9, 3)), "uint8"), (np.zeros((720, 1280, 3), np.uint8), "640x360")],
)
def test_a_bad_image_is_named(image, expected_message):
    with pytest.raises(LaneError, match=expected_message):
        create_detector().detect(image)


def test_a_model_that_reads_other_files_is_refused(tmp_path):
    onnx.save(read_model(SHIPPED_MODEL)[0], str(tmp_path / "m.onnx"), save_as_external_data=True)
    with pytest.raises(LaneError, match="outside data"):
        create_detector(model=tmp_path / "m.onnx")


def test_the_shipped_model_is_small_symmetric_int8():
    model, info = read_model(SHIPPED_MODEL)
    zeros = [
        onnx.numpy_helper.to_array(each) for each in model.graph.initializer if each.name.endswith(".zero")
    ]
    assert info.precision == "int8" and SHIPPED_MODEL.stat().st_size < 5.5e6
    assert zeros and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)


def test_detecting_loads_no_telemetry_ros_or_torch():
    code = (
        "import sys, numpy; from lane_unet_ros import LaneDetector;"
        "LaneDetector(settings={'backend': 'openvino'}).detect(numpy.zeros((90, 160, 3), 'uint8'));"
        "print([m for m in sys.modules if 'telemetry' in m or m in ('rclpy', 'torch', 'onnxruntime')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_onnx_is_not_imported_to_detect_and_still_works_afterwards():
    code = (
        "import sys, lane_unet_ros; lane_unet_ros.LaneDetector(); assert 'onnx' not in sys.modules\n"
        "from lane_unet_ros.inference.model_file import SHIPPED_MODEL, read_model\n"
        "model = read_model(SHIPPED_MODEL)[0]\n"
        "import onnx; assert isinstance(model, onnx.ModelProto); onnx.checker.check_model(model)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_signal_is_handled_after_detectors_are_freed_in_any_order():
    code = (
        "import gc, signal; from lane_unet_ros import LaneDetector;"
        "signal.signal(signal.SIGINT, lambda *_: print('handled'));"
        "a, b = (LaneDetector(settings={'backend': 'openvino'}) for _ in 'ab');"
        "del a; gc.collect(); del b; gc.collect(); signal.raise_signal(signal.SIGINT)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "handled"


@pytest.mark.parametrize("stamp", [None, 1.0])
def test_two_slots_that_share_out_one_line_give_one_lane(stamp):
    split = create_detector(None)
    outputs = split.detect(image := render_clip().images[0]).segmentation.outputs
    rows = outputs["rows"]
    rows[3] = rows[2]
    rows[2, 32:, 1] = rows[3, :32, 1] = 0
    split.backend.run_network = lambda _: outputs
    assert [lane.position for lane in split.detect(image, stamp).lanes if lane.position < 0] in ([-1], [-2])


def test_int8_does_not_saturate_without_vnni(tmp_path):
    bright = cv2.convertScaleAbs(render_clip().images[0], alpha=1.5)
    cv2.imwrite(str(tmp_path / "road.png"), bright)
    command = [sys.executable, "-m", "lane_unet_ros", "detect", "road.png", "--backend=openvino", "--out=out"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
    lanes = json.loads((tmp_path / "out").read_text())["lanes"]
    for avx2_lane, lane in zip(lanes, create_detector(None).detect(bright).lanes, strict=True):
        assert np.array(avx2_lane["points"]) == pytest.approx(lane.points, abs=1)
    assert lanes


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [((0.9, 0.6), {1: True, -1: False}), ((0.9, 0.4), {1: True}), ((0.6, 0.6), {})],
)
def test_a_still_reports_a_weak_line_only_beside_a_confident_one(probabilities, expected):
    detector = create_detector(None)
    outputs = detector.detect(image := render_clip().images[0]).segmentation.outputs
    row_probabilities = outputs["rows"][..., 1]
    row_probabilities[:] = (row_probabilities > 0.5) * np.array([0, *probabilities, 0])[:, None]
    detector.backend.run_network = lambda _: outputs
    result = detector.detect(image)
    assert {lane.position: lane.observed for lane in result.lanes} == expected
    assert result.road.offset_fraction is None


def test_a_jpeg_still_is_decoded_once_for_both_passes(monkeypatch):
    image = render_clip().images[0]
    data = cv2.imencode(".jpg", np.vstack([np.full_like(image, 200)[:120], image]))[1].ravel()
    detector, decode, calls = create_detector(None), cv2.imdecode, []
    monkeypatch.setattr(cv2, "imdecode", lambda *args: calls.append(args) or decode(*args))
    result = detector.detect(Frame.from_message(SimpleNamespace(data=data)))
    assert result.segmentation.view is not detector.calibrator.get_state(is_tracking=False).view
    assert len(calls) == 1
