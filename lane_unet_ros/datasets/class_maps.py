"""Class maps: (H, W) uint8 images that give each pixel of a frame one of four classes."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from lane_unet_ros.errors import LaneError
from lane_unet_ros.recordings.images import read_image

ROADSIDE = 0  # static and not drivable: sky, verge, kerb, barrier, hedge
ROAD = 1  # pavement between the edges, cross streets, and symbols such as arrows and zebra crossings
PAINT = 2  # visible lane-line paint, however worn, and raised dots
OBSTACLE = 3  # traffic and the own vehicle
CLASS_COUNT = 4
# comma10k's masks, as 0xRRGGBB. Its two obstacle classes are other road users and the ego vehicle.
_COMMA10K_COLORS = {
    0x808060: ROADSIDE,
    0x402020: ROAD,
    0xFF0000: PAINT,
    0x00FF66: OBSTACLE,
    0xCC00FF: OBSTACLE,
}
_GRAY_COLORS = {0x010101 * value: value for value in range(CLASS_COUNT)}


def read_class_map(path: Path) -> np.ndarray:
    """Return the (H, W) uint8 classes of an image of gray values 0 to 3, or of comma10k's colours."""
    image = read_image(path)
    colors = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).view("<u4")[..., 0] & 0xFFFFFF
    classes = np.full(colors.shape, CLASS_COUNT, np.uint8)
    for color, value in (_GRAY_COLORS if colors[0, 0] in _GRAY_COLORS else _COMMA10K_COLORS).items():
        classes[colors == color] = value
    if classes.max() == CLASS_COUNT:
        row, column = np.argwhere(classes == CLASS_COUNT)[0]
        raise LaneError(
            f"{path} is not a class map: pixel ({column}, {row}) is #{colors[row, column]:06x}; "
            f"expected only gray values 0 to {CLASS_COUNT - 1}, or only comma10k's colours"
        )
    return classes


def write_class_map(path: Path, classes: np.ndarray) -> None:
    """Write (H, W) `classes` as a gray PNG, whatever the suffix of `path`."""
    path.write_bytes(cv2.imencode(".png", classes.astype(np.uint8))[1].tobytes())
