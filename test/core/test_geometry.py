from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lane_unet_ros import Camera, LaneError
from lane_unet_ros.geometry.camera_info import convert_camera_info
from lane_unet_ros.geometry.mount import Mount
from lane_unet_ros.geometry.transforms import TransformTree
from lane_unet_ros.model_spec import InputLayout
from lane_unet_ros.preprocessing.coarse_map import map_pixels
from lane_unet_ros.preprocessing.view import View
from roads import compute_optical_pose

LENSES = [
    Camera(1280, 720, 1100, 1090, 650, 370, "plumb_bob", (-0.26, 0.07, -0.001, 0.002, -0.02)),
    Camera(1280, 720, 800, 800, 640, 360, "rational_polynomial", (0.4, 0.02, 0.001, 0, 0, 0.7, 0.08, 0.001)),
    Camera(1280, 720, 560, 560, 630, 350, "equidistant", (0.03, -0.01, 0.002, 0)),
]
mounts = st.builds(
    Mount, st.floats(0.5, 3), st.floats(-5, 12), st.floats(-8, 8), st.floats(-4, 4), st.floats(-2, 2)
)


@pytest.mark.parametrize("camera", LENSES)
def test_lenses_agree_with_opencv_and_invert(camera):
    rays = np.random.default_rng(0).uniform((-0.55, -0.3, 1), (0.55, 0.3, 1), (50, 3))
    k = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1.0]])
    project = cv2.fisheye.projectPoints if camera.model == "equidistant" else cv2.projectPoints
    expected = project(rays[:, None], np.zeros(3), np.zeros(3), k, np.array(camera.distortion))[0][:, 0]
    assert camera.pixels_from_rays(rays) == pytest.approx(expected, abs=1e-6)
    assert camera.rays_from_pixels(expected) == pytest.approx(rays, abs=1e-5)


def test_a_ray_outside_the_monotonic_range_projects_to_nan():
    assert np.isnan(LENSES[0].pixels_from_rays(np.array([[2.0, 0, 1], [0, 0, -1]]))).all()


def test_signs_follow_rep_103():
    camera, ahead = Camera.nominal(640, 480), np.array([20.0, 0, 1.5])
    u, v = camera.pixels_from_rays(Mount(1.5, pitch_deg=5, yaw_deg=5).rays_from_vehicle(ahead))
    assert u > camera.cx and v < camera.cy  # looking left and down moves the scene right and up


@given(mounts, st.sampled_from(LENSES))
def test_a_calibrated_view_shows_the_ground_where_the_lens_does(mount, camera):
    view, point = (
        View.create_calibrated(camera, InputLayout.create(512, 192, 0.2), mount),
        np.array([15.0, 1.0, 0.0]),
    )
    k, depth = view.pinhole, point[0] - mount.x
    in_view = np.array([k.cx - k.fx * point[1] / depth, k.cy + k.fy * mount.height / depth])
    assert map_pixels(view.image_from_view, np.float32([[in_view]]))[0, 0] == pytest.approx(
        camera.pixels_from_rays(mount.rays_from_vehicle(point)), abs=0.15
    )


@given(mounts)
def test_the_mount_is_recovered_from_a_tf_chain(mount):
    def create_transform(parent, child, position, quaternion):
        translation, rotation = (
            dict(zip("xyz", position, strict=True)),
            dict(zip("xyzw", quaternion, strict=True)),
        )
        transform = SimpleNamespace(
            translation=SimpleNamespace(**translation), rotation=SimpleNamespace(**rotation)
        )
        return SimpleNamespace(
            header=SimpleNamespace(frame_id=parent), child_frame_id=child, transform=transform
        )

    (x, y, z), quaternion = compute_optical_pose(mount)
    transforms = TransformTree()
    links = [
        create_transform("base_link", "base_footprint", (0, 0, -0.3), (0, 0, 0, 1)),
        create_transform("/base_link", "optical", (x, y, z - 0.3), quaternion),
    ]
    transforms.add_transforms(SimpleNamespace(transforms=links))
    for recovered in (
        transforms.compute_mount("base_footprint", "optical", 0),
        transforms.compute_mount("base_link", "optical", -0.3),
    ):
        assert vars(recovered) == pytest.approx(
            {name: getattr(mount, name) for name in vars(recovered)}, abs=1e-6
        )
    assert transforms.compute_mount("base_footprint", "elsewhere", 0) is None


def test_camera_info_binning_roi_and_rectification():
    info = SimpleNamespace(
        width=1920,
        height=1080,
        k=[1500, 0, 959.5, 0, 1500, 539.5, 0, 0, 1],
        p=[1400, 0, 959.5, 0, 0, 1400, 539.5, 0, 0, 0, 1, 0],
        d=[-0.2, 0, 0, 0, 0],
        distortion_model="plumb_bob",
        binning_x=2,
        binning_y=2,
        roi=SimpleNamespace(x_offset=320, y_offset=360, width=1280, height=720),
    )
    assert convert_camera_info(info) == Camera(
        640, 360, 750, 750, 319.5, 89.5, "plumb_bob", (-0.2, 0, 0, 0, 0)
    )
    assert convert_camera_info(info, rectified=True) == Camera(640, 360, 700, 700, 319.5, 89.5)
    info.k[5] = 200  # rows cropped without `roi`
    assert convert_camera_info(info).fy == 750
    info.k = [1875, 0, 1200, 0, 1875, 675, 0, 0, 1]
    with pytest.raises(LaneError, match="for about 2400x1350"):
        convert_camera_info(info)
    info.k = [0] * 9
    assert convert_camera_info(info) is None


@given(st.floats(0, 191), st.floats(0, 191))
def test_a_zoomed_view_keeps_all_of_the_road(a, b):
    view, (far, near) = (
        View.create_uncalibrated(Camera.nominal(1640, 590), InputLayout.create(512, 192, 0.2)),
        sorted((a, b)),
    )
    if zoomed := view.get_zoomed_view(far, near):
        rows = (
            np.array([far, near]) - view.pinhole.cy
        ) / view.pinhole.fy * zoomed.pinhole.fy + zoomed.pinhole.cy
        assert -0.5 <= rows[0] <= rows[1] <= 191.5 and zoomed.pinhole.fy > 1.3 * view.pinhole.fy
    else:
        assert near - far > 0.4 * 192
