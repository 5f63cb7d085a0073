"""The node's outputs and statuses."""

import itertools
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from lane_unet_ros.msg import Lane, LaneArray, RoadEdgeArray, RoadState
from nav_msgs.msg import OccupancyGrid
from node_fixture import LATCHED, LONG_TIMEOUT_PARAMETERS, NodeFixture
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.time import Time
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from lane_unet_ros import result as result_module
from lane_unet_ros.geometry.camera_info import write_camera
from lane_unet_ros.inference.model_file import SHIPPED_FLOAT_MODEL
from lane_unet_ros.messages.adapter import get_stamp_seconds
from lane_unet_ros.messages.outputs import OUTPUT_TOPICS, Output
from lane_unet_ros.recordings.images import write_image
from lane_unet_ros.ros.convert import get_message_type, set_message_fields
from roads import CAMERA, create_detector, encode_image, get_mount_settings, render_clip

pytestmark = pytest.mark.usefixtures("ros_context")


def test_every_output_agrees_with_the_library_and_carries_the_stamp():
    library, start = create_detector(**get_mount_settings()), int(time.time())
    with NodeFixture(get_mount_settings() | LONG_TIMEOUT_PARAMETERS, OUTPUT_TOPICS) as fixture:
        fixture.wait_for_connection()
        for index, image in enumerate(render_clip().images):
            lanes = fixture.process_frame(image, start + index / 8)
            expected = library.detect(image, get_stamp_seconds(lanes.header))
            fixture.wait_until(lambda: len(fixture.received_messages["overlay/compressed"]) > index)  # noqa: B023
        fixture.spin_for(0.3)
        last = {name: messages[-1] for name, messages in fixture.received_messages.items() if messages}
        fixture.node.create_subscription(
            OccupancyGrid, "lane_detector/drivable_grid", (grids := []).append, LATCHED
        )
        fixture.wait_until(lambda: grids)  # as Nav2's static layer subscribes
        report = fixture.wait_for_diagnostic("ok")
    assert fixture.process.returncode == 0
    values = {value.key: value.value for value in report.values}
    assert {"backend": "openvino", "precision": "int8", "frames": "12"}.items() <= values.items()

    headers = [
        message.markers[-1].header if name == "markers" else message.header for name, message in last.items()
    ]
    assert {(header.stamp.sec, round(header.stamp.nanosec, -6)) for header in headers} == {(start + 1, 375e6)}
    assert (lanes.header.frame_id, lanes.image_frame_id) == ("base_footprint", "camera_optical")
    assert lanes.status == LaneArray.STATUS_OK and lanes.ego.offset == pytest.approx(expected.ego.offset)
    assert lanes.ego.covariance == pytest.approx(expected.ego.covariance.ravel())
    for received, lane in zip(lanes.lanes, expected.lanes, strict=True):
        assert (received.id, received.position, received.curve_valid) == (lane.id, lane.position, True)
        assert received.marking == getattr(Lane, f"MARKING_{lane.marking.upper()}")
        assert received.color == getattr(Lane, f"COLOR_{lane.color.upper()}")
        assert received.points == pytest.approx(lane.points.ravel(), abs=0.01)
        assert received.curve.coefficients == pytest.approx(lane.curve.coefficients)
    assert last["road"].ego_status == RoadState.EGO_STATUS_VALID
    assert last["road"].range == pytest.approx(expected.road.range)
    assert [edge.position for edge in last["edges"].edges] == [edge.position for edge in expected.edges]
    assert bytes(last["mask"].mask.data) == expected.mask().tobytes()
    assert np.array_equal(np.array(last["mask/image"].data) > 127, expected.mask().ravel() > 0)
    drivable = expected.drivable_mask()
    assert bytes(last["drivable"].data) == drivable.tobytes() if "drivable" in last else drivable is None
    overlay = cv2.imdecode(np.array(last["overlay/compressed"].data), cv2.IMREAD_COLOR)
    assert cv2.PSNR(overlay, np.array(last["overlay"].data).reshape(image.shape)) > 25
    deletion, *_, corridor = last["markers"].markers
    assert (deletion.action, corridor.type) == (deletion.DELETEALL, corridor.TRIANGLE_LIST)
    assert [each.id for each in last["markers"].markers if each.ns == "lines"] == [
        lane.id for lane in expected.lanes
    ]
    assert last["centerline"].poses[0].pose.position.y == pytest.approx(expected.centerline_points()[0, 1])
    x, y = np.frombuffer(last["points"].data, "<f4").reshape(last["points"].width, 5)[0, :2]
    assert y == pytest.approx(expected.lanes[0].curve.y(x), abs=1e-4)


@pytest.mark.parametrize(
    ("prefix", "names"),
    [
        ("EGO_STATUS", result_module.EGO_STATUSES),
        ("EGO_SOURCE", result_module.EGO_SOURCES),
        ("LANE_CHANGE", result_module.LANE_CHANGES),
        ("ODOMETRY_STATUS", result_module.ODOMETRY_STATUSES),
    ],
)
def test_the_road_messages_constants_are_the_librarys(prefix, names):
    assert [getattr(RoadState, f"{prefix}_{name.upper()}") for name in names] == list(range(len(names)))


def test_a_consumer_of_the_messages_loads_neither_opencv_nor_onnx():
    code = "import sys, lane_unet_ros.msg; sys.exit(bool({'cv2', 'onnx', 'openvino'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_jump_in_time_or_a_new_camera_info_resets_the_tracks():
    images, changed = render_clip().images, replace(CAMERA, fx=510)
    with NodeFixture(get_mount_settings() | LONG_TIMEOUT_PARAMETERS) as fixture:
        fixture.wait_for_connection()

        def count_held_lines(start, jump_s, camera=CAMERA):
            """Lines can outlast a black frame only as predicted tracks."""
            for index, image in enumerate(images[:5]):
                fixture.process_frame(image, start + index / 10)
            return len(fixture.process_frame(np.zeros_like(image), start + 0.5 + jump_s, camera).lanes)

        assert count_held_lines(100, 0)
        assert (
            count_held_lines(200, -50) == count_held_lines(300, 50) == count_held_lines(400, 0, changed) == 0
        )


def test_bad_frames_new_sizes_and_restarts_are_survived():
    image = render_clip().images[0]
    with NodeFixture(get_mount_settings() | LONG_TIMEOUT_PARAMETERS | {"mount.hieght": 2}) as fixture:
        fixture.wait_for_connection()
        fixture.wait_for_diagnostic("unknown setting 'mount.hieght'")
        failed = fixture.process_frame(Image(width=640, height=360, step=1920, encoding="bgr8"), 50)
        assert failed.status == LaneArray.STATUS_FAILED and not failed.lanes and failed.header.stamp.sec == 50
        assert fixture.process_frame(
            set_message_fields(Image(), vars(encode_image(image, "bayer_rggb8", padding=8))), 51
        ).ego_valid
        resized = fixture.process_frame(cv2.resize(image, (960, 540)), 52)
        assert resized.lanes and not resized.ego_valid
        fixture.wait_for_diagnostic("it is for 640x360")
        fixture.infos.publish(CameraInfo())
        assert fixture.process_frame(image, 53, camera=None).lanes
        fixture.wait_for_diagnostic("all zero")
        assert fixture.process_frame(image, 54).ego_valid


def test_a_stopped_frozen_or_late_camera_gives_nothing_to_steer_by():
    with NodeFixture(get_mount_settings(), ("lanes", "road", "centerline")) as fixture:
        fixture.wait_for_connection()
        assert fixture.process_frame(*render_clip().frames[0]).status == LaneArray.STATUS_OK
        for image in render_clip().images[:8]:  # the same stamp again
            fixture.publish_frame(image, 100, CAMERA)
            fixture.spin_for(0.1)
        fixture.wait_for_diagnostic("no new frame")
        assert fixture.set_parameter("stale_timeout", 20).successful
        fixture.spin_for(0.3)
        assert fixture.process_frame(render_clip().images[0], 105).lanes
        fixture.wait_for_diagnostic("is frozen")
        assert fixture.process_frame(render_clip().images[1], time.time() - 30).lanes
        report = fixture.wait_for_diagnostic("more than 20 s after their stamps")
        assert report.level == report.ERROR
        lanes, roads, paths = (messages[1:] for messages in fixture.received_messages.values())
        assert {(each.status, each.ego_valid) for each in lanes} == {(LaneArray.STATUS_STALE, False)}
        assert not any(lane.observed for each in lanes for lane in each.lanes)
        assert {each.ego_status for each in roads} == {RoadState.EGO_STATUS_STALE}
        assert paths and not any(path.poses for path in paths)
        assert fixture.process_frame(render_clip().images[2], time.time()).status == LaneArray.STATUS_OK


def test_under_overload_the_newest_frame_wins_and_drops_are_counted():
    with NodeFixture(LONG_TIMEOUT_PARAMETERS | {"model": SHIPPED_FLOAT_MODEL}) as fixture:
        fixture.wait_for_connection()
        received, sent_count = fixture.lane_arrays, 12
        for index, image in enumerate(render_clip().images, 1):  # from which the node learns the period
            fixture.process_frame(image, 1 + index / 1000)
        while len(received) == sent_count < 400:  # bursts, until one outruns the node
            for image in render_clip().images[:4]:
                fixture.publish_frame(image, 1 + (sent_count := sent_count + 1) / 1000)
            fixture.wait_until(lambda: received and received[-1].header.stamp.nanosec == sent_count * 10**6)
        fixture.wait_for_diagnostic("")  # this one may have been written before the last frame
        values = {value.key: value.value for value in fixture.wait_for_diagnostic("").values}
        assert (int(values["frames"]), int(values["dropped"])) == (len(received), sent_count - len(received))
        assert len(received) < sent_count


def test_services_and_diagnostics_go_on_while_frames_stream():
    with NodeFixture(LONG_TIMEOUT_PARAMETERS | get_mount_settings()) as fixture:
        fixture.wait_for_connection()
        stamps = itertools.count(100, 0.01)
        fixture.node.create_timer(
            0.01, lambda: fixture.publish_frame(render_clip().images[0], next(stamps), CAMERA)
        )
        fixture.wait_until(lambda: len(fixture.lane_arrays) > 20)
        assert fixture.set_parameter("mount.height", 1.6).successful
        fixture.wait_until(lambda: fixture.lane_arrays[-1].calibration.height == pytest.approx(1.6))
        fixture.reports.clear()
        fixture.wait_until(lambda: fixture.reports)


def test_a_simulated_clock_ticks_while_frames_stream():
    with NodeFixture(LONG_TIMEOUT_PARAMETERS | {"use_sim_time": True}) as fixture:
        clock, stamps = fixture.node.create_publisher(Clock, "/clock", 1), itertools.count(100, 0.01)
        fixture.wait_for_connection()

        def play():
            clock.publish(Clock(clock=Time(seconds=(stamp := next(stamps))).to_msg()))
            fixture.publish_frame(render_clip().images[0], stamp)

        fixture.node.create_timer(0.01, play)
        fixture.node.create_subscription(DiagnosticArray, "/diagnostics", (arrays := []).append, 10)
        fixture.wait_until(
            lambda: len(fixture.lane_arrays) > 20 and arrays and arrays[-1].header.stamp.sec > 100
        )
        assert {each.status for each in fixture.lane_arrays} == {LaneArray.STATUS_OK}


def test_the_installed_command_writes_a_bag_that_rclpy_reads(tmp_path):
    write_image(tmp_path / "road.png", render_clip().images[0])
    write_camera(tmp_path / "camera.yaml", CAMERA)
    command = [
        sys.executable,
        Path(get_package_prefix("lane_unet_ros")) / "bin" / "lane-unet",
        "detect",
        "road.png",
    ]
    options = [f"--set={name}={value}" for name, value in get_mount_settings().items()]
    subprocess.run(
        [*command, "--camera", "camera.yaml", *options, "--bag", "bag", "--out", "out.jsonl"],
        cwd=tmp_path,
        check=True,
    )
    with AnyReader([tmp_path / "bag"]) as reader:
        read = {
            each.topic: deserialize_message(bytes(data), get_message_type(each.msgtype))
            for each, _, data in reader.messages()
        }
    assert {"/lane_detector/markers", "/lane_detector/centerline"} <= read.keys()
    assert (
        read["/lane_detector/lanes"].ego.width
        == json.loads((tmp_path / "out.jsonl").read_text())["ego"]["width"]
    )


def test_an_output_is_built_only_while_it_has_a_subscriber():
    code = "from lane_unet_ros.messages import outputs; outputs.draw_overlay = None;"
    command = [sys.executable, "-c", f"{code} from lane_unet_ros.ros.node import main; main()"]
    with NodeFixture(LONG_TIMEOUT_PARAMETERS, command=command) as fixture:
        fixture.wait_for_connection()
        fixture.process_frame(*render_clip().frames[0])
        fixture.spin_for(0.3)
        assert [each.status for each in fixture.lane_arrays] == [LaneArray.STATUS_OK]
        fixture.subscribe_to_output("overlay", print)
        fixture.wait_for_connection()
        fixture.process_frame(*render_clip().frames[1])
        fixture.wait_until(lambda: fixture.lane_arrays[-1].status == LaneArray.STATUS_FAILED)


def test_a_road_edge_survives_serialization():
    library = create_detector(**get_mount_settings())
    result = library.detect(render_clip().images[0])
    edge = result_module.Edge(-1, result.lanes[-1].points, result.lanes[-1].curve)
    output = Output(
        (1, 0), "optical", library.settings, result=replace(result, compute_edges=lambda: (edge,))
    )
    message = set_message_fields(RoadEdgeArray(), OUTPUT_TOPICS["edges"][1](output))
    (received,) = deserialize_message(serialize_message(message), RoadEdgeArray).edges
    assert (received.position, tuple(received.curve.range)) == (-1, edge.curve.range) and received.curve_valid
    assert received.points == pytest.approx(edge.points.ravel(), abs=0.01)
