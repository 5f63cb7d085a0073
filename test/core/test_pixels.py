import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lane_unet_ros import LaneError
from lane_unet_ros.model_spec import InputLayout
from lane_unet_ros.preprocessing.cpu_preprocessor import CpuPreprocessor
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View
from roads import CAMERA, create_detector, encode_image, get_mount_settings, render_clip

COLOR_ENCODINGS = [
    "bgr8",
    "rgb8",
    "bgra8",
    "rgba8",
    "rgb16",
    "uyvy",
    "yuv422",
    "yuyv",
    "yuv422_yuy2",
    "nv12",
    "nv21",
]
COLOR_ENCODINGS += [
    f"bayer_{pattern}{bits}" for pattern in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)
]


@pytest.fixture(scope="module")
def find_ego_lines():
    shared = create_detector(**get_mount_settings())

    def find(image):
        result = shared.detect(image)
        return np.array([result.lane(side).curve.y(10) for side in (1, -1)])

    return find


@given(
    st.sampled_from(COLOR_ENCODINGS), st.integers(0, 9), st.booleans(), st.tuples(*[st.integers(64, 220)] * 3)
)
def test_every_encoding_decodes_to_its_colour(encoding, padding, big_endian, color):
    """Below a quarter of the range, 16 bits would be taken for 14."""
    image = np.full((36, 48, 3), color, np.uint8)
    decoded = Frame.from_message(encode_image(image, encoding, padding, big_endian)).to_bgr()
    assert np.abs(decoded.astype(int) - image).max() <= 3


@pytest.mark.parametrize("encoding", [*COLOR_ENCODINGS, "mono8", "mono16"])
def test_every_encoding_gives_the_same_lanes(find_ego_lines, encoding):
    image = render_clip().images[0]
    frame = Frame.from_message(encode_image(image, encoding, padding=6, big_endian=True))
    assert find_ego_lines(frame) == pytest.approx(find_ego_lines(image), abs=0.05)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_compressed_images_give_the_same_lanes(find_ego_lines, suffix):
    image = render_clip().images[0]
    frame = Frame.from_message(SimpleNamespace(data=cv2.imencode(suffix, image)[1].ravel()))
    assert find_ego_lines(frame) == pytest.approx(find_ego_lines(image), abs=0.05)


def compress(pixels, suffix, image_format):
    data = cv2.imencode(suffix, pixels)[1].ravel()
    return Frame.from_message(SimpleNamespace(data=data, format=image_format))


@pytest.mark.parametrize(
    ("encoding", "bit_count", "image_format"),
    [
        ("bgr8", 8, "png"),
        ("bgr8", 8, "rgb8; png compressed bgr8"),
        ("bgr8", 8, "rgb8; png compressed "),
        ("bgr8", 8, "bayer_rggb8; png compressed "),  # demosaiced by the publisher
        ("bgr8", 8, "bgr8; tiff compressed "),
        ("rgb8", 8, "rgb8; tiff compressed "),
        ("rgb8", 8, "rgb8; png compressed rgb8"),
        ("bgr8", 12, "bgr16; png compressed bgr16"),
        ("bgr8", 10, "png"),
        ("bayer_rggb8", 8, "bayer_rggb8; png compressed "),
        ("bayer_gbrg8", 8, "BAYER_GBRG8; png compressed bayer_gbrg8"),
        ("bayer_bggr8", 8, "bayer_bggr8"),
        ("bayer_grbg8", 12, "bayer_grbg16; png compressed "),
        ("mono8", 12, "mono16; png compressed "),
        ("mono8", 8, "bayer_rggb8; jpeg compressed mono8"),  # converted to gray by the publisher
    ],
)
def test_a_compressed_image_gives_the_view_of_its_raw_pixels(encoding, bit_count, image_format):
    image = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8), (640, 360))
    raw = Frame.from_message(encode_image(image, encoding))
    pixels = raw.data if bit_count == 8 else raw.data.astype(np.uint16) << (bit_count - 8)
    frame = compress(pixels, ".tiff" if "tiff" in image_format else ".png", image_format)
    assert np.array_equal(frame.to_bgr(), raw.to_bgr())
    # So small a view lets the decoder downscale.
    view = View.create_uncalibrated(CAMERA, InputLayout.create(128, 48, 0.1))
    actual, expected = (
        CpuPreprocessor(np.empty((48, 128, 3), np.uint8)).preprocess_frame(each, view).read_pixels()
        for each in (frame, raw)
    )
    assert cv2.absdiff(actual, expected).mean() < 1.5


@pytest.mark.parametrize(("height", "step"), [(36, 48), (54, 48), (36, 72)])
def test_nv12_decodes_whichever_field_counts_the_chroma_plane(height, step):
    message = encode_image(render_clip().images[0][:36, :48].copy(), "nv12")
    expected = Frame.from_message(message).to_bgr()
    message.height, message.step = height, step
    assert np.array_equal(Frame.from_message(message).to_bgr(), expected)


def test_twelve_bits_in_sixteen_are_not_black():
    message = encode_image(np.full((36, 48, 3), 200, np.uint8), "mono16")
    message.data.view("<u2")[:] = 200 * 16
    assert Frame.from_message(message).to_bgr().max() == 200


@given(
    st.sampled_from([*COLOR_ENCODINGS, "mono8", "32FC1"]),
    *[st.integers(0, 70)] * 2,
    st.integers(0, 300),
    st.integers(0, 20000),
)
def test_any_image_header_gives_a_frame_of_its_width_or_a_clear_error(encoding, width, height, step, size):
    message = SimpleNamespace(
        encoding=encoding, width=width, height=height, step=step, is_bigendian=0, data=bytes(size)
    )
    try:
        assert Frame.from_message(message).to_bgr().shape[1:] == (width, 3)
    except LaneError as error:
        assert encoding in str(error) or "limits" in str(error)


def test_a_huge_png_is_refused_from_its_header():
    data = bytearray(cv2.imencode(".png", np.zeros((40, 40), np.uint8))[1].tobytes())
    data[16:24] = struct.pack(">II", 30000, 30000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(LaneError, match="8192"):
        Frame.from_message(SimpleNamespace(data=bytes(data)))
