"""Both launch files, up to the processes that they would start. On ROS's `launch` where it is installed."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import ament_index_python
import launch_double
import pytest

if not importlib.util.find_spec("launch_ros"):
    launch_double.install_modules()

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.utilities import visit_all_entities_and_collect_futures

from bags import write_bag
from launch import LaunchContext, LaunchDescription
from roads import render_clip

LAUNCH_DIRECTORY = Path(ament_index_python.get_package_share_directory("lane_unet_ros")) / "launch"


def include_file(name="lane_detection", **arguments):
    source = PythonLaunchDescriptionSource(str(LAUNCH_DIRECTORY / f"{name}.launch.py"))
    return IncludeLaunchDescription(
        source, launch_arguments=[(key, str(value)) for key, value in arguments.items()]
    )


@pytest.fixture
def run_launch(monkeypatch):
    """Return a function that visits actions, and returns the keyword arguments of each process."""
    importlib.import_module("launch_ros.actions")
    processes = []

    def record_process(**options):
        processes.append(SimpleNamespace(**options))
        return OpaqueFunction(function=lambda _: None)

    def run(*actions):
        visit_all_entities_and_collect_futures(LaunchDescription(actions), LaunchContext())
        return processes

    monkeypatch.setattr(sys.modules["launch_ros.actions"], "Node", record_process)
    monkeypatch.setattr(sys.modules["launch.actions"], "ExecuteProcess", record_process)
    monkeypatch.setattr(
        ament_index_python, "get_packages_with_prefixes", lambda: {"rosbag2_storage_mcap": ""}
    )
    return run


def test_arguments_become_typed_parameters_and_remappings(run_launch):
    arguments = {"mount.height": "1", "vehicle_frame": "base_link", "use_sim_time": True, "rviz": True}
    node, rviz = run_launch(include_file(image="/front/image_raw/compressed", namespace="front", **arguments))
    expected = {"mount.height": 1.0, "transport": "compressed", "use_sim_time": True}
    assert expected.items() <= node.parameters[-1].items() and node.namespace == rviz.namespace == "front"
    assert dict(node.remappings) == {
        "image": "/front/image_raw",
        "camera_info": "/front/camera_info",
        "odom": "odom",
    }
    assert rviz.arguments[-2:] == ["-f", "base_link"] and Path(rviz.arguments[1]).exists()


def test_an_argument_overrides_the_parameter_file(run_launch, tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        "/other/lane_detector:\n  ros__parameters:\n    mount: {height: 2, x: 1, pitch_deg: 3}\n"
    )
    (node,) = run_launch(include_file(config=config, **{"mount.height": 1.5, "mount.pitch_deg": "null"}))
    assert node.parameters == [str(config), {"mount.height": 1.5, "mount.x": 1.0, "mount.pitch_deg": ""}]


def test_only_use_sim_time_is_inherited_from_an_including_file(run_launch):
    outer = {
        "model": "burger",
        "lidar.port": "usb0",
        "config": "nav2.yaml",
        "rviz": "true",
        "use_sim_time": "true",
    }
    declarations = [DeclareLaunchArgument(name, default_value=value) for name, value in outer.items()]
    (node,) = run_launch(*declarations, include_file())
    assert "model" not in node.parameters[-1] and node.parameters[-1]["use_sim_time"]


def test_a_second_camera_and_the_including_file_inherit_nothing(run_launch):
    values = []
    front, rear = run_launch(
        include_file(namespace="front", camera_info="/front/info", **{"mount.height": 1.4}),
        include_file(image="/rear/image"),
        DeclareLaunchArgument("rviz", default_value="true"),
        OpaqueFunction(function=lambda context: values.append(context.launch_configurations["rviz"])),
    )
    assert front.parameters[-1]["mount.height"] == 1.4 and "mount.height" not in rear.parameters[-1]
    assert (rear.namespace, dict(rear.remappings)["camera_info"], values) == (
        "",
        "/rear/camera_info",
        ["true"],
    )


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"lane_widht": 3.5}, "did you mean lane_width"),
        ({"mount.height": 99}, "mount.height must be"),
        ({"rviz": "ture"}, "rviz must be true or false"),
        ({"config": "missing.yaml"}, "does not exist"),
    ],
)
def test_a_wrong_argument_ends_the_launch_with_its_name(run_launch, arguments, expected_text):
    with pytest.raises(SystemExit, match=expected_text):
        run_launch(include_file(**arguments))


def create_bag(path, storage="mcap", **options):
    write_bag(path, render_clip(), storage, part=slice(2), **options)
    return path


def test_replay_forwards_settings_keeps_the_saved_mount_and_ends_with_the_player(run_launch, tmp_path):
    bag = create_bag(tmp_path / "bag")
    player, node, _ = run_launch(include_file("replay", bag=bag / "metadata.yaml", rate=2, lane_width=3.5))
    expected = {"lane_width": 3.5, "calibration_file": "none", "use_sim_time": True}
    assert expected.items() <= node.parameters[-1].items() and dict(node.remappings)["image"].startswith("/")
    assert player.cmd[:6] == ["ros2", "bag", "play", str(bag), "--rate", "2"] and "--clock" in player.cmd
    context = SimpleNamespace(is_shutdown=False)
    assert isinstance(player.on_exit(SimpleNamespace(returncode=0), context), Shutdown)
    with pytest.raises(RuntimeError, match="exit code 3"):
        player.on_exit(SimpleNamespace(returncode=3), context)


def test_replay_refuses_a_bag_that_the_player_cannot_read(run_launch, tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="ROS 1 bag"):
        run_launch(include_file("replay", bag=create_bag(tmp_path / "old.bag", "ros1")))
    with pytest.raises(SystemExit, match="h264 video"):
        run_launch(include_file("replay", bag=create_bag(tmp_path / "video", image_format="h264")))
    monkeypatch.setattr(ament_index_python, "get_packages_with_prefixes", dict)
    with pytest.raises(SystemExit, match="rosbag2-storage-mcap"):
        run_launch(include_file("replay", bag=create_bag(tmp_path / "bag")))
    (tmp_path / "bag" / "metadata.yaml").unlink()
    with pytest.raises(SystemExit, match="ros2 bag reindex"):
        run_launch(include_file("replay", bag=tmp_path / "bag"))
