import cv2
import numpy as np
import pytest

from lane_unet_ros.preprocessing.encodings import ENCODINGS, convert_to_bgr
from lane_unet_ros.preprocessing.gather import (
    CHANNEL_OFFSETS,
    compute_pixel_indices,
    gather_pixels,
    interpolate_pixels,
)


@pytest.mark.parametrize("encoding", CHANNEL_OFFSETS)
def test_it_equals_the_nearest_remap_of_opencv_inside_and_outside_the_source(encoding):
    rng = np.random.default_rng(0)
    source = rng.integers(1, 256, (5, 7, ENCODINGS[encoding].channel_count), np.uint8)
    source.flags.writeable = False  # as a message's bytes are
    coordinates = rng.integers(-2, 9, (33, 31, 2)).astype(np.float32)
    actual = np.ones((33, 31, 3), np.uint8)
    gather_pixels(source, encoding, compute_pixel_indices(coordinates, 5, 7), actual)
    expected = cv2.remap(convert_to_bgr(source, encoding), coordinates, None, cv2.INTER_NEAREST)
    assert np.array_equal(actual, expected) and 0 < np.count_nonzero(actual) < actual.size


@pytest.mark.parametrize("encoding", CHANNEL_OFFSETS)
def test_samples_equal_the_bilinear_remap_of_opencv_across_the_border_of_padded_rows(encoding):
    rng = np.random.default_rng(0)
    source = rng.integers(1, 256, (5, 9, ENCODINGS[encoding].channel_count), np.uint8)[:, :7]
    coordinates = rng.integers(-2 * 32, 9 * 32, (33, 19, 2)).astype(np.float32) / 32  # exact in OpenCV 4
    actual = interpolate_pixels(source, encoding, coordinates)
    expected = cv2.remap(convert_to_bgr(source, encoding), coordinates, None, cv2.INTER_LINEAR)
    assert cv2.absdiff(actual, expected).max() <= 1 and 0 < np.count_nonzero(actual) < actual.size
