"""Drivers' QoS, types and transports."""

import os
import sys

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import TwistStamped
from lane_unet_ros.msg import LaneCalibration, RoadState
from nav_msgs.msg import Odometry
from node_fixture import LATCHED, LONG_TIMEOUT_PARAMETERS, NodeFixture, create_mount_message
from rclpy.parameter import Parameter
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from lane_unet_ros.ros.health import Health
from lane_unet_ros.ros.inputs import Inputs
from lane_unet_ros.ros.transport import build_profile
from roads import CAMERA, FPS, MOUNT, create_detector, get_mount_settings, render_clip

pytestmark = pytest.mark.usefixtures("ros_context")


@pytest.mark.parametrize(("topic", "qos"), [("/tf_static", LATCHED), ("/tf", 10)])
def test_the_mount_comes_from_tf_and_diagnostics_say_what_is_missing(topic, qos):
    image = render_clip().images[0]
    with NodeFixture(LONG_TIMEOUT_PARAMETERS) as fixture:
        fixture.wait_for_connection()
        lanes = fixture.process_frame(image, 1, camera=None)
        assert lanes.lanes and not lanes.ego_valid and not lanes.lanes[0].curve_valid
        fixture.wait_for_diagnostic("no intrinsics")
        fixture.process_frame(image, 2)
        fixture.wait_for_diagnostic("no height")
        publisher = fixture.node.create_publisher(TFMessage, topic, qos)
        fixture.wait_for_connection(publisher)
        publisher.publish(create_mount_message())
        fixture.spin_for(0.3)
        lanes = fixture.process_frame(image, 3)
        fixture.wait_until(lambda: fixture.node.count_subscribers("/tf") == (topic == "/tf"))
    assert lanes.ego_valid and lanes.calibration.status == LaneCalibration.STATUS_GIVEN
    assert lanes.calibration.height == pytest.approx(MOUNT.height)


@pytest.mark.parametrize("message_type", [Odometry, TwistStamped])
def test_odometry_of_either_type_reaches_the_detector(message_type):
    road, library = render_clip(), create_detector(**get_mount_settings())
    with NodeFixture(get_mount_settings() | LONG_TIMEOUT_PARAMETERS, ("lanes", "road")) as fixture:
        fixture.wait_for_connection()
        publisher = fixture.node.create_publisher(message_type, "odom", 10)
        fixture.wait_for_connection(publisher)
        for index, (image, stamp) in enumerate(road.frames[:4]):
            motion, message = road.drive.compute_motion(index / FPS), message_type()
            message.header.stamp = Time(seconds=stamp).to_msg()
            twist = message.twist.twist if message_type is Odometry else message.twist
            twist.linear.x, twist.angular.z = motion.speed, motion.yaw_rate
            publisher.publish(message)
            fixture.spin_for(0.1)
            lanes, expected = fixture.process_frame(image, stamp), library.detect(image, stamp, motion)
            assert lanes.ego.heading == pytest.approx(expected.ego.heading)
        fixture.spin_for(0.1)
    status = getattr(RoadState, f"ODOMETRY_STATUS_{expected.road.odometry_status.upper()}")
    assert fixture.received_messages["road"][-1].odometry_status == status


def test_a_camera_info_that_was_latched_before_the_node_started_is_received():
    with NodeFixture(get_mount_settings() | LONG_TIMEOUT_PARAMETERS) as fixture:
        fixture.node.destroy_publisher(fixture.infos)
        fixture.infos = fixture.node.create_publisher(CameraInfo, "camera_info", LATCHED)
        fixture.publish_frame(*render_clip().frames[0], CAMERA)
        fixture.wait_for_connection()
        fixture.spin_for(0.5)
        assert fixture.process_frame(*render_clip().frames[1], camera=None).ego_valid


def test_the_image_subscription_follows_a_driver_that_restarts_with_another_qos():
    with NodeFixture(LONG_TIMEOUT_PARAMETERS) as fixture:

        def get_reliabilities():
            endpoints = fixture.node.get_subscriptions_info_by_topic(fixture.images.topic_name)
            return [endpoint.qos_profile.reliability for endpoint in endpoints]

        steps = (10, ReliabilityPolicy.RELIABLE), (qos_profile_sensor_data, ReliabilityPolicy.BEST_EFFORT)
        for (qos, expected), frame in zip(steps, render_clip().frames, strict=False):
            fixture.node.destroy_publisher(fixture.images)
            fixture.images = fixture.node.create_publisher(Image, "image", qos)
            fixture.wait_until(lambda expected=expected: get_reliabilities() == [expected])
            fixture.wait_for_connection()
            assert fixture.process_frame(*frame).lanes


@pytest.mark.parametrize(("message_type", "name"), [(Image, "image"), (Odometry, "odom")])
def test_a_publisher_with_an_incompatible_qos_is_named(message_type, name, tmp_path):
    parameters = {"qos_overrides./sensor.subscription.reliability": "reliable"}
    arguments, log = ["-r", f"{name}:=/sensor"], tmp_path / "log"
    with log.open("w") as stream, NodeFixture(parameters, arguments=arguments, log=stream) as fixture:
        fixture.node.create_publisher(message_type, "/sensor", qos_profile_sensor_data)
        fixture.wait_until(lambda: "incompatible QoS" in log.read_text())
    assert f"'{name}', offering incompatible QoS" in log.read_text()


@pytest.mark.parametrize("topic", ["/camera_info", "/odom"])
def test_a_qos_override_changes_its_own_topic_alone(topic):
    override = Parameter(f"qos_overrides.{topic}.subscription.reliability", value="reliable")
    node = rclpy.create_node(
        "overridden", parameter_overrides=[override], automatically_declare_parameters_from_overrides=True
    )
    node.create_publisher(Image, "image", qos_profile_sensor_data)
    Inputs(node, False, print).update_subscriptions(needs_dynamic_transforms=True)
    reliable = {
        each.topic_name
        for each in node.subscriptions
        if each.qos_profile.reliability == ReliabilityPolicy.RELIABLE
    }
    node.destroy_node()
    assert reliable == {topic, "/tf_static"}


def test_the_node_runs_on_its_own_transport_profile_without_complaint(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.endswith("_DEFAULT_PROFILES_FILE")]:
        monkeypatch.delenv(name)
    code = (
        "from lane_unet_ros.ros import node, transport;"
        "transport.read_receive_buffer_limit = lambda: 2**22; node.main()"
    )
    command, log = [sys.executable, "-c", code], tmp_path / "log"
    with (
        log.open("w") as stream,
        NodeFixture(LONG_TIMEOUT_PARAMETERS, command=command, log=stream) as fixture,
    ):
        fixture.wait_for_connection()
        assert (
            fixture.process_frame(render_clip().images[0][::4, ::4].copy(), 1, camera=None).image_width == 160
        )
    assert not any(word in log.read_text().lower() for word in ("error", "deprecated"))


def test_the_profile_respects_the_users_transport_and_the_kernels_limit():
    assert "<udpv4/>" in build_profile({}, 2**22) and "127.0.0.1" not in build_profile({}, 2**22)
    assert "<udpv4/>" not in build_profile({}, 212992)  # shared memory is then the better choice
    for environment in ({"ROS_LOCALHOST_ONLY": "1"}, {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}):
        assert "<address>127.0.0.1</address>" in build_profile(environment, 2**22)
    for environment in (
        {"FASTRTPS_DEFAULT_PROFILES_FILE": "own.xml"},
        {"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"},
    ):
        assert build_profile(environment, 2**22) is None


@pytest.mark.parametrize(("limit_bytes", "names_sysctl"), [(212992, True), (2**25, False)])
def test_lost_frames_name_the_sysctl_only_where_it_is_too_low(monkeypatch, limit_bytes, names_sysctl):
    monkeypatch.setattr("lane_unet_ros.ros.health.read_receive_buffer_limit", lambda: limit_bytes)
    health = Health()
    for index in (*range(10), 12, 13, 16):
        health.record_arrival(index / 30, 1280 * 720 * 3, has_replaced_frame=False)
    message = health.build_status("node", "active", None, [])["message"]
    assert message.startswith("4 frames were dropped") and ("net.core.rmem_max" in message) == names_sysctl


def test_drops_are_counted_when_most_frames_are_lost_and_not_for_jitter():
    rng, indices = np.random.default_rng(0), np.arange(600)
    streams = indices[rng.random(600) < 0.2], indices + rng.uniform(-0.15, 0.15, 600)
    for stamps, expected in zip(streams, (480, 0), strict=True):
        health = Health()
        for stamp in stamps / 30:
            health.record_arrival(stamp, 2**20, has_replaced_frame=False)
        values = {
            each["key"]: each["value"] for each in health.build_status("node", "active", None, [])["values"]
        }
        assert expected / 2 <= int(values["dropped"]) <= expected  # gaps give a lower bound
