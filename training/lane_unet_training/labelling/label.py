"""`lane-unet-train label`: from a recording to LabelMe files."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
from tqdm import tqdm

from lane_unet_ros.cli.shell import create_output_directory
from lane_unet_ros.datasets.class_maps import ROADSIDE, read_class_map
from lane_unet_ros.datasets.labels import LabelledLane, has_labels, read_labels, write_labelme
from lane_unet_ros.datasets.lines import compute_positions
from lane_unet_ros.errors import LaneError
from lane_unet_ros.model_spec import PROBABILITY, YELLOW
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.recordings.images import read_image
from lane_unet_ros.recordings.reader import open_recording
from lane_unet_training.data.canvas import (
    UNKNOWN_CLASS,
    Canvas,
    compute_canvas_rows,
    create_canvas,
    extend_lanes,
    move_canvases,
    stack_canvases,
)
from lane_unet_training.data.sources import DOUBTFUL_FLAG
from lane_unet_training.labelling.consensus import Consensus, compute_consensus
from lane_unet_training.labelling.contact_sheets import ContactSheetWriter
from lane_unet_training.labelling.evidence import extract_lanes, has_stray_paint
from lane_unet_training.labelling.highlight import highlight_paint
from lane_unet_training.labelling.teacher import Teacher, load_teacher
from lane_unet_training.labelling.temporal import CERTAIN_PROBABILITY, FrameLabels, propagate_labels

_BATCH_SIZES = {"cpu": 2, "cuda": 32}


def label_input(
    path: Path,
    output_directory: Path,
    model: Path,
    frame_step: int,
    fps: float | None,
    topic: str | None,
    keep_doubtful: bool,
) -> str:
    """Write every `frame_step`th frame with its labels, and contact sheets of them. Return a summary."""
    frames = (
        _read_labelled_set(path, frame_step)
        if has_labels(path)
        else _read_recording(path, frame_step, fps, topic)
    )
    if (first := next(frames, None)) is None:
        raise LaneError(f"no frame of {path} can be read")
    teacher = load_teacher(model)
    create_output_directory(output_directory)
    directories = {False: output_directory, True: output_directory / DOUBTFUL_FLAG}
    sheets = {is_doubtful: ContactSheetWriter(each / "sheets") for is_doubtful, each in directories.items()}
    counts: Counter[bool] = Counter()
    labelled = propagate_labels(_label_frames(teacher, itertools.chain([first], frames)))
    for frame in tqdm(labelled, unit="frame", disable=None):
        lanes, name = frame.lanes or [], f"{frame.index:06d}.jpg"
        is_certain = (
            lanes
            and not frame.is_incomplete
            and min(lane.probability for lane in lanes) >= CERTAIN_PROBABILITY
        )
        is_doubtful = not (is_certain or keep_doubtful)
        sheets[is_doubtful].add_frame(frame.image, lanes, name)
        if not keep_doubtful:  # every line that stays, after correction too, is certain
            lanes = [replace(lane, probability=1.0) for lane in lanes]
        flags = ["model-labelled", *[DOUBTFUL_FLAG] * is_doubtful]
        write_labelme(
            directories[is_doubtful] / name, frame.image, lanes, frame.stamp, flags, frame.classes, frame.clip
        )
        counts[is_doubtful] += 1
    for writer in sheets.values():
        writer.flush()

    summary = f"{counts[False]} frames kept" + f"; look at {directories[False] / 'sheets'}" * bool(
        counts[False]
    )
    if counts[True]:
        summary += (
            f"\n{counts[True]} frames in doubt. To train on one, open {directories[True]} in LabelMe, "
            f"correct its lines and clear its flag {DOUBTFUL_FLAG!r}"
        )
    return summary


def _read_recording(
    path: Path, frame_step: int, fps: float | None, topic: str | None
) -> Iterator[FrameLabels]:
    readable = (
        each for each in open_recording(path, fps, topic).read_frames() if isinstance(each.frame, Frame)
    )
    for index, recorded in itertools.islice(enumerate(readable), 0, None, frame_step):
        yield FrameLabels(index, recorded.pixels.to_bgr(), recorded.stamp)


def _read_labelled_set(path: Path, frame_step: int) -> Iterator[FrameLabels]:
    """Yield frames whose given labels stay; the teacher adds the kinds that they lack."""
    clip_indices: dict[str, int] = {}
    for index, frame in itertools.islice(enumerate(read_labels(path)), 0, None, frame_step):
        image = read_image(frame.image)
        classes = read_class_map(frame.classes) if frame.classes else None
        clip = f"clip {clip_indices.setdefault(frame.clip, len(clip_indices))}"
        yield FrameLabels(index, image, None, extend_lanes(frame, image.shape), classes, clip)


def _label_frames(teacher: Teacher, frames: Iterator[FrameLabels]) -> Iterator[FrameLabels]:
    while batch := list(itertools.islice(frames, _BATCH_SIZES[teacher.device.type])):
        canvases = [create_canvas(frame.image, teacher.layout, None, frame.classes) for frame in batch]
        consensus = _predict_canvases(teacher, canvases)
        if indices := [index for index, frame in enumerate(batch) if frame.classes is not None]:
            highlighted = _predict_canvases(teacher, [highlight_paint(canvases[index]) for index in indices])
            for index, each in zip(indices, highlighted, strict=True):
                plain_rows = consensus[index].rows  # only the frame itself shows the colour
                each.rows[..., YELLOW] = plain_rows[..., YELLOW] * plain_rows[..., PROBABILITY]
                consensus[index] = each
        yield from map(_complete_labels, batch, canvases, consensus)


def _predict_canvases(teacher: Teacher, canvases: list[Canvas]) -> list[Consensus]:
    batch = stack_canvases(canvases)
    needs_surface = bool((batch.classes == UNKNOWN_CLASS).any())
    return compute_consensus(teacher, move_canvases(batch, teacher.device), needs_surface)


def _complete_labels(frame: FrameLabels, canvas: Canvas, consensus: Consensus) -> FrameLabels:
    size, (height, width) = (canvas.image.shape[1], canvas.image.shape[0]), frame.image.shape[:2]
    top, end = compute_canvas_rows(width, height)
    canvas_classes = consensus.classes if frame.classes is None else canvas.classes.numpy()
    lanes = extract_lanes(consensus.rows, size, canvas_classes)
    is_incomplete = canvas_classes is not None and has_stray_paint(lanes, size, canvas_classes)
    scale = (width / size[0], (end - top) / size[1])
    lanes = [replace(lane, points=(lane.points + 0.5) * scale - 0.5 + (0, top)) for lane in lanes]

    classes = frame.classes
    if classes is None and consensus.classes is not None:
        cells_per_row = len(consensus.classes) / (end - top)
        margins = round(top * cells_per_row), round((height - end) * cells_per_row)
        classes = cv2.copyMakeBorder(
            consensus.classes, *margins, 0, 0, cv2.BORDER_CONSTANT, value=(ROADSIDE,)
        )
    if frame.lanes is not None:
        return replace(frame, lanes=_copy_attributes(frame.lanes, lanes), classes=classes)
    return replace(frame, lanes=lanes, classes=classes, is_incomplete=is_incomplete)


def _copy_attributes(given: list[LabelledLane], predicted: list[LabelledLane]) -> list[LabelledLane]:
    """Return the given lanes, with the teacher's marking and colour where they have neither."""
    by_position, lanes = {lane.position: lane for lane in predicted}, []
    for lane, position in zip(given, compute_positions(given), strict=True):
        source = by_position.get(position, lane) if lane.marking == lane.color == "unknown" else lane
        lanes.append(replace(lane, position=position, marking=source.marking, color=source.color))
    return lanes
