import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import run_train

from lane_unet_ros import LaneError
from lane_unet_ros.inference.model_file import read_model
from lane_unet_training.checkpoint import get_trained_weights, load_checkpoint, save_checkpoint
from lane_unet_training.data.loader import CanvasDataset, iterate_batches
from lane_unet_training.data.sources import load_sources
from lane_unet_training.networks import ARCHITECTURES, FastUNet
from lane_unet_training.networks.losses import compute_losses
from lane_unet_training.optimizers import compute_learning_rate
from roads import create_detector, render_clip


def test_a_run_learns_logs_and_is_not_overwritten(trained_run, stills, capsys):
    dataset = CanvasDataset(load_sources([str(stills)], (1, 0, 0)), FastUNet.layout)
    batch = next(iterate_batches(dataset, torch.device("cpu"), 8, [5]))((512, 192), 48)
    networks = FastUNet(), load_checkpoint(trained_run / "best.pt")[0].train()
    before, after = (compute_losses(network, network(batch.images), batch).mean() for network in networks)
    assert after < 0.9 * before and list(trained_run.glob("events.out.tfevents*"))
    assert (
        run_train(f"fit --data {stills} --out {trained_run}") == 2 and "--resume" in capsys.readouterr().err
    )


def test_a_time_limit_ends_the_run_and_figures_are_printed_before_and_after(stills, tmp_path, capsys):
    assert (
        run_train(f"fit --data {stills} --weights fast --minutes 1e-6 --batch 2 --workers 0 --out {tmp_path}")
        == 0
    )
    assert load_checkpoint(tmp_path / "best.pt")[1]["step"] == 1
    assert "% before, " in capsys.readouterr().out


def test_a_resumed_run_ends_where_an_uninterrupted_one_does(stills, tmp_path, monkeypatch):
    common = f"fit --data {stills} --steps 4 --batch 2 --workers 0 --validate-every 2 --optimizer muon"
    run_train(f"{common} --out {tmp_path}/whole")
    with monkeypatch.context() as patch:

        def interrupt(peak, step, progress):
            if step == 3:
                raise KeyboardInterrupt
            return compute_learning_rate(peak, step, progress)

        patch.setattr("lane_unet_training.fit.compute_learning_rate", interrupt)
        assert run_train(f"{common} --out {tmp_path}/interrupted") == 130
    run_train(f"{common} --out {tmp_path}/interrupted --resume")
    whole, resumed = (
        load_checkpoint(tmp_path / name / "last.pt")[1]["weights"] for name in ("whole", "interrupted")
    )
    assert all(torch.allclose(whole[name], resumed[name], atol=1e-6) for name in whole)


def test_the_frozen_stage_leaves_the_encoder_alone(trained_run, stills, tmp_path):
    options = "--steps 2 --batch 2 --frozen 1 --workers 1"
    run_train(f"fit --data {stills} --weights {trained_run}/last.pt --out {tmp_path} {options}")
    before, after = (
        load_checkpoint(directory / "last.pt")[1]["weights"] for directory in (trained_run, tmp_path)
    )
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"narrow", "refine", "head", "road_head"}


def test_two_processes_average_the_gradients_of_different_batches(stills, tmp_path):
    """AdamW's first moment after one step is a tenth of the gradient, which clipping only scales."""
    launcher = "-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port=29617"
    options = "--weights fast --steps=1 --batch=2 --workers=0 --low-resolution=0 --split=1:0:0"
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run(
        [
            sys.executable,
            *f"{launcher} -m lane_unet_training fit --data {stills} --out {tmp_path} {options}".split(),
        ],
        check=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""},
    )
    moment = load_checkpoint(tmp_path / "last.pt")[1]["optimizers"][0]["state"][0]["exp_avg"].flatten()
    network = load_checkpoint(Path("fast"))[0].train()
    dataset, gradients = CanvasDataset(load_sources([str(stills)], (1, 0, 0)), network.layout), []
    for rank in range(2):
        batch = next(iterate_batches(dataset, torch.device("cpu"), 2, [0, rank]))((512, 192), 48)
        loss = compute_losses(network, network(batch.images), batch).mean()
        gradients.append(torch.autograd.grad(loss, next(network.parameters()))[0].flatten())
    basis = torch.stack(gradients, 1).double()
    contributions = torch.linalg.lstsq(basis, moment.double()[:, None]).solution.flatten()
    assert contributions.min() > 0 and contributions[0] / contributions[1] == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("options", ["rowwise --bfloat16", "classic --transposed --excite"])
def test_the_other_architectures_train_export_and_load(stills, tmp_path, options):
    arguments = "--steps 1 --batch 2 --low-resolution 1 --workers 0 --split 1:0:0"
    assert run_train(f"fit --data {stills} --out {tmp_path} {arguments} --architecture {options}") == 0
    assert run_train(f"export {tmp_path}/best.pt --out {tmp_path}/model.onnx") == 0
    loaded = create_detector(None, model=tmp_path / "model.onnx")
    assert loaded.backend.spec.architecture == options.split()[0]
    assert loaded.detect(render_clip().images[0], 0).mask().shape == (360, 640)


@pytest.mark.parametrize(("version", "options"), [(1, {}), (2, {}), (2, {"reach": False})])
def test_a_checkpoint_of_an_earlier_format_opens_whole_trains_on_and_exports(
    stills, tmp_path, version, options
):
    weights = FastUNet(reach=version == 2 and not options, surface=False).state_dict()
    content = {"format": version, "architecture": "fast", "options": options, "weights": weights}
    torch.save(content, tmp_path / "old.pt")
    opened = load_checkpoint(tmp_path / "old.pt")[0].state_dict()
    assert opened.keys() == weights.keys() and weights["head.bias"].shape == (7,)
    assert all(torch.equal(opened[name], weights[name]) for name in weights)
    arguments = "--steps 1 --batch 2 --workers 0"
    assert run_train(f"fit --data {stills} --weights {tmp_path}/old.pt --out {tmp_path} {arguments}") == 0
    assert run_train(f"export {tmp_path}/last.pt --out {tmp_path}/old.onnx") == 0
    assert read_model(tmp_path / "old.onnx")[1].outputs == ("rows", "mask")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class MaliciousObject:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "bad.pt").write_bytes(pickle.dumps(MaliciousObject(), 2))
    with pytest.raises(LaneError, match="not a checkpoint"):
        load_checkpoint(tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_a_dino_checkpoint_holds_the_adapters_and_not_the_downloaded_backbone(tmp_path):
    network = ARCHITECTURES["dino"]()
    network.load_backbone()
    network.encoder.blocks[0].qkv.up.data.normal_()
    save_checkpoint(
        tmp_path / "a.pt", {"architecture": "dino", "options": {}, "weights": get_trained_weights(network)}
    )
    loaded = load_checkpoint(tmp_path / "a.pt")[0].state_dict()
    assert (tmp_path / "a.pt").stat().st_size < 20e6 and loaded["encoder.blocks.11.fc2.weight"].any()
    assert all(torch.equal(loaded[name], each) for name, each in network.state_dict().items())
