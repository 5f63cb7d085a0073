"""Image files and directories of them."""

from __future__ import annotations

import re
from pathlib import Path

import cv2
import numpy as np

from lane_unet_ros.errors import LaneError
from lane_unet_ros.preprocessing.encodings import reduce_to_eight_bits
from lane_unet_ros.preprocessing.frame import check_encoded_size

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})


def get_natural_sort_key(path: Path) -> list[list[tuple[int, str]]]:
    """Return a key that orders 2.jpg before 10.jpg."""
    return [
        [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.lower())]
        for name in path.parts
    ]


def list_visible_files(directory: Path) -> list[Path]:
    """Return the files below `directory` in natural order, except hidden ones such as macOS's `._` files."""
    files = (
        path
        for path in directory.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(directory).parts) and path.is_file()
    )
    return sorted(files, key=get_natural_sort_key)


def list_images(directory: Path) -> list[Path]:
    images = [path for path in list_visible_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise LaneError(f"{directory} holds no image")
    return images


def read_image(path: Path) -> np.ndarray:
    """Return 8-bit BGR, rotated by the EXIF orientation."""
    data = np.fromfile(path, np.uint8)
    try:
        check_encoded_size(data)
    except LaneError as error:
        raise LaneError(f"{path}: {error}") from None
    image = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise LaneError(f"{path} is damaged: it cannot be decoded")
    if image.dtype not in (np.uint8, np.uint16):
        raise LaneError(f"{path} has {image.dtype} pixels; expected 8 to 16 bits, unsigned")
    return reduce_to_eight_bits(image)


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
