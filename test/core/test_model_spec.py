import json

import numpy as np
import pytest

from lane_unet_ros import LaneError
from lane_unet_ros.inference.model_file import SHIPPED_MODEL, read_model
from lane_unet_ros.model_spec import ModelSpec
from roads import create_detector, get_mount_settings, render_clip

FORMAT_1_METADATA = {
    "format": 1,
    "head": "rows",
    "architecture": "fast",
    "precision": "int8",
    "layout": {"width": 512, "height": 192, "crop_top": 0.2},
}


def test_a_model_of_format_1_gives_lanes_and_no_road_outputs(tmp_path):
    model = read_model(SHIPPED_MODEL)[0]
    del model.graph.output[2:]
    model.metadata_props[0].value = json.dumps(FORMAT_1_METADATA)
    (tmp_path / "old.onnx").write_bytes(model.SerializeToString())
    detector = create_detector(model=tmp_path / "old.onnx", **get_mount_settings())
    result = detector.detect(render_clip().images[0])
    assert detector.backend.spec.layout == read_model(SHIPPED_MODEL)[1].layout
    assert result.ego and result.lane(1).observed and result.mask().any()
    assert result.drivable_mask() is None and result.edges == ()


def test_the_shipped_model_finds_the_drivable_area():
    clip = render_clip()
    mask = create_detector(**get_mount_settings()).detect(clip.images[0]).drivable_mask()
    left, right = (next(line.points for line in clip.truths[0] if line.position == side) for side in (1, -1))
    rows = np.arange(200, 330, 10)
    centres = sum(np.interp(rows, line[::-1, 1], line[::-1, 0]) for line in (left, right)) / 2
    assert mask[rows, centres.astype(int)].all() and not mask[:130].any()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"format": 3}, "newer release"), ({"format": 2}, "damaged"), ({"layout": {}}, "damaged")],
)
def test_unusable_metadata_is_refused_with_its_cause(changes, cause):
    with pytest.raises(LaneError, match=cause):
        ModelSpec.from_json(json.dumps(FORMAT_1_METADATA | changes), SHIPPED_MODEL)
