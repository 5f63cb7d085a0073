import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lane_unet_ros import LaneError
from lane_unet_ros.datasets.class_maps import read_class_map
from lane_unet_ros.datasets.labels import LabelledLane, read_labels, write_labelme
from lane_unet_ros.recordings.images import list_images, write_image

IMAGE = np.zeros((360, 640, 3), np.uint8)
POINTS = np.array([[100.0, 300], [150, 250]])


def test_three_label_formats_give_the_same_lanes(tmp_path):
    write_labelme(tmp_path / "a" / "x.1.JPG", IMAGE, [LabelledLane(POINTS, -1, "dashed", "white")], None, [])
    (tmp_path / "a" / "settings.json").write_text("[1, 2]")
    write_image(tmp_path / "b" / "0.jpg", IMAGE)
    (tmp_path / "b" / "0.lines.txt").write_text("\ufeff150 250 100 300 \r\n\r\n")
    record = {"lanes": [[-2, 150, 100]], "h_samples": [200, 250, 300], "raw_file": "b\\0.jpg"}
    (tmp_path / "c.json").write_text(json.dumps(record) + "\r\n\r\n", encoding="utf-8-sig")
    frames = [read_labels(tmp_path / name)[0] for name in ("a", "b", "c.json")]
    assert all(frame.image.is_file() and (frame.lanes[0].points == POINTS).all() for frame in frames)
    assert (frames[0].lanes[0].position, frames[0].lanes[0].marking) == (-1, "dashed")


def test_labelme_keeps_soft_labels_class_maps_and_clips(tmp_path):
    classes = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64) % 4
    lanes = [LabelledLane(POINTS, probability=0.55), LabelledLane(POINTS + 9, 2)]
    write_labelme(tmp_path / "a.jpg", IMAGE, lanes, 3.0, [], classes, "drive 7")
    (frame,) = read_labels(tmp_path)
    assert [(lane.position, lane.probability) for lane in frame.lanes] == [(None, 0.55), (2, 1)]
    assert np.array_equal(read_class_map(frame.classes), classes) and frame.clip.endswith("drive 7")
    assert list_images(tmp_path) == [frame.image]


@pytest.mark.parametrize(
    ("image_path", "argument"),
    [
        ("../image/a.jpg", "."),
        ("../image/a.jpg", "label"),
        ("..\\image\\a.jpg", "label/a.json"),
        ("a.jpg", "."),
        ("C:\\Users\\me\\a.jpg", "."),
    ],
)
def test_labelme_images_may_be_in_another_directory(tmp_path, image_path, argument):
    write_image(image := tmp_path / "image" / "a.jpg", IMAGE)
    (tmp_path / "label").mkdir()
    shape = {"label": "lane", "shape_type": "linestrip", "points": POINTS.tolist()}
    record = {"shapes": [shape], "imagePath": image_path}
    (tmp_path / "label" / "a.json").write_text(json.dumps(record, indent=2))
    assert read_labels(tmp_path / argument)[0].image == image
    image.unlink()
    with pytest.raises(LaneError, match="no image is beside it or at its imagePath"):
        read_labels(tmp_path / argument)


values = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=6)


@given(st.fixed_dictionaries({"lanes": values, "h_samples": values, "raw_file": values}))
def test_any_label_record_is_read_or_refused_by_line(tmp_path_factory, record):
    (file := tmp_path_factory.getbasetemp() / "label.json").write_text(json.dumps(record))
    try:
        assert all(np.isfinite(lane.points).all() for lane in read_labels(file)[0].lanes)
    except LaneError as error:
        assert "line 1" in str(error)


def test_deep_nesting_is_refused(tmp_path):
    (tmp_path / "label.json").write_text("[" * 1_000_000)
    with pytest.raises(LaneError, match="line 1"):
        read_labels(tmp_path / "label.json")


@pytest.mark.parametrize(
    ("shape_type", "cause"), [("LineStrip ", None), ("polygon", "line strip"), ("x", "'x'")]
)
def test_a_labelme_lane_is_never_silently_dropped(tmp_path, shape_type, cause):
    (tmp_path / "a.jpg").touch()
    shape = {"label": "lane", "shape_type": shape_type, "points": [[1, 9], [2, 5], [3, 1]]}
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [shape]}))
    if cause:
        with pytest.raises(LaneError, match=cause):
            read_labels(tmp_path)
    else:
        assert read_labels(tmp_path)[0].lanes[0].points.tolist() == shape["points"]


def test_typed_values_are_normalized(tmp_path):
    lane = {"points": POINTS.tolist(), "id": "4", "curvature": "0.01"}
    (tmp_path / "labels.jsonl").write_text(
        json.dumps({"source": "a.jpg", "conditions": [" Night"], "lanes": [lane]})
    )
    (frame,) = read_labels(tmp_path)
    assert (frame.conditions, frame.lanes[0].id, frame.lanes[0].curvature) == (("night",), 4, 0.01)
