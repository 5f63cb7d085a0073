"""Plays a ROS 2 bag through the lane detector, with RViz, and ends with the player."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from ament_index_python import get_packages_with_prefixes
from launch.actions import ExecuteProcess, IncludeLaunchDescription, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource

from lane_unet_ros.errors import LaneError
from lane_unet_ros.recordings.reader import open_recording
from lane_unet_ros.recordings.video_stream import parse_video_format
from lane_unet_ros.ros.launch_arguments import DETECTOR_ARGUMENTS, build_scoped_action
from launch import LaunchDescription

_START_DELAY_S = "3"  # for the node and RViz to come up
_PLAYER_ARGUMENTS = {"bag": (None, "The bag's directory or file."), "rate": ("1.0", "The playback rate.")}
_ARGUMENTS = {
    **DETECTOR_ARGUMENTS,
    **_PLAYER_ARGUMENTS,
    "image": ("", "The image topic, if the bag has several."),
    "rviz": ("true", "Start RViz."),
}


def _check_playable(bag: Path, files: list[Path]) -> None:
    """`lane-unet detect` reads more kinds of bag than `ros2 bag play` does."""
    suffixes = {suffix for file in files for suffix in file.suffixes[-2:]}
    if ".bag" in suffixes:
        raise LaneError(f"{bag} is a ROS 1 bag; convert it with rosbags-convert, or use lane-unet detect")
    if bag.is_dir() and not (bag / "metadata.yaml").exists():
        raise LaneError(f"{bag} has no metadata.yaml; run `ros2 bag reindex` on it, or use lane-unet detect")
    if bag.suffix == ".zstd":
        raise LaneError(f"{bag} is compressed; give its directory, or use lane-unet detect")
    if ".mcap" in suffixes and "rosbag2_storage_mcap" not in get_packages_with_prefixes():
        raise LaneError(f"playing {bag} needs `sudo apt install ros-$ROS_DISTRO-rosbag2-storage-mcap`")


def _check_rate(text: str) -> None:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return
    raise LaneError(f"rate must be a positive number, not {text!r}")


def _on_player_exit(event: Any, context: Any) -> Any:
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"ros2 bag play failed with exit code {event.returncode}")  # launch exits with 1
    return None if context.is_shutdown else Shutdown(reason="the bag has ended")


def _build_actions(arguments: dict[str, str]) -> list[Any]:
    bag = Path(arguments["bag"]).expanduser()
    bag = bag.parent if bag.name == "metadata.yaml" else bag
    recording = open_recording(bag, topic=arguments["image"] or None)
    if not recording.topic:
        raise LaneError(f"{bag} is not a bag")
    _check_playable(bag, recording.files)
    packets = next(recording.read_frames()).packets
    if packets and (codec := parse_video_format(packets[0].format)):
        raise LaneError(f"{recording.topic} is {codec} video, which only lane-unet detect reads")
    _check_rate(arguments["rate"])
    # A bag may be of another vehicle, so what is learned from it must not replace this one's mount.
    forwarded = {"calibration_file": "none"} | arguments | {"image": recording.topic, "use_sim_time": "true"}
    detector = PythonLaunchDescriptionSource(str(Path(__file__).with_name("lane_detection.launch.py")))
    command = [
        "ros2",
        "bag",
        "play",
        str(bag),
        "--rate",
        arguments["rate"],
        "--delay",
        _START_DELAY_S,
        "--clock",
    ]
    return [
        IncludeLaunchDescription(
            detector,
            launch_arguments=[item for item in forwarded.items() if item[0] not in _PLAYER_ARGUMENTS],
        ),
        ExecuteProcess(cmd=command, output="screen", on_exit=_on_player_exit),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([build_scoped_action(Path(__file__).name, _ARGUMENTS, _build_actions)])
