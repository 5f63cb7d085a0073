"""Labelled data sets, and their split into training, validation and test frames."""

from __future__ import annotations

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lane_unet_ros.datasets.labels import LabelledFrame, read_labels
from lane_unet_ros.errors import LaneError

_MAX_DUPLICATE_DISTANCE_BITS = 24  # of a 256-bit hash; unrelated road scenes differ by 80 or more
_HASH_BITS = 256
DOUBTFUL_FLAG = "doubtful"  # a frame with this LabelMe flag awaits correction, and is left out


@dataclass(frozen=True)
class Source:
    name: str
    weight: float  # its fraction of the training samples
    train: list[LabelledFrame]
    validation: list[LabelledFrame]
    test: list[LabelledFrame]


def load_sources(specs: list[str], split: tuple[float, ...]) -> list[Source]:
    """Read each `PATH` or `PATH@WEIGHT`. Without weights, every frame is as likely as any other."""
    loaded = []
    for spec in specs:
        name, _, weight = spec.rpartition("@")
        if Path(spec).exists() or not weight.replace(".", "", 1).isdecimal():
            name, weight = spec, ""
        frames = [frame for frame in read_labels(Path(name)) if DOUBTFUL_FLAG not in frame.conditions]
        if not frames:
            raise LaneError(
                f"every frame of {name} has the flag {DOUBTFUL_FLAG!r}; correct them and clear it"
            )
        for frame in frames:
            if not frame.image.is_file():
                raise LaneError(f"{name} labels {frame.image}, which does not exist")
        loaded.append((name, weight, _split_by_clip(frames, Path(name), split)))
    if len({bool(weight) for _, weight, _ in loaded}) > 1:
        raise LaneError("give every --data a weight (PATH@WEIGHT), or none")
    held_out = _remove_near_duplicates([parts for _, _, parts in loaded])
    return [
        Source(name, float(weight or len(parts[0])), parts[0], *held)
        for (name, weight, parts), held in zip(loaded, held_out, strict=True)
    ]


def _split_by_clip(
    frames: list[LabelledFrame], root: Path, split: tuple[float, ...]
) -> list[list[LabelledFrame]]:
    def hash_clip(clip: str) -> bytes:  # the same order wherever the data set lies
        return hashlib.sha256(os.fsencode(os.path.relpath(clip, root))).digest()

    clips = sorted({frame.clip for frame in frames}, key=hash_clip)
    ends = np.maximum(np.round(np.cumsum(split) / sum(split) * len(clips)), 1)
    part = {clip: int(np.searchsorted(ends, rank, "right")) for rank, clip in enumerate(clips)}
    return [[frame for frame in frames if part[frame.clip] == index] for index in range(3)]


def _remove_near_duplicates(sources: list[list[list[LabelledFrame]]]) -> list[list[list[LabelledFrame]]]:
    """Each source's validation and test frames, less those that look like a frame of an earlier split."""

    def hash_frames(frames: list[LabelledFrame]) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            hashes = list(pool.map(compute_perceptual_hash, (frame.image for frame in frames)))
        return np.array(hashes, np.float32).reshape(-1, _HASH_BITS)

    earlier = [hash_frames(parts[0]) for parts in sources]
    kept: list[list[list[LabelledFrame]]] = [[] for _ in sources]
    for index in (1, 2):
        known = np.concatenate(earlier)
        for parts, result in zip(sources, kept, strict=True):
            earlier.append(hashes := hash_frames(parts[index]))
            distances = ((_HASH_BITS - known.dot(each).max()) / 2 for each in hashes)
            pairs = zip(parts[index], distances, strict=True)
            result.append([frame for frame, distance in pairs if distance > _MAX_DUPLICATE_DISTANCE_BITS])
    return kept


def compute_perceptual_hash(path: Path) -> np.ndarray:
    """Return 1 or -1 for each of the image's lowest 16x16 frequencies: whether it is above their median."""
    gray = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_8)
    if gray is None:
        raise LaneError(f"{path} is damaged: it cannot be decoded")
    low = cv2.dct(cv2.resize(gray, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32))[:16, :16]
    return np.where(low > np.median(low), 1, -1).ravel()
