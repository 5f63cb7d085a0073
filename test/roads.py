"""Rendered drives for the tests, with clear paint and no traffic."""

from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

from lane_unet_ros import Camera, LaneDetector
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.rendering.drive import Drive
from lane_unet_ros.rendering.renderer import Renderer

CAMERA = Camera(640, 360, 520, 520, 322, 178)
MOUNT = Mount(1.5, pitch_deg=3.0, yaw_deg=-1.5, x=1.0)
FPS = 10


def get_mount_settings(mount=MOUNT):
    return {f"mount.{name}": getattr(mount, name) for name in Mount.__dataclass_fields__}


def create_detector(camera=CAMERA, **settings):
    return LaneDetector(camera, {"backend": "openvino", **settings})


@dataclass
class Clip:
    drive: Drive
    images: list
    truths: list

    @property
    def frames(self):
        return [(image, 100 + frame_index / FPS) for frame_index, image in enumerate(self.images)]

    def get_true_y(self, frame_index, position, x):
        line = next(line for line in self.truths[frame_index] if line.position == position)
        return np.interp(x, *line.ground.T)


@cache
def render_clip(frames=12, camera=CAMERA, mount=MOUNT, seed=3, fork=0.0, **options):
    """With `fork`, the right ego line leaves at that slope."""
    drive = Drive.create_random(seed, frames / FPS, **options)
    lines = tuple(replace(line, strength=1.0) for line in drive.scene.lines)
    if fork:
        drive, lines = (
            replace(drive, lane=0),
            (replace(lines[0], fork=(drive.compute_pose(0.5).s, fork)), *lines[1:]),
        )
    drive = replace(drive, scene=replace(drive.scene, traffic=0, lines=lines))
    renderer, poses = (
        Renderer(camera, mount),
        [drive.compute_pose(frame_index / FPS) for frame_index in range(frames)],
    )
    images = [renderer.draw(drive.scene, pose, frame_index) for frame_index, pose in enumerate(poses)]
    return Clip(drive, images, [renderer.compute_true_lines(drive.scene, pose) for pose in poses])


def encode_image(bgr, encoding, padding=0, big_endian=False):
    """Return the fields of a sensor_msgs/Image, written from the encodings' definitions."""
    height, width = bgr.shape[:2]
    planes = dict(zip("bgr", cv2.split(bgr), strict=True), a=np.full((height, width), 255, np.uint8))
    name = encoding.removesuffix("8").removesuffix("16")
    i420 = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    y, (u, v) = i420[:height], i420[height:].reshape(2, height // 2, width // 2)
    if name == "mono":
        pixels = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    elif name.startswith("bayer"):
        pixels = np.empty((height, width), np.uint8)
        for index, color in enumerate(name[-4:]):
            pixels[index // 2 :: 2, index % 2 :: 2] = planes[color][index // 2 :: 2, index % 2 :: 2]
    elif name in ("nv12", "nv21"):
        pixels = np.vstack([y, np.dstack([u, v] if name == "nv12" else [v, u]).reshape(-1, width)])
    elif name in ("uyvy", "yuv422", "yuyv", "yuv422_yuy2"):
        chroma = np.dstack([u, v]).reshape(-1, width).repeat(2, axis=0)
        pixels = np.dstack([chroma, y] if name in ("uyvy", "yuv422") else [y, chroma])
    else:
        pixels = np.dstack([planes[color] for color in name])
    if encoding.endswith("16"):
        pixels = (pixels.astype(np.uint16) * 256 + 3).astype(">u2" if big_endian else "<u2")
    rows = np.pad(
        np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding))
    )
    return SimpleNamespace(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=rows.shape[1],
        data=rows.ravel(),
    )


def compute_optical_pose(mount=MOUNT):
    """Return a mount as TF gives it: a translation, and the optical frame's quaternion x, y, z, w."""
    vector = cv2.Rodrigues(mount.vehicle_from_optical)[0].ravel()
    angle = np.linalg.norm(vector)
    return (mount.x, mount.y, mount.height), (
        *(vector / angle * np.sin(angle / 2)).tolist(),
        float(np.cos(angle / 2)),
    )
