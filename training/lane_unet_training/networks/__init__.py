"""The architectures. Each takes (B, 3, H, W) BGR floats in 0..255."""

from collections.abc import Callable
from functools import partial

from lane_unet_training.networks.base import LaneNetwork
from lane_unet_training.networks.classic import ClassicUNet
from lane_unet_training.networks.dino import DinoTeacher
from lane_unet_training.networks.fast import FastUNet
from lane_unet_training.networks.road_teacher import RoadTeacher
from lane_unet_training.networks.rowwise import RowClassifier
from lane_unet_training.networks.teacher import ResNetTeacher

ARCHITECTURES: dict[str, Callable[..., LaneNetwork]] = {
    "fast": FastUNet,
    "wide": partial(FastUNet, width_factor=2),
    "classic": ClassicUNet,
    "rowwise": RowClassifier,
    "teacher": ResNetTeacher,
    "dino": DinoTeacher,
    "road-teacher": RoadTeacher,
}
