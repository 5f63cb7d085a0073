from pathlib import Path

import numpy as np
import pytest
import torch
from commands import run_train
from onnx import numpy_helper

from lane_unet_ros.datasets.lines import interpolate_columns
from lane_unet_ros.inference.model_file import SHIPPED_FLOAT_MODEL, SHIPPED_MODEL, read_model
from lane_unet_training.compare import count_weights_and_macs
from lane_unet_training.export import to_onnx
from lane_unet_training.networks import ARCHITECTURES
from roads import create_detector, render_clip


def test_equalizing_shrinks_the_stems_offset_and_changes_no_output():
    network, image = ARCHITECTURES["fast"]().eval(), torch.rand(1, 3, 192, 512) * 255
    offsets = network.encoder[0][1].bias.data
    offsets[3] = 20
    before = network(image).slots
    network.equalize_channels()
    assert offsets[3] == pytest.approx(7) and torch.allclose(network(image).slots, before, atol=1e-4)


def test_training_bounds_the_stems_offset():
    network = ARCHITECTURES["fast"]()
    offsets = network.encoder[0][1].bias.data
    offsets[3:5] = torch.tensor([20, 1])
    network.clamp_weights()
    assert offsets[3:5].tolist() == [2.5, 1]


def test_group_norm_is_exact_on_a_whole_image():
    norm, features = ARCHITECTURES["classic"]().encoder[0][1], torch.randn(1, 32, 400, 1280) + 8
    norm.weight.data.uniform_(0.5, 2)
    actual = norm.eval()(features.contiguous(memory_format=torch.channels_last))
    assert torch.allclose(actual.double(), norm.double().train()(features.double()), atol=5e-5)


def test_the_row_classifier_has_the_stated_size():
    assert count_weights_and_macs(to_onnx(ARCHITECTURES["rowwise"]()))[0] == pytest.approx(2.3e6, rel=0.1)


def test_quantizing_keeps_the_lanes_and_lists_each_layer(stills, tmp_path, capsys):
    out = tmp_path / "int8.onnx"
    options = "--frames 9 --sensitivity --keep-float /network/head/Conv"
    assert run_train(f"quantize {SHIPPED_FLOAT_MODEL} --data {stills} --out {out} {options}") == 0
    assert capsys.readouterr().out.count("/Conv |") == 34 and out.with_suffix(".cache").exists()
    float_lane, int8_lane = (
        create_detector(None, model=model).detect(render_clip().images[0]).lane(1)
        for model in (SHIPPED_FLOAT_MODEL, out)
    )
    assert (
        np.nanmedian(
            np.abs(interpolate_columns(float_lane.points, int8_lane.points[:, 1]) - int8_lane.points[:, 0])
        )
        < 1
    )


def test_fine_tuning_changes_the_weights_of_a_loadable_int8_model(trained_run, stills, tmp_path):
    for name, extra in (("plain", ""), ("tuned", "--fine-tune 2")):
        options = f"--data {stills} --frames 4 --out {tmp_path}/{name}.onnx {extra}"
        assert run_train(f"quantize {trained_run}/best.pt {options}") == 0
    plain, tuned = (
        {each.name: each.raw_data for each in read_model(tmp_path / f"{name}.onnx")[0].graph.initializer}
        for name in ("plain", "tuned")
    )
    assert plain["network.head.weight"] != tuned["network.head.weight"]
    assert create_detector(model=tmp_path / "tuned.onnx").backend.spec.precision == "int8"


def test_the_shipped_checkpoint_is_the_shipped_float_model(tmp_path):
    assert run_train(f"export {Path(__file__).parents[2]}/training/lane_unet.pt --out {tmp_path}/m.onnx") == 0
    exported, shipped = (
        create_detector(None, model=model).detect(render_clip().images[0]).lane(1).points
        for model in (tmp_path / "m.onnx", SHIPPED_FLOAT_MODEL)
    )
    assert exported == pytest.approx(shipped, abs=0.05)


def test_compare_has_a_row_for_each_model(stills, capsys):
    assert run_train(f"compare {SHIPPED_FLOAT_MODEL} {SHIPPED_MODEL} --data {stills}") == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[1:4] for row in rows] == [["fp32", "1.23", "0.19"], ["int8", "1.23", "0.19"]]


def test_the_shipped_weights_lie_on_their_int8_grid():
    graph = read_model(SHIPPED_MODEL)[0].graph
    tensors = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    quantizers = [
        node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] in tensors
    ]
    levels = [tensors[node.input[0]] / tensors[node.input[1]].reshape(-1, 1, 1, 1) for node in quantizers]
    assert len(levels) == 34 and all(np.abs(each - each.round()).max() < 1e-3 for each in levels)
