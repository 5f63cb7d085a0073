"""TensorRT 10's calibration cache: a header, then `tensor: HEX` lines of big-endian float32 scales."""

from __future__ import annotations

import math
import re
import struct
from pathlib import Path

from lane_unet_ros.errors import LaneError
from lane_unet_ros.inference.model_file import read_bytes


def format_cache(scales: dict[str, float], version: str = "10.3.0") -> bytes:
    """TensorRT ignores a cache whose header names another version, so it is written for the one at hand."""
    major, minor, patch = map(int, version.split(".")[:3])
    lines = [f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items()]
    return "\n".join([f"TRT-{major}{minor:02d}{patch:02d}-EntropyCalibration2", *lines, ""]).encode()


def read_cache(path: Path) -> dict[str, float]:
    header, *lines = read_bytes(path).decode("utf-8-sig", "replace").strip().splitlines() or [""]
    entries = [re.fullmatch(r"(.+): ([0-9a-fA-F]{1,8})", line.strip()) for line in lines if line.strip()]
    scales = {
        entry[1]: struct.unpack(">f", bytes.fromhex(entry[2].zfill(8)))[0] for entry in entries if entry
    }
    if not (
        re.fullmatch(r"TRT-\d+-\w+", header.strip())
        and scales
        and all(entries)
        and all(map(math.isfinite, scales.values()))
    ):
        raise LaneError(f"{path} is not a TensorRT calibration cache")
    return scales
