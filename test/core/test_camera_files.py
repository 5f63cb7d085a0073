import cv2
import numpy as np
import pytest

from lane_unet_ros import Camera, LaneError
from lane_unet_ros.geometry.camera_info import read_camera, write_camera

PINHOLE = Camera(1280, 720, 1100, 1090, 650, 370, "plumb_bob", (-0.26, 0.07, -0.001, 0.002, 0))
FISHEYE = Camera(1280, 720, 1100, 1090, 650, 370, "equidistant", (-0.03, 0.01, 0.002, 0))
K = np.array([[1100.0, 0, 650], [0, 1090, 370], [0, 0, 1]])
P = np.array([[900.0, 0, 640, 0], [0, 950, 360, 0], [0, 0, 1, 0]])
RECTIFIED = Camera(1280, 720, 900, 950, 640, 360)
MATRIX_ONLY = f"image_width: 1280\nimage_height: 720\ncamera_matrix: {K.ravel().tolist()}\n"
FISHEYE_WITHOUT_MODEL = MATRIX_ONLY + f"distortion_coefficients: {list(FISHEYE.distortion)}\n"


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (path := tmp_path / "camera").write_text(text)
        return read_camera(path, **options)

    return read


def format_ost(camera):
    def format_matrix(matrix):
        return "".join(" ".join(f"{value:f}" for value in row) + " \n" for row in matrix)

    return (
        "# oST version 5.0 parameters\n\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[narrow_stereo]\n\n"
        f"camera matrix\n{format_matrix(K)}\ndistortion\n{format_matrix([camera.distortion])}\n"
        f"rectification\n{format_matrix(np.eye(3))}\nprojection\n{format_matrix(P)}"
    )


def format_kalibr(model, coefficients, name="cam0", projection="pinhole"):
    return (
        f"{name}:\n  camera_model: {projection}\n  distortion_model: {model}\n  resolution: [1280, 720]\n"
        f"  distortion_coeffs: {list(coefficients)}\n  intrinsics: [1100, 1090, 650, 370]\n"
    )


def format_topic_echo(binning=0):
    lists = {"d": PINHOLE.distortion, "k": K.ravel(), "p": P.ravel()}
    return (
        "header:\n  frame_id: camera\nheight: 720\nwidth: 1280\ndistortion_model: plumb_bob\n"
        + "".join(f"{key}:\n" + "".join(f"- {value}\n" for value in values) for key, values in lists.items())
        + f"binning_x: {binning}\nbinning_y: {binning}\nroi:\n  x_offset: 0\n  do_rectify: false\n---\n"
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("-0.001", "-1e-3").replace("1100.0", "1100").encode(),
    ],
)
def test_a_camera_file_reads_the_same_in_any_encoding(tmp_path, encode):
    write_camera(path := tmp_path / "camera.yaml", PINHOLE)
    for text in (
        path.read_text(),
        format_ost(PINHOLE).replace("-0.001000", "-0.001").replace("1100.000000", "1100"),
    ):
        path.write_bytes(encode(text))
        assert read_camera(path) == PINHOLE


@pytest.mark.parametrize("camera", [PINHOLE, FISHEYE])
@pytest.mark.parametrize("suffix", ["yaml", "xml", "json"])
def test_opencv_file_storage_is_read(tmp_path, camera, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    fields = {"calibration_time": "noon", "image_width": 1280, "image_height": 720, "camera_matrix": K}
    fields |= {
        "fisheye_model": int(camera is FISHEYE),
        "distortion_coefficients": np.array([camera.distortion]),
    }
    for key, value in fields.items():
        storage.write(key, value)
    storage.release()
    assert read_camera(path) == camera
    if suffix == "yaml":  # the first line of OpenCV 2 to 4
        path.write_text("%YAML:1.0\n" + path.read_text().partition("\n")[2])
        assert read_camera(path) == camera


@pytest.mark.parametrize(
    "line", ["camera_model: fisheye", "distortion_model: Equidistant", "fisheye_model: 1"]
)
def test_a_fisheye_is_recognized_under_any_key(read_text, line):
    assert read_text(FISHEYE_WITHOUT_MODEL + line) == FISHEYE


@pytest.mark.parametrize("camera", [PINHOLE, FISHEYE])
def test_ost_txt_is_read(read_text, camera):
    assert read_text(format_ost(camera)) == camera
    assert read_text(format_ost(camera), rectified=True) == RECTIFIED


def test_kalibr_is_read(read_text):
    assert read_text(format_kalibr("equidistant", FISHEYE.distortion)) == FISHEYE
    radtan = read_text(format_kalibr("radtan", PINHOLE.distortion[:4]))
    assert (radtan.model, radtan.distortion) == ("plumb_bob", PINHOLE.distortion[:4])


def test_topic_echo_is_read_with_its_binning(read_text):
    assert read_text(format_topic_echo() * 2 + "header:\n  sta") == PINHOLE
    assert read_text(format_topic_echo(), rectified=True) == RECTIFIED
    binned = read_text(format_topic_echo(binning=2))
    assert (binned.width, binned.fx, binned.cx) == (640, 550, 324.75)


BAD_FILES = {
    "no 'image_height'": "image_width: 640",
    "nested": "a: " + "[" * 5000,
    "alias": "a: &x [1]\nb: *x",
    "a is given twice": "a: 1\na: 2",
    "larger than": "#" * 300_000,
    "holds no": "",
    "may be a fisheye's": FISHEYE_WITHOUT_MODEL,
    "two distortion models": FISHEYE_WITHOUT_MODEL + "camera_model: fisheye\ndistortion_model: plumb_bob",
    "several cameras;": format_ost(PINHOLE) * 2,
    "cam0, cam1": format_kalibr("none", []) + format_kalibr("none", [], "cam1"),
    "'omni' is not supported": format_kalibr("radtan", [0] * 4, projection="omni"),
    "'fov' is not one of": format_kalibr("fov", [0.9]),
    "for about 1300x740": format_topic_echo().replace("720", "1080").replace("1280", "1920"),
    "OpenCV cannot parse": "%YAML:1.0\n---\na: [1, 2\nb: }",
    "a map or a list": f"%YAML:1.0\n---\n{MATRIX_ONLY}d:\n  rows: 1\n  data: [0.1]\n",
    "keys, lists and tags": "%YAML:1.0\n---\na: " + "[" * 200_000,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_camera_file_is_refused_with_its_cause(read_text, cause):
    with pytest.raises(LaneError, match=cause):
        read_text(BAD_FILES[cause])


@pytest.mark.parametrize(
    ("hfov_deg", "rectified", "model"),
    [(60, False, "plumb_bob"), (130, False, "equidistant"), (130, True, "plumb_bob")],
)
def test_a_field_of_view_spans_the_image(hfov_deg, rectified, model):
    camera = Camera.from_hfov(1280, 720, hfov_deg, rectified)
    rays = camera.rays_from_pixels(np.array([[-0.5, 359.5], [1279.5, 359.5]]))
    assert camera.model == model
    assert np.degrees(np.arctan(rays[:, 0])) == pytest.approx([-hfov_deg / 2, hfov_deg / 2], abs=1e-3)
