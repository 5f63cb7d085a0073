"""Our own bookkeeping around TensorRT and CUDA, on fakes of both. It imports most of the GPU tests."""

import shutil
from dataclasses import replace

import pytest
from fake_gpu import FakeContext, FakeGpu

from gpu.test_backend import *  # noqa: F403
from gpu.test_preprocessor import *  # noqa: F403
from lane_unet_ros import LaneError
from lane_unet_ros.cli.main import main
from lane_unet_ros.evaluation.gpu_check import measure_parity
from lane_unet_ros.inference.model_file import SHIPPED_FLOAT_MODEL, SHIPPED_GPU_MODEL, SHIPPED_MODEL
from lane_unet_ros.inference.tensorrt import builder
from lane_unet_ros.recordings.images import write_image
from roads import create_detector, render_clip


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    return FakeGpu(monkeypatch)


@pytest.mark.parametrize("failing_functions", [set(), {"cudaStreamBeginCapture"}])
def test_two_cameras_share_one_build_and_one_engine_and_free_everything(gpu, failing_functions):
    gpu.failing_functions = failing_functions
    cameras, cpu = (
        [create_detector(backend="auto"), create_detector(backend="tensorrt")],
        create_detector(model=SHIPPED_GPU_MODEL),
    )
    for camera, image in zip(cameras, render_clip().images, strict=False):
        assert camera.backend.stream.uses_graphs != bool(failing_functions)
        assert measure_parity([(camera.detect(image), cpu.detect(image))]).p99_distance_px < 0.05
    assert (gpu.build_count, gpu.load_count) == (1, 1)
    for camera in cameras:
        camera.close()
    assert not gpu.resources


def test_a_back_end_requested_by_name_never_falls_back_and_leaks_nothing(gpu, caplog):
    gpu.failing_functions = {"cudaMalloc"}
    with pytest.raises(LaneError, match="cudaMalloc failed"):
        create_detector(backend="tensorrt")
    assert create_detector(backend="auto").backend.name == "openvino" and "cudaMalloc failed" in caplog.text
    assert not gpu.resources


@pytest.mark.parametrize("error_type", [RuntimeError, AttributeError, MemoryError])
def test_auto_falls_back_on_any_exception_from_the_first_inference(gpu, monkeypatch, caplog, error_type):
    def raise_error(*_):
        raise error_type("no kernel image")

    monkeypatch.setattr(FakeContext, "execute_async_v3", raise_error)
    assert create_detector(backend="auto").backend.name == "openvino" and "no kernel image" in caplog.text
    assert not gpu.resources


def test_a_detector_closes_after_a_gpu_failure_and_reads_no_freed_memory(gpu):
    detector = create_detector(backend="tensorrt")
    result = detector.detect(render_clip().images[0])
    gpu.failing_functions = {"cudaMemcpyAsync"}
    detector.close()
    gpu.failing_functions = set()
    assert not gpu.resources
    with pytest.raises(LaneError, match="mask is lost"):
        result.mask()


def test_another_gpu_or_a_damaged_cache_builds_again(gpu, tmp_path):
    settings = {"backend": "tensorrt", "tensorrt.engine_cache": tmp_path}
    create_detector(**settings)
    (engine_path,) = tmp_path.glob("*.engine")
    engine_path.write_bytes(engine_path.read_bytes()[:-1])
    create_detector(**settings)
    gpu.name = b"Thor"
    create_detector(**settings)
    assert gpu.build_count == 3 and len(list(tmp_path.glob("*.engine"))) == 2


def test_a_model_that_is_overwritten_gets_a_new_engine(tmp_path):
    precisions = []
    for model in (SHIPPED_MODEL, SHIPPED_FLOAT_MODEL):
        path = shutil.copy(model, tmp_path / "lanes.onnx")
        precisions.append(create_detector(backend="tensorrt", model=path).backend.spec.precision)
    assert precisions == ["int8", "fp32"]


def test_a_prebuilt_engine_loads_here_and_names_its_rebuild_elsewhere(tmp_path):
    engine = builder.build_engine(SHIPPED_MODEL)
    engine.write(tmp_path / "a.engine")
    assert create_detector(backend="auto", model=tmp_path / "a.engine").detect(render_clip().images[0]).lanes
    replace(engine, tensorrt="tensorrt 11.0").write(tmp_path / "a.engine")
    with pytest.raises(
        LaneError, match=r"rebuild it here: lane-unet-train engine .*int8\.onnx --precision int8"
    ):
        create_detector(backend="auto", model=tmp_path / "a.engine")


def test_bench_reports_parity_batches_and_streams(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lane_unet_ros.evaluation.gpu_check._LAUNCH_COUNT", 1)
    write_image(tmp_path / "road.png", render_clip().images[0])
    assert main(["bench", str(tmp_path / "road.png"), "--backend", "tensorrt", "--frames", "2"]) == 0
    text = capsys.readouterr().out
    assert "100% of frames, 0.0" in text and "batch 8, 1 stream" in text and "batch 1, 2 stream" in text
