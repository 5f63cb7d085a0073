"""Faulty camera streams, CameraInfo and TF, as the node and the bag reader meet them."""

import itertools
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lane_unet_ros import Camera, LaneDetector, Motion
from lane_unet_ros.geometry.camera_info import write_camera
from lane_unet_ros.messages.adapter import MessageAdapter
from lane_unet_ros.messages.frame_clock import FrameClock
from lane_unet_ros.messages.frozen_frames import FrozenFrameDetector
from lane_unet_ros.preprocessing.frame import Frame
from roads import CAMERA, MOUNT, compute_optical_pose, get_mount_settings, render_clip

PERIOD_S = 0.1


def create_adapter(camera=CAMERA, **settings):
    return MessageAdapter(LaneDetector(camera, {"backend": "openvino", **settings}), settings)


def detect_first_frame(adapter):
    return adapter.detect(Frame.from_array(render_clip().images[0]), None, "optical")


def create_transforms(parent="base_footprint", mount=MOUNT, child="optical"):
    translation, rotation = compute_optical_pose(mount)
    transform = SimpleNamespace(
        translation=SimpleNamespace(**dict(zip("xyz", translation, strict=True))),
        rotation=SimpleNamespace(**dict(zip("xyzw", rotation, strict=True))),
    )
    link = SimpleNamespace(header=SimpleNamespace(frame_id=parent), child_frame_id=child, transform=transform)
    return SimpleNamespace(transforms=[link])


def create_camera_info(focal, cx, cy, width=640, height=360, binning=0):
    return SimpleNamespace(
        width=width,
        height=height,
        k=[focal, 0, cx, 0, focal, cy, 0, 0, 1],
        p=[0] * 12,
        d=[],
        distortion_model="plumb_bob",
        binning_x=binning,
        binning_y=binning,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    )


def draw_counter(index):
    return cv2.putText(render_clip().images[0].copy(), f"12:00:{index:03}", (4, 220), 0, 0.5, (255, 255, 255))


def compress_frame(image):
    return Frame.from_message(SimpleNamespace(format="jpeg", data=cv2.imencode(".jpg", image)[1].ravel()))


@pytest.mark.parametrize("create_frame", [Frame.from_array, compress_frame])
@pytest.mark.parametrize(
    "get_image",
    [lambda _: render_clip().images[0], lambda index: render_clip().images[index % 4], draw_counter],
    ids=["one picture", "four buffers", "burned-in clock"],
)
def test_old_pictures_give_no_ego_lane_until_a_new_one_comes(create_frame, get_image):
    adapter = create_adapter(**get_mount_settings())
    results = [adapter.detect(create_frame(get_image(index)), index * PERIOD_S) for index in range(12)]
    assert results[0].ego and not results[-1].ego and "frozen" in adapter.input_warning
    assert results[-1].lanes and not any(lane.observed for lane in results[-1].lanes)
    assert (
        adapter.detect(create_frame(render_clip().images[8]), 12 * PERIOD_S).ego and not adapter.input_warning
    )


def test_a_live_camera_at_rest_in_the_dark_is_not_frozen():
    detector, rng, image = FrozenFrameDetector(), np.random.default_rng(0), np.zeros((360, 640, 3), np.uint8)
    for _ in range(20):
        image[200:260, 280:360] = rng.integers(100, 102, (60, 80, 3))
        assert detector.measure_frozen_duration(image, PERIOD_S) == 0


TIMES = 100 + PERIOD_S * np.arange(30)
AFTER = np.arange(30) >= 15


@pytest.mark.parametrize(
    ("stamps", "expected_warning"),
    [
        (np.full(30, 100.0), "do not advance"),
        (np.floor(TIMES + 1e-6), "do not advance"),
        (TIMES + 0.4 * AFTER, "jump forward"),
    ],
)
def test_receive_times_bridge_faulty_stamps(stamps, expected_warning):
    clock = FrameClock()
    times = [clock.compute_frame_time(stamp, time + 5000) for stamp, time in zip(stamps, TIMES, strict=True)]
    assert times == pytest.approx(TIMES) and expected_warning in clock.warning


@pytest.mark.parametrize(
    ("stamps", "receive_times"),
    [
        (TIMES + 0.5 * AFTER, TIMES + 0.5 * AFTER),
        (TIMES + 0.5 * AFTER, TIMES + 0.5 * (np.arange(30) >= 14)),
        (TIMES, TIMES / 20),
        (TIMES, TIMES * 0),
    ],
    ids=["lost frames", "stalled receiver", "fast playback", "no receive times"],
)
def test_sound_stamps_are_followed(stamps, receive_times):
    clock = FrameClock()
    assert list(itertools.starmap(clock.compute_frame_time, zip(stamps, receive_times, strict=True))) == list(
        stamps
    )
    assert not clock.warning


@pytest.mark.parametrize("jump_s", [-0.5, 3600])
def test_a_backward_or_long_jump_reaches_the_tracker_with_a_warning_that_expires(jump_s):
    clock, stamps = FrameClock(), TIMES + jump_s * AFTER
    assert list(itertools.starmap(clock.compute_frame_time, zip(stamps, TIMES, strict=True))) == list(stamps)
    assert "resets the tracks" in clock.warning
    clock.compute_frame_time(stamps[-1] + 10, TIMES[-1] + 10)
    assert not clock.warning


def test_stuck_stamps_give_the_same_lane_as_sound_ones():
    stuck, sound = create_adapter(**get_mount_settings()), create_adapter(**get_mount_settings())
    for image, time in render_clip().frames:
        result = stuck.detect(Frame.from_array(image), 100.0, receive_time=time)
        assert result.ego.offset == pytest.approx(sound.detect(Frame.from_array(image), time).ego.offset)
    assert result.stamp == 100 and "stamps" in stuck.input_warning and not sound.input_warning


@pytest.mark.parametrize(("stamp", "expected"), [(100.1, Motion(10, 0.1)), (101.0, None)])
def test_a_twist_is_used_only_while_it_is_recent(stamp, expected):
    adapter, header = create_adapter(), SimpleNamespace(stamp=SimpleNamespace(sec=100, nanosec=0))
    twist = SimpleNamespace(linear=SimpleNamespace(x=10), angular=SimpleNamespace(z=0.1))
    adapter.set_odometry(SimpleNamespace(header=header, twist=twist))
    adapter.detect(Frame.from_array(render_clip().images[0]), stamp)
    assert adapter.motion == expected


@pytest.mark.parametrize(("name", "value"), [("mount.yaw_deg", 0), ("mount.pitch_deg", 3.2), ("mount.x", 0)])
def test_a_given_mount_value_overrides_that_value_of_tf_alone(name, value):
    adapter = create_adapter(**{name: value})
    adapter.add_static_transforms(create_transforms())
    detect_first_frame(adapter)
    expected = get_mount_settings() | {name: value}
    assert {key: adapter.detector.settings[key] for key in expected} == pytest.approx(expected, abs=1e-9)
    adapter.configure({name: None})
    assert adapter.detector.settings[name] == pytest.approx(get_mount_settings()[name])


def test_a_mount_on_tf_is_followed_when_it_really_moves():
    adapter, heights = create_adapter(), []
    for height in (1.5, 1.51, 1.8):
        adapter.add_dynamic_transforms(create_transforms(mount=replace(MOUNT, height=height)))
        heights.append(detect_first_frame(adapter).calibration.height)
    assert heights == pytest.approx([1.5, 1.5, 1.8]) and adapter.needs_dynamic_transforms
    adapter.add_static_transforms(create_transforms())
    assert detect_first_frame(adapter).calibration.height == 1.5 and not adapter.needs_dynamic_transforms


def test_a_mount_under_another_frame_names_the_setting_that_uses_it():
    adapter = create_adapter()
    adapter.add_static_transforms(create_transforms("base_link", replace(MOUNT, height=1.2)))
    assert not detect_first_frame(adapter).ego and "set vehicle_frame to base_link" in adapter.input_warning
    adapter.configure({"vehicle_frame": "base_link", "ground_z": -0.3})
    assert detect_first_frame(adapter).calibration.height == pytest.approx(1.5) and not adapter.input_warning


@pytest.mark.parametrize(
    "info",
    [
        create_camera_info(277, 160, 120),
        create_camera_info(3120, 1917, 1077),
        create_camera_info(520, 320, 180, 2560, 1440, binning=4),
    ],
)
def test_intrinsics_of_another_resolution_give_polylines_and_no_metres(info):
    adapter = create_adapter(None, **get_mount_settings())
    adapter.set_camera_info(info)
    result = detect_first_frame(adapter)
    assert result.lanes and not any(lane.curve for lane in result.lanes)
    assert "camera_info is not used: its principal point" in adapter.input_warning


def test_camera_file_takes_precedence_over_camera_info_while_it_is_set(tmp_path):
    write_camera(tmp_path / "camera.yaml", CAMERA)
    adapter, cameras = create_adapter(None), []
    adapter.set_camera_info(create_camera_info(400, 330, 60))  # cropped rows
    for path in ("", tmp_path / "camera.yaml", ""):
        adapter.configure({"camera.file": path})
        detect_first_frame(adapter)
        cameras.append(adapter.detector.camera)
    assert cameras[0] == cameras[2] == Camera(640, 360, 400, 400, 330, 60) and cameras[1].fx == CAMERA.fx


def test_importing_the_package_loads_no_third_party_module():
    code = (
        "import sys, lane_unet_ros; assert not {'cv2', 'onnx', 'numpy'} & set(sys.modules); lane_unet_ros.Ego"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
