"""The GPU's preprocessing against the CPU's. It needs CUDA and NVRTC, but no TensorRT."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lane_unet_ros import Camera
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.inference.tensorrt import cuda
from lane_unet_ros.inference.tensorrt.gpu_preprocessor import GpuPreprocessor
from lane_unet_ros.model_spec import InputLayout
from lane_unet_ros.preprocessing.cpu_preprocessor import CpuPreprocessor
from lane_unet_ros.preprocessing.encodings import ENCODINGS, INTERLEAVED_ENCODINGS
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View
from roads import encode_image

LAYOUT = InputLayout.create(256, 96, 0.1)
VIEW_SHAPE = (LAYOUT.height, LAYOUT.width, 3)
SEGMENT_FRACTIONS = np.linspace(0, 1, 19)
# OpenCV 4 rounds a sample's coordinates to 1/32 px, which can change noise by 255 / 32 levels.
SAMPLE_TOLERANCE = 1 if cv2.getVersionMajor() >= 5 else 8


@pytest.fixture(params=["discrete", "integrated"])
def preprocessor(request, monkeypatch):
    """Mapped memory works on any GPU, so a discrete one can run the integrated one's code."""
    monkeypatch.setattr(cuda, "is_gpu_integrated", lambda: request.param == "integrated")
    with ExitStack() as exit_stack:
        stream = cuda.Stream(exit_stack)
        yield GpuPreprocessor(exit_stack, stream, cuda.Buffer(exit_stack, (1, *VIEW_SHAPE), np.uint8))
        stream.synchronize()


def create_noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


def create_views(width, height):
    """The rolled view reaches past the image's borders."""
    camera = Camera.nominal(width, height)
    return View.create_uncalibrated(camera, LAYOUT), View.create_calibrated(
        camera, LAYOUT, Mount(1.5, roll_deg=8, pitch_deg=-4, yaw_deg=9)
    )


def assert_matches_cpu(preprocessor, frame, view, tolerance=0, segment_count=200):
    expected = CpuPreprocessor(np.empty(VIEW_SHAPE, np.uint8)).preprocess_frame(
        replace(frame, warped=None), view
    )
    actual = preprocessor.preprocess_frame(frame, view)
    assert expected.read_pixels().std() > 20
    assert cv2.absdiff(actual.read_pixels(), expected.read_pixels()).max() <= tolerance
    limits = (-20, 2), (LAYOUT.width + 20, LAYOUT.height - 3)
    endpoints = np.random.default_rng(0).uniform(*limits, (segment_count, 2, 2)).astype(np.float32)
    samples = [each.sample_segments(endpoints, SEGMENT_FRACTIONS) for each in (actual, expected)]
    assert cv2.absdiff(*samples).max() <= SAMPLE_TOLERANCE + tolerance


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_cpus_view_and_samples(preprocessor, encoding):
    # The CPU interpolates these before it drops their low bits.
    tolerance = int(encoding in INTERLEAVED_ENCODINGS and encoding.endswith("16"))
    for size in ((320, 180), (640, 482)):  # bilinear and nearest
        message = encode_image(create_noise(*size), encoding, padding=6)
        if encoding in ("yuyv", "uyvy", "nv12", "nv21"):  # also values outside the nominal range
            message.data = np.random.default_rng(1).integers(0, 256, len(message.data), np.uint8)
        for view in create_views(*size):
            assert_matches_cpu(preprocessor, Frame.from_message(message), view, tolerance)


@pytest.mark.parametrize("size", [(320, 180), (1280, 720)])
def test_a_jpeg_is_decoded_on_the_cpu_ahead_or_not(preprocessor, size):
    image = cv2.resize(create_noise(80, 45), size)
    frame = Frame.from_message(SimpleNamespace(data=cv2.imencode(".jpg", image)[1].ravel()))
    view, other_view = create_views(*size)
    prepared = preprocessor.prepare_frame(frame, view)
    assert prepared.warped.sampler.view is view
    for each_frame, each_view in ((frame, view), (prepared, view), (prepared, other_view)):
        assert_matches_cpu(preprocessor, each_frame, each_view)


def test_size_layout_and_sample_count_may_change_between_frames(preprocessor):
    for size, segment_count in (((321, 181), 1), ((1920, 1080), 3000), ((321, 181), 7)):
        image = create_noise(*size)
        for array in (image, image[::-1, ::-1, ::-1], image[..., 0]):
            assert_matches_cpu(
                preprocessor, Frame.from_array(array), create_views(*size)[0], 0, segment_count
            )
