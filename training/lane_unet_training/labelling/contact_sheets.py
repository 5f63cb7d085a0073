"""Contact sheets: labelled frames in a grid, for a quick check by eye."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from lane_unet_ros.datasets.labels import LabelledLane
from lane_unet_ros.overlay import LINE_COLORS
from lane_unet_ros.recordings.images import write_image
from lane_unet_training.labelling.temporal import CERTAIN_PROBABILITY

_TILE_SIZE = (320, 200)
_COLUMN_COUNT, _TILES_PER_SHEET = 6, 36
_EGO_COLOR, _OUTER_COLOR, _DOUBTFUL_COLOR, _NAME_COLOR = (
    (0, 0, 255),
    (255, 120, 0),
    (255, 0, 255),
    (0, 255, 0),
)


class ContactSheetWriter:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._tiles: list[np.ndarray] = []
        self._tile_count = 0

    def add_frame(self, image: np.ndarray, lanes: list[LabelledLane], name: str) -> None:
        tile = cv2.resize(image, _TILE_SIZE, interpolation=cv2.INTER_AREA)
        for lane in lanes:
            points = (lane.points * _TILE_SIZE / image.shape[1::-1]).astype(np.int32)
            color = _EGO_COLOR if lane.position in (1, -1) else _OUTER_COLOR
            is_certain = lane.probability >= CERTAIN_PROBABILITY
            cv2.polylines(tile, [points], False, color if is_certain else _DOUBTFUL_COLOR, 1, cv2.LINE_AA)
            middle = tuple(points[len(points) // 2].tolist())
            cv2.putText(tile, lane.marking[0].upper(), middle, 0, 0.5, LINE_COLORS[lane.color], 2)
        cv2.putText(tile, name, (4, 16), 0, 0.5, _NAME_COLOR, 2)
        self._tiles.append(tile)
        self._tile_count += 1
        if len(self._tiles) == _TILES_PER_SHEET:
            self.flush()

    def flush(self) -> None:
        if tiles := self._tiles:
            tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMN_COUNT)
            rows = [
                np.hstack(tiles[start : start + _COLUMN_COUNT])
                for start in range(0, len(tiles), _COLUMN_COUNT)
            ]
            write_image(self._directory / f"{self._tile_count:06d}.jpg", np.vstack(rows))
        self._tiles = []
