"""Engines of each precision against the CPU."""

from contextlib import closing

import pytest

from lane_unet_ros.evaluation.gpu_check import PARITY_TOLERANCE_PX, measure_parity
from lane_unet_ros.inference.model_file import SHIPPED_FLOAT_MODEL, SHIPPED_GPU_MODEL, SHIPPED_MODEL
from lane_unet_ros.inference.tensorrt import library
from lane_unet_ros.inference.tensorrt.builder import SINGLE_FRAME, build_engine, calibrate
from lane_unet_ros.preprocessing.frame import Frame
from roads import create_detector, render_clip

requires_calibrators = pytest.mark.skipif(
    not hasattr(library.load_tensorrt(), "IInt8EntropyCalibrator2"), reason="only TensorRT 10 has calibrators"
)


@pytest.fixture
def assert_matches_cpu(tmp_path, tmp_path_factory):
    def check(model, tolerance_px, precision=None, calibration_cache=None):
        timing_cache = tmp_path_factory.getbasetemp() / "timings.cache"
        engine = build_engine(model, precision, SINGLE_FRAME, calibration_cache, timing_cache)
        engine.write(tmp_path / "lanes.engine")
        cpu = create_detector(model=model)
        with closing(create_detector(backend="tensorrt", model=tmp_path / "lanes.engine")) as gpu:
            parity = measure_parity((gpu.detect(image), cpu.detect(image)) for image in render_clip().images)
            assert gpu.backend.stream.uses_graphs
        assert parity.same_lines_fraction >= 0.9 and parity.median_distance_px < tolerance_px

    return check


@pytest.mark.parametrize(
    ("model", "precision"),
    [
        (SHIPPED_MODEL, "int8"),
        (SHIPPED_GPU_MODEL, "int8"),
        (SHIPPED_FLOAT_MODEL, "fp16"),
        (SHIPPED_FLOAT_MODEL, "fp32"),
    ],
)
def test_each_precision_agrees_with_the_cpu(assert_matches_cpu, model, precision):
    assert_matches_cpu(model, PARITY_TOLERANCE_PX, precision)


@requires_calibrators
def test_the_shipped_calibration_cache_builds_a_working_engine(assert_matches_cpu):
    assert_matches_cpu(SHIPPED_FLOAT_MODEL, 1.5, calibration_cache=SHIPPED_MODEL.with_suffix(".cache"))


@requires_calibrators
def test_the_entropy_calibrator_makes_a_working_cache(assert_matches_cpu, tmp_path):
    cpu = create_detector()
    view = cpu.detect(render_clip().images[0]).segmentation.view
    frames = map(Frame.from_array, render_clip().images)
    views = (cpu.backend.preprocessor.preprocess_frame(frame, view).read_pixels() for frame in frames)
    (tmp_path / "entropy.cache").write_bytes(calibrate(SHIPPED_FLOAT_MODEL, views))
    assert_matches_cpu(SHIPPED_FLOAT_MODEL, 2.5, calibration_cache=tmp_path / "entropy.cache")
