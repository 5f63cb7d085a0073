"""Floors on real frames that no model has trained on."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from lane_unet_ros.datasets.labels import read_labels
from lane_unet_ros.evaluation.metrics import compute_tusimple_score

DATA = Path(os.environ.get("LANE_UNET_DATA", ""))
pytestmark = pytest.mark.skipif(not DATA.name, reason="LANE_UNET_DATA names no directory of real frames")


def test_tusimple_accuracy_through_detect_is_what_evaluate_reports(cli, detect, tmp_path):
    directory = DATA / "tusimple" / "test"
    predicted = {
        directory / record["source"]: [np.array(lane["points"]) for lane in record["lanes"]]
        for record in detect(directory)
    }
    scores = [
        compute_tusimple_score(predicted[f.image], [lane.points for lane in f.lanes], np.array(f.rows))
        for f in read_labels(directory)
    ]
    cli("evaluate", directory, "--out", tmp_path / "figures.json")
    accuracy = json.loads((tmp_path / "figures.json").read_text())["tusimple_accuracy"]
    assert accuracy == pytest.approx(np.mean(scores, axis=0)[0], abs=1e-3) and accuracy >= 0.92


@pytest.mark.parametrize("name", ["project_video_short", "project_video_shadow", "test_video"])
def test_the_ego_lane_holds_on_highway_video(detect, name):
    directory = DATA / "udacity" / "highway-720p"
    mount = ["--set=mount.height=1.22", "--set=mount.pitch_deg=-1.6", "--set=mount.yaw_deg=-1.5"]
    records = detect(directory / f"{name}.mp4", "--camera", directory / "camera.yaml", *mount)
    assert all(record["ego"] and 3.3 < record["ego"]["width"] < 4.2 for record in records)
    left = [lane for record in records for lane in record["lanes"] if lane["position"] == 1]
    assert len({lane["id"] for lane in left}) == 1
    assert np.mean([(lane["marking"], lane["color"]) == ("solid", "yellow") for lane in left]) > 0.95
