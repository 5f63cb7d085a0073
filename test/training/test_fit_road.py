import re
from pathlib import Path

import pytest
import torch
from commands import run_train

from lane_unet_training import fit_road
from lane_unet_training.checkpoint import load_checkpoint, save_checkpoint
from lane_unet_training.networks.fast import FastUNet

_OPTIONS = "--batch 4 --workers 0"


def get_lane_weights(checkpoint):
    weights = load_checkpoint(checkpoint)[1]["weights"]
    return {name: each for name, each in weights.items() if not name.startswith("road_head")}


def test_a_new_road_head_learns_the_road_and_the_lines_stay_as_they_were(stills, tmp_path, capsys):
    weights = load_checkpoint(Path("robot"))[0].state_dict()
    torch.save({"format": 3, "architecture": "fast", "options": {}, "weights": weights}, tmp_path / "old.pt")
    command = f"fit-road --data {stills} --weights {tmp_path}/old.pt --out {tmp_path}/new.pt {_OPTIONS}"
    assert run_train(f"{command} --steps 90 --validate-every 45") == 0
    ious = re.findall(r"drivable IoU ([\d.]+)", capsys.readouterr().out)
    assert len(ious) == 2 and float(ious[-1]) > 0.7
    before, after = get_lane_weights(tmp_path / "old.pt"), get_lane_weights(tmp_path / "new.pt")
    assert before.keys() == after.keys() and all(torch.equal(before[name], after[name]) for name in before)
    assert run_train(f"export {tmp_path}/new.pt --out {tmp_path}/new.onnx") == 0


def test_a_road_teacher_labels_class_maps_and_is_neither_exported_nor_stored_with_its_backbone(
    stills, tmp_path, capsys
):
    teacher = tmp_path / "teacher.pt"
    assert run_train(f"fit-road --teacher --data {stills} --out {teacher} --steps 2 {_OPTIONS}") == 0
    assert teacher.stat().st_size < 10e6
    image = next(stills.rglob("*.jpg"))
    assert run_train(f"label {image} --model {teacher} --keep-doubtful --out {tmp_path}/labelled") == 0
    assert len(list((tmp_path / "labelled").glob("*.classes"))) == 1
    assert run_train(f"export {teacher} --out {tmp_path}/teacher.onnx") == 2
    assert "only labels" in capsys.readouterr().err


def test_a_checkpoint_with_no_road_head_is_refused(stills, tmp_path, capsys):
    options = {"surface": False}
    content = {"architecture": "fast", "options": options, "weights": FastUNet(**options).state_dict()}
    save_checkpoint(tmp_path / "old.pt", content)
    assert run_train(f"fit-road --data {stills} --weights {tmp_path}/old.pt --out {tmp_path}/new.pt") == 2
    assert "no road head" in capsys.readouterr().err


@pytest.mark.parametrize("slot_count", [1, 3])
def test_replayed_samples_keep_their_labels_and_are_among_the_latest(monkeypatch, slot_count):
    batches = [[torch.tensor([index, index]), torch.tensor([-index, -index])] for index in range(1, 9)]
    monkeypatch.setattr(fit_road, "_REPLAY_BYTES", slot_count * sum(each.nbytes for each in batches[0]))
    torch.manual_seed(0)
    replayed = list(fit_road.replay_samples(iter(batches), reuse_count=5))
    assert len(replayed) == 40
    ages = set()
    for step, (labels, features) in enumerate(replayed):
        assert torch.equal(labels, -features)
        ages.update((step // 5 + 1 - labels).tolist())
    assert ages == set(range(slot_count))
