import json

import cv2
import numpy as np
import pytest

from lane_unet_ros import LaneError
from lane_unet_ros.datasets.class_maps import OBSTACLE, PAINT, ROAD, ROADSIDE, read_class_map
from lane_unet_ros.datasets.labels import has_labels, read_labels
from lane_unet_ros.recordings.images import write_image

STRIPES = np.tile(np.arange(5).repeat(8), (40, 1))
CLASSES = np.array([ROADSIDE, ROAD, PAINT, OBSTACLE, OBSTACLE], np.uint8)[STRIPES]
COMMA10K_BGR = np.array([(96, 128, 128), (32, 32, 64), (0, 0, 255), (102, 255, 0), (255, 0, 204)], np.uint8)


def test_comma10k_is_read_with_one_clip_for_each_drive(tmp_path):
    for index, (day, segment) in enumerate([(26, 3), (26, 9), (27, 3)]):
        name = f"{index:04}_0123456789abcdef_2018-06-{day}--16-49-30_{segment}_10"
        write_image(tmp_path / "imgs" / f"{name}.webp", COMMA10K_BGR[STRIPES])
        write_image(tmp_path / "masks" / f"{name}.png", COMMA10K_BGR[STRIPES])
    assert has_labels(tmp_path)
    frames = read_labels(tmp_path)
    assert frames[0].clip == frames[1].clip != frames[2].clip
    assert not any(frame.has_lane_labels for frame in frames)
    assert np.array_equal(read_class_map(frames[2].classes), CLASSES)
    frames[1].classes.unlink()
    with pytest.raises(LaneError, match="has no mask"):
        read_labels(tmp_path)


def test_a_record_may_have_a_class_map_or_lanes_or_both(tmp_path):
    (tmp_path / "a.classes").write_bytes(cv2.imencode(".png", CLASSES)[1].tobytes())
    records = [{"source": "a.jpg", "classes": "a.classes"}, {"source": "b.jpg", "lanes": []}]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, records)))
    first, second = read_labels(tmp_path)
    assert not first.has_lane_labels and np.array_equal(read_class_map(first.classes), CLASSES)
    assert second.has_lane_labels and second.classes is None


def test_an_unknown_class_is_refused(tmp_path):
    write_image(tmp_path / "a.png", STRIPES.astype(np.uint8))
    with pytest.raises(LaneError, match=r"pixel \(32, 0\) is #040404"):
        read_class_map(tmp_path / "a.png")
