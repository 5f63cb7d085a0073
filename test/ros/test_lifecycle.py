"""Transitions, parameters and signals."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from lane_unet_ros.msg import LaneArray
from node_fixture import LONG_TIMEOUT_PARAMETERS, NodeFixture
from rcl_interfaces.srv import DescribeParameters
from sensor_msgs.msg import CompressedImage
from std_srvs.srv import Trigger

from lane_unet_ros.geometry.camera_info import write_camera
from lane_unet_ros.ros.convert import set_message_fields
from roads import CAMERA, get_mount_settings, render_clip

pytestmark = pytest.mark.usefixtures("ros_context")
SAVED_MOUNT = "format: 1\nlens: []\npitch_deg: 0\nyaw_deg: 0\nwidth_in_heights: 2\n"


def test_a_lifecycle_manager_can_drive_it_with_compressed_remapped_images():
    parameters = LONG_TIMEOUT_PARAMETERS | {"autostart": False, "transport": "compressed"}
    with NodeFixture(parameters, arguments=["-r", "image:=/front/image_raw"]) as fixture:
        publisher = fixture.node.create_publisher(CompressedImage, "/front/image_raw/compressed", 1)
        fields = {"format": "jpeg", "data": cv2.imencode(".jpg", render_clip().images[0])[1].ravel()}
        for _ in range(2):
            for transition in ("configure", "activate"):
                assert not publisher.get_subscription_count() and fixture.change_state(transition)
            fixture.wait_for_connection(publisher)
            fixture.lane_arrays.clear()
            publisher.publish(set_message_fields(CompressedImage(), fields))
            fixture.wait_until(lambda: fixture.lane_arrays)
            assert fixture.lane_arrays[0].lanes and fixture.change_state("deactivate")
            fixture.wait_until(lambda: fixture.lane_arrays[-1].status == LaneArray.STATUS_STALE)
            assert fixture.change_state("cleanup")


def test_a_manager_that_comes_after_autostart_leaves_the_node_running():
    with NodeFixture(LONG_TIMEOUT_PARAMETERS) as fixture:
        fixture.wait_for_connection()
        assert [fixture.change_state(name) for name in ("configure", "activate", "cleanup")] == [
            True,
            True,
            False,
        ]
        assert fixture.process_frame(*render_clip().frames[0]).lanes


@pytest.mark.parametrize("entity", ["/sensor.subscription", "/lanes.publisher"])
def test_a_misspelt_qos_override_is_an_error_until_it_is_corrected(entity, tmp_path):
    name, log = f"qos_overrides.{entity}.reliability", tmp_path / "log"
    arguments = ["-r", "odom:=/sensor", "-r", "~/lanes:=/lanes"]
    with (
        log.open("w") as stream,
        NodeFixture({name: "best-effort"}, arguments=arguments, log=stream) as fixture,
    ):
        report = fixture.wait_for_diagnostic(f"cannot start: {name} must be")
        assert report.level == report.ERROR and "'best-effort'" in log.read_text()
        assert fixture.set_parameter(name, "best_effort").successful
        fixture.wait_for_diagnostic("no new frame")


def test_any_exception_while_configuring_is_reported():
    code = (
        "from lane_unet_ros.ros import node; from unittest.mock import Mock;"
        "node.LaneDetector = Mock(side_effect=RuntimeError('out of GPU memory')); node.main()"
    )
    with NodeFixture({}, command=[sys.executable, "-c", code]) as fixture:
        report = fixture.wait_for_diagnostic("cannot start: RuntimeError: out of GPU memory")
    assert report.level == report.ERROR


def test_parameters_are_described_checked_and_applied(tmp_path):
    (saved := tmp_path / "mount.yaml").write_text(SAVED_MOUNT)
    write_camera(camera_file := tmp_path / "camera.yaml", CAMERA)
    with NodeFixture(LONG_TIMEOUT_PARAMETERS | {"mount.height": 99, "calibration_file": saved}) as fixture:
        fixture.wait_for_diagnostic("cannot start: mount.height must be")
        assert fixture.set_parameter("mount.height", 2).successful
        assert fixture.set_parameter("mount.pitch_deg", 3).successful
        fixture.wait_for_connection()
        assert not fixture.set_parameter("mount.height", -1).successful
        assert "while the node is active" in fixture.set_parameter("transport", "compressed").reason
        assert "does not exist" in fixture.set_parameter("model", "nowhere.onnx").reason
        assert "not a calibration file" in fixture.set_parameter("calibration_file", str(camera_file)).reason
        assert fixture.process_frame(*render_clip().frames[0]).calibration.height == 2.0
        assert fixture.set_parameter("mount.height", None).successful
        assert not fixture.process_frame(*render_clip().frames[1]).ego_valid
        assert fixture.set_parameter("mount.height", 1.35).successful
        assert fixture.process_frame(*render_clip().frames[2]).calibration.height == 1.35
        (descriptor,) = fixture.call_service(
            DescribeParameters, "describe_parameters", names=["mount.height"]
        ).descriptors
        assert "height above the road" in descriptor.description
        assert descriptor.floating_point_range[0].to_value == 6
        assert fixture.call_service(Trigger, "reset_calibration").success and not saved.exists()


def test_camera_file_gives_metres_with_no_camera_info(tmp_path):
    write_camera(camera_file := tmp_path / "camera.yaml", CAMERA)
    with NodeFixture(
        LONG_TIMEOUT_PARAMETERS | get_mount_settings() | {"camera.file": camera_file}
    ) as fixture:
        fixture.wait_for_connection()
        assert fixture.process_frame(*render_clip().frames[0], camera=None).ego_valid
        assert fixture.set_parameter("camera.file", "").successful
        assert not fixture.process_frame(*render_clip().frames[1], camera=None).ego_valid


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_node_with_a_last_stale_message(signal_number):
    with NodeFixture(LONG_TIMEOUT_PARAMETERS) as fixture:
        fixture.wait_for_connection()
        fixture.process_frame(*render_clip().frames[0])
        fixture.process.send_signal(signal_number)
        assert fixture.process.wait(20) == 0
        fixture.spin_for(0.2)
    assert fixture.lane_arrays[-1].status == LaneArray.STATUS_STALE


def test_a_signal_during_the_imports_prints_no_traceback():
    with NodeFixture({}, log=subprocess.PIPE) as fixture:
        # The file is opened anew each time, since the ROS wheels execute Python a second time.
        maps, deadline = Path(f"/proc/{fixture.process.pid}/maps"), time.monotonic() + 60
        while "rclpy" not in maps.read_text():
            assert time.monotonic() < deadline
            time.sleep(0.005)
        fixture.process.send_signal(signal.SIGINT)
        errors = fixture.process.communicate(timeout=20)[1]
    assert fixture.process.returncode == 0 and b"Traceback" not in errors


def test_each_camera_has_its_own_saved_mount(tmp_path):
    with NodeFixture(LONG_TIMEOUT_PARAMETERS) as fixture:
        fixture.wait_for_connection()
        directory = tmp_path / "home" / ".ros" / "lane_unet_ros"
        own, other = (directory / name / "lane_detector.yaml" for name in (fixture.namespace[1:], ""))
        own.parent.mkdir(parents=True)
        for path in (own, other):
            path.write_text(SAVED_MOUNT)
        assert fixture.call_service(Trigger, "reset_calibration").success
    assert other.exists() and not own.exists()
