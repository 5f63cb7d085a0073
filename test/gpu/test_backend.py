"""The TensorRT back end with the default model: graphs, deferred masks, threads and batches."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest

from lane_unet_ros import LaneError
from lane_unet_ros.inference.backends import open_backend
from lane_unet_ros.inference.tensorrt import cuda
from lane_unet_ros.inference.tensorrt.outputs import MASK_SLOT_COUNT
from lane_unet_ros.model_spec import MASK, PROBABILITY, ROWS
from lane_unet_ros.preprocessing.cpu_preprocessor import CpuPreprocessor
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View
from lane_unet_ros.settings import make_settings
from roads import CAMERA, MOUNT, create_detector, encode_image, render_clip


@pytest.fixture
def settings(tmp_path_factory):
    return {"backend": "tensorrt", "tensorrt.engine_cache": tmp_path_factory.getbasetemp() / "engines"}


@pytest.fixture
def open_gpu_backend(settings):
    with ExitStack() as exit_stack:
        yield lambda batch_size=1: exit_stack.enter_context(
            closing(open_backend(make_settings(settings), batch_size))
        )


def warp_on_cpu(frame, view):
    pixels = np.empty((view.pinhole.height, view.pinhole.width, 3), np.uint8)
    return CpuPreprocessor(pixels).preprocess_frame(frame, view).read_pixels()


@pytest.mark.parametrize("is_integrated", [False, True])
def test_one_graph_serves_every_view_and_encoding(open_gpu_backend, monkeypatch, is_integrated):
    monkeypatch.setattr(cuda, "is_gpu_integrated", lambda: is_integrated)
    backend = open_gpu_backend()
    layout = backend.spec.layout
    views = View.create_uncalibrated(CAMERA, layout), View.create_calibrated(CAMERA, layout, MOUNT)
    for image, encoding in zip(render_clip().images, ("mono8", "nv12", "bgra8", "bayer_grbg8"), strict=False):
        frame = Frame.from_message(encode_image(image, encoding))
        for view in views:
            actual = backend.run_network(backend.preprocessor.preprocess_frame(frame, view))
            expected = backend.run_batch(warp_on_cpu(frame, view)[None])
            assert set(actual) == set(backend.spec.outputs) and actual[ROWS][..., PROBABILITY].max() > 0.5
            for name in actual:
                assert actual[name] == pytest.approx(expected[name][0], abs=1e-3)
    assert backend.stream.uses_graphs


@pytest.mark.parametrize("ending", ["close", "collect"])
def test_an_older_results_mask_is_that_of_its_own_frame(settings, ending):
    gpu_detector, images = create_detector(**settings), render_clip().images[:3]
    expected = [gpu_detector.detect(image).mask() for image in images]
    assert expected[0].any() and not np.array_equal(*expected[:2])
    results = [gpu_detector.detect(images[index % 3]) for index in range(2 * MASK_SLOT_COUNT)]
    results.append(pickle.loads(pickle.dumps(gpu_detector.detect(images[len(results) % 3]))))
    if ending == "close":
        gpu_detector.close()
        with pytest.raises(LaneError, match="closed"):
            gpu_detector.detect(images[0])
    del gpu_detector
    gc.collect()
    assert all(np.array_equal(result.mask(), expected[index % 3]) for index, result in enumerate(results))


def test_the_mask_is_downloaded_only_when_read(settings, monkeypatch):
    with closing(create_detector(**settings)) as gpu_detector:
        downloads, enqueue_copy = [], cuda.Stream.enqueue_copy
        ring = gpu_detector.backend._mask_ring

        def record_copy(stream, destination, source, byte_count):
            downloads.append(destination == ring._host_buffer.host_address)
            enqueue_copy(stream, destination, source, byte_count)

        monkeypatch.setattr(cuda.Stream, "enqueue_copy", record_copy)
        for index in range(2 * MASK_SLOT_COUNT):
            result = gpu_detector.detect(render_clip().images[0], index / 10)
        assert MASK in result.segmentation.outputs and sum(downloads) == 0
        assert result.mask().any() and result.mask().any() and sum(downloads) == 1


def test_detectors_run_on_other_threads_than_their_creators(settings):
    images = render_clip().images[:4]
    with closing(create_detector(**settings)) as first, closing(create_detector(**settings)) as second:
        expected = [first.detect(image) for image in images]
        with ThreadPoolExecutor(2) as executor:
            runs = list(executor.map(lambda each: list(map(each.detect, images)), (first, second)))
        for results in runs:
            assert [each.to_dict() for each in results] == [each.to_dict() for each in expected]
            assert np.array_equal(results[-1].mask(), expected[-1].mask())


@pytest.mark.parametrize("batch_size", [4, 8])
def test_a_batch_gives_what_single_frames_do(open_gpu_backend, batch_size):
    single, batched = open_gpu_backend(), open_gpu_backend(batch_size)
    view = View.create_uncalibrated(CAMERA, single.spec.layout)
    views = np.array(
        [warp_on_cpu(Frame.from_array(image), view) for image in render_clip().images[:batch_size]]
    )
    for pixels, actual in zip(views, batched.run_batch(views)[ROWS], strict=True):
        expected = single.run_batch(pixels[None])[ROWS][0]
        is_confident = expected[..., PROBABILITY] > 0.8
        assert is_confident.any() and np.median(np.abs(expected - actual)[is_confident], axis=0).max() < 0.1
