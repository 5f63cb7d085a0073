"""The pixel encodings of sensor_msgs, and their conversion to BGR."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np


class Encoding(NamedTuple):
    channel_count: int
    bytes_per_channel: int
    conversion_code: int | None  # OpenCV's, to BGR


# Each pixel holds its whole colour, so a frame can be warped first and only the view converted.
INTERLEAVED_ENCODINGS = {
    f"{name}{8 * depth}": Encoding(channel_count, depth, code)
    for depth in (1, 2)
    for name, channel_count, code in (
        ("bgr", 3, None),
        ("rgb", 3, cv2.COLOR_RGB2BGR),
        ("bgra", 4, cv2.COLOR_BGRA2BGR),
        ("rgba", 4, cv2.COLOR_RGBA2BGR),
        ("mono", 1, cv2.COLOR_GRAY2BGR),
    )
}
# OpenCV names a Bayer pattern by its second row and column, ROS by its first.
BAYER_ENCODINGS = {
    f"bayer_{pattern}{8 * depth}": Encoding(1, depth, getattr(cv2, f"COLOR_Bayer{opencv_pattern}2BGR"))
    for depth in (1, 2)
    for pattern, opencv_pattern in (("rggb", "BG"), ("bggr", "RG"), ("gbrg", "GR"), ("grbg", "GB"))
}
SEMIPLANAR_ENCODINGS = {
    "nv12": Encoding(1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": Encoding(1, 1, cv2.COLOR_YUV2BGR_NV21),
}
ENCODINGS = {
    **INTERLEAVED_ENCODINGS,
    **BAYER_ENCODINGS,
    **SEMIPLANAR_ENCODINGS,
    "uyvy": Encoding(2, 1, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": Encoding(2, 1, cv2.COLOR_YUV2BGR_YUY2),
}
ALIASES = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv", "8uc3": "bgr8", "8uc4": "bgra8", "8uc1": "mono8"}


def convert_to_bgr(pixels: np.ndarray, encoding: str) -> np.ndarray:
    code, pixels = ENCODINGS[encoding].conversion_code, reduce_to_eight_bits(pixels)
    return pixels if code is None else cv2.cvtColor(pixels, code)


def reduce_to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Sensors put 10, 12, 14 or 16 bits in 16: scale by the smallest of these that holds `pixels`."""
    if pixels.dtype == np.uint8:
        return pixels
    bit_count = max((int(pixels.max()).bit_length() + 1) & ~1, 8)
    return (pixels >> (bit_count - 8)).astype(np.uint8)
