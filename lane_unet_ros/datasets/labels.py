"""Lane labels: TuSimple, CULane, LabelMe, comma10k, and the lines that `lane-unet detect --out` writes."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lane_unet_ros.datasets.class_maps import write_class_map
from lane_unet_ros.errors import LaneError
from lane_unet_ros.recordings.images import IMAGE_SUFFIXES, list_images, list_visible_files, write_image

MAX_RECORD_BYTES = 32 * 2**20  # one line of labels, or one LabelMe file with its image inside
_CLIP_DURATION_S = 10.0  # of a recording's exported frames, those this close stay in one split
_LINE_SHAPES = ("line", "linestrip")
_OTHER_SHAPES = ("polygon", "rectangle", "oriented_rectangle", "circle", "point", "points", "mask")
# Names are INDEX_DEVICE_DATE--TIME_SEGMENT_FRAME; the device and the start time identify a drive.
_COMMA10K_DRIVE_ID = re.compile(r"[0-9a-f]{16}_\d{4}-\d\d-\d\d--\d\d-\d\d-\d\d")
_CULANE_SUFFIX = ".lines.txt"
_FORMAT_PROBE_BYTES = 16384
_LABELME_POINT_STEP = 3  # fewer points are easier to correct


@dataclass(frozen=True)
class LabelledLane:
    points: np.ndarray  # (N, 2) source pixels, near to far
    position: int | None = None
    marking: str = "unknown"
    color: str = "unknown"
    id: int | None = None
    ground: np.ndarray | None = None  # (M, 2) x and y in the vehicle frame, x rising
    curvature: float | None = None
    probability: float = 1.0  # under 1 for a soft label


@dataclass(frozen=True)
class LabelledFrame:
    image: Path
    lanes: tuple[LabelledLane, ...]
    clip: str  # frames of one clip stay in one split
    conditions: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()  # where TuSimple's metric samples the lanes
    stamp: float | None = None
    classes: Path | None = None  # a class map of the image's field of view, at any size
    has_lane_labels: bool = True  # False: `lanes` is empty because the lanes are unknown


def has_labels(path: Path) -> bool:
    """Return whether `path` is a label file or a directory with one. Output of `detect` does not count."""
    if not path.is_dir():
        return path.name.lower().endswith((".json", ".jsonl", _CULANE_SUFFIX))
    return _is_comma10k(path) or any(_detect_format(file) for file in list_visible_files(path))


def _is_comma10k(directory: Path) -> bool:
    return (directory / "imgs").is_dir() and (directory / "masks").is_dir()


def _read_comma10k(directory: Path) -> Iterator[LabelledFrame]:
    masks = {path.stem: path for path in list_images(directory / "masks")}
    for image in list_images(directory / "imgs"):
        if image.stem not in masks:
            raise LaneError(f"{image} has no mask: {directory / 'masks' / image.stem}.png does not exist")
        drive_id = _COMMA10K_DRIVE_ID.search(image.stem)
        clip = directory / (drive_id[0] if drive_id else image.stem)
        yield LabelledFrame(image, (), str(clip), classes=masks[image.stem], has_lane_labels=False)


def _detect_format(file: Path) -> str:
    """Return "culane", "labelme" or "lines" (JSON Lines), or "" for a file that holds no labels."""
    name = file.name.lower()
    if name.endswith(_CULANE_SUFFIX):
        return "culane"
    if not name.endswith(".json"):
        return "lines" if name == "labels.jsonl" else ""
    with file.open("rb") as stream:  # directories hold other JSON files too
        start = stream.read(_FORMAT_PROBE_BYTES)
    if b'"h_samples"' in start or b'"raw_file"' in start:
        return "lines"
    return "labelme" if any(key in start for key in (b'"shapes"', b'"imagePath"', b'"imageData"')) else ""


def read_labels(path: Path) -> list[LabelledFrame]:
    """Return every labelled frame of one label file, or of the label files in and below a directory."""
    if not path.exists():
        raise LaneError(f"{path} does not exist")
    files = list_visible_files(path) if path.is_dir() else [path]
    images = _ImageIndex(files if path.is_dir() else path.parent.iterdir())
    frames = {frame.image: frame for frame in _read_comma10k(path)} if _is_comma10k(path) else {}
    for file in files:
        label_format = _detect_format(file)
        if label_format == "culane":
            file_frames = [_read_culane(file, images)]
        elif label_format == "labelme":
            file_frames = [_read_labelme(file, images)]
        elif label_format or (file == path and has_labels(file)):
            file_frames = list(_read_json_lines(file))
        else:
            continue
        for frame in file_frames:
            previous = frames.get(frame.image)
            # TuSimple's task files list the same frames again with no lanes.
            if previous is None or frame.lanes or not previous.has_lane_labels:
                frames[frame.image] = replace(frame, classes=frame.classes or (previous or frame).classes)
    if not frames:
        raise LaneError(f"{path} holds no TuSimple, CULane, LabelMe, comma10k or lane-unet labels")
    return list(frames.values())


class _ImageIndex:
    """The image files of a dataset, by path without suffix and by file name."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.by_stem: dict[Path, Path] = {}
        self.by_name: dict[str, list[Path]] = {}
        for file in files:
            if file.suffix.lower() in IMAGE_SUFFIXES:
                self.by_stem[file.with_suffix("")] = file
                self.by_name.setdefault(file.name, []).append(file)

    def find_labelme_image(self, file: Path, image_path: str) -> Path:
        """Return the image beside `file`, or else at its `imagePath`, or else the only one of that name."""
        if image := self.by_stem.get(file.with_suffix("")):
            return image
        stated = Path(os.path.normpath(file.parent / image_path.replace("\\", "/")))
        candidates = [stated] if stated.is_file() else self.by_name.get(stated.name, [])
        if len(candidates) != 1:
            raise ValueError(f"no image is beside it or at its imagePath {image_path!r}")
        return candidates[0]


@contextmanager
def _report_parse_errors(location: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise LaneError(f"{location}: the field {error} is missing") from None
    except RecursionError:
        raise LaneError(f"{location}: nested too deeply to be a label") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise LaneError(f"{location}: not a valid label: {error}") from None


def _parse_keyword(value: Any, keywords: tuple[str, ...]) -> str:
    if (keyword := str(value).strip().lower()) not in keywords:
        raise ValueError(f"{value!r} is not one of {', '.join(keywords)}")
    return keyword


def _parse_conditions(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in names)


def _parse_probability(value: Any) -> float:
    if not 0 <= (probability := float(value)) <= 1:
        raise ValueError(f"probability {value} is not between 0 and 1")
    return probability


def _parse_polyline(points: Any) -> np.ndarray:
    array = np.array(points, float).reshape(-1, 2)
    if not np.isfinite(array).all():
        raise ValueError("a point is not a finite number")
    return array[np.argsort(-array[:, 1], kind="stable")]


def _read_text(file: Path) -> str:
    if file.stat().st_size > MAX_RECORD_BYTES:
        raise ValueError(f"larger than {MAX_RECORD_BYTES >> 20} MiB")
    return file.read_text(encoding="utf-8-sig")


def _read_culane(file: Path, images: _ImageIndex) -> LabelledFrame:
    stem = file.with_name(file.name[: -len(_CULANE_SUFFIX)])
    with _report_parse_errors(str(file)):
        lines = [_parse_polyline(line.split()) for line in _read_text(file).splitlines()]
    lanes = tuple(LabelledLane(points) for points in lines if len(points) >= 2)
    return LabelledFrame(
        images.by_stem.get(stem, stem.with_name(stem.name + ".jpg")), lanes, str(file.parent)
    )


def _parse_labelme_shape(shape: dict[str, Any]) -> LabelledLane:
    label = str(shape["label"]).lower()
    position = re.search(r"position *= *([+-]?[1-9])", label)
    probability = re.search(r"probability *= *(\S+)", label)
    return LabelledLane(
        _parse_polyline(shape["points"]),
        int(position[1]) if position else None,
        next((marking for marking in ("solid", "dashed") if marking in label), "unknown"),
        next((color for color in ("white", "yellow") if color in label), "unknown"),
        probability=_parse_probability(probability[1]) if probability else 1.0,
    )


def _read_labelme(file: Path, images: _ImageIndex) -> LabelledFrame:
    with _report_parse_errors(str(file)):
        record = json.loads(_read_text(file))
        image = images.find_labelme_image(file, record.get("imagePath") or "")
        types = [
            _parse_keyword(shape["shape_type"], _LINE_SHAPES + _OTHER_SHAPES) for shape in record["shapes"]
        ]
        shapes = [shape for shape, name in zip(record["shapes"], types, strict=True) if name in _LINE_SHAPES]
        if not shapes and "polygon" in types:  # it would be read as a road with no lanes
            raise ValueError("it has polygons and no lines; draw each lane as a line strip")
        return LabelledFrame(
            image,
            tuple(map(_parse_labelme_shape, shapes)),
            str(image.parent / record.get("clip", image.name)),
            _parse_conditions(name for name, is_set in (record.get("flags") or {}).items() if is_set),
            classes=file.parent / record["classes"] if "classes" in record else None,
        )


def _read_json_lines(file: Path) -> Iterator[LabelledFrame]:
    with file.open("rb") as stream:
        for line_number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_BYTES + 1), b""), 1):
            if not line.strip():
                continue
            with _report_parse_errors(f"{file}, line {line_number}"):
                if len(line) > MAX_RECORD_BYTES:
                    raise ValueError(f"longer than {MAX_RECORD_BYTES >> 20} MiB")
                record = json.loads(line)
                parse = _parse_tusimple_record if "raw_file" in record else _parse_native_record
                yield parse(file.parent, record)


def _parse_tusimple_record(root: Path, record: dict[str, Any]) -> LabelledFrame:
    rows = tuple(int(row) for row in record["h_samples"])
    lines = [_parse_polyline(list(zip(columns, rows, strict=True))) for columns in record["lanes"]]
    lanes = tuple(LabelledLane(line[line[:, 0] >= 0]) for line in lines)
    image = root / record["raw_file"].replace("\\", "/")
    return LabelledFrame(image, lanes, str(image.parent), rows=rows)


def _parse_native_record(root: Path, record: dict[str, Any]) -> LabelledFrame:
    lanes = tuple(
        LabelledLane(
            _parse_polyline(lane["points"]),
            int(lane["position"]) if "position" in lane else None,
            _parse_keyword(lane.get("marking") or "unknown", ("solid", "dashed", "unknown")),
            _parse_keyword(lane.get("color") or "unknown", ("white", "yellow", "unknown")),
            None if lane.get("id") is None else int(lane["id"]),
            np.array(lane["ground"], float).reshape(-1, 2) if "ground" in lane else None,
            None if lane.get("curvature") is None else float(lane["curvature"]),
            _parse_probability(lane.get("probability", 1)),
        )
        for lane in record.get("lanes", ())
    )
    image = root / record["source"]
    stamp = None if record.get("stamp") is None else float(record["stamp"])
    # Frames with stamps are one drive; each still is its own clip.
    clip = root / record["clip"] if "clip" in record else image if stamp is None else root
    return LabelledFrame(
        image,
        lanes,
        str(clip),
        _parse_conditions(record.get("conditions", ())),
        stamp=stamp,
        classes=root / record["classes"] if "classes" in record else None,
        has_lane_labels="lanes" in record,
    )


def write_labelme(
    path: Path,
    image: np.ndarray,
    lanes: Iterable[LabelledLane],
    stamp: float | None,
    flags: Iterable[str],
    classes: np.ndarray | None = None,
    clip: str | None = None,
) -> None:
    """Write `image` to `path`, and beside it a LabelMe file of `lanes` and the class map `classes`."""
    write_image(path, image)
    shapes = [
        {
            "label": _format_labelme_label(lane),
            "points": lane.points[[*range(0, len(lane.points) - 1, _LABELME_POINT_STEP), -1]]
            .round(1)
            .tolist(),
            "group_id": None,
            "shape_type": "linestrip",
            "flags": {},
        }
        for lane in lanes
    ]
    record = {
        "version": "5.0.0",
        "flags": dict.fromkeys(flags, True),
        "shapes": shapes,
        "imagePath": path.name,
        "imageData": None,
        "imageHeight": image.shape[0],
        "imageWidth": image.shape[1],
        "clip": clip or (path.name if stamp is None else f"clip {stamp // _CLIP_DURATION_S:.0f}"),
    }
    if classes is not None:
        class_map_path = path.with_suffix(".classes")  # with an image's suffix, it would be listed as a frame
        write_class_map(class_map_path, classes)
        record["classes"] = class_map_path.name
    path.with_suffix(".json").write_text(json.dumps(record))


def _format_labelme_label(lane: LabelledLane) -> str:
    label = f"{lane.color} {lane.marking}"
    if lane.position is not None:
        label += f" position={lane.position}"
    return label + (f" probability={lane.probability:.3g}" if lane.probability < 1 else "")
