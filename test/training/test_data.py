import shutil

import cv2
import numpy as np
import pytest
import torch

from lane_unet_ros import Camera
from lane_unet_ros.datasets.class_maps import PAINT, ROAD, ROADSIDE
from lane_unet_ros.datasets.labels import LabelledLane
from lane_unet_ros.preprocessing.cpu_preprocessor import CpuPreprocessor
from lane_unet_ros.preprocessing.frame import Frame
from lane_unet_ros.preprocessing.view import View
from lane_unet_training.data.batch import create_training_batch, create_validation_batch
from lane_unet_training.data.canvas import create_canvas, stack_canvases
from lane_unet_training.data.no_road import draw_no_road_image
from lane_unet_training.data.random_source import RandomSource
from lane_unet_training.data.sources import load_sources
from lane_unet_training.data.warp import draw_windows, warp_columns, warp_images
from lane_unet_training.networks import ARCHITECTURES, FastUNet
from lane_unet_training.networks.base import NetworkLogits
from lane_unet_training.networks.losses import compute_losses
from roads import create_detector, render_clip

CPU, SIZE = torch.device("cpu"), (512, 192)


def draw_road(slopes=(-1.1, 1.1)):
    """Return a canvas with a yellow left line and a white right one."""
    image, classes, lanes = np.full((360, 640, 3), 70, np.uint8), np.full((360, 640), ROAD, np.uint8), []
    classes[:130] = ROADSIDE
    for slope, color in zip(slopes, ("yellow", "white"), strict=True):
        rows = np.arange(359.0, 140, -4)
        points = np.stack([320 + slope * (rows - 120), rows], axis=1)
        cv2.polylines(
            image, [points.round().astype(np.int32)], False, (255 * (color == "white"), 255, 255), 9
        )
        cv2.polylines(classes, [points.round().astype(np.int32)], False, PAINT, 9)
        lanes.append(LabelledLane(points, None, "solid", color))
    return create_canvas(image, FastUNet.layout, lanes, classes)


def test_splits_are_by_clip_and_lookalikes_do_not_leak(stills, tmp_path):
    (source,) = load_sources([str(stills)], (7, 2, 1))
    assert (len(source.train), len(source.validation), len(source.test)) == (7, 2, 1)
    copy = shutil.copytree(stills, tmp_path / "copy")
    shutil.copy(source.train[0].image, copy / source.validation[0].image.name)
    assert len(load_sources([str(copy)], (7, 2, 1))[0].validation) == 1


def test_warped_columns_lie_on_the_warped_paint():
    canvases = stack_canvases([draw_road()] * 30)
    window = draw_windows(RandomSource([0], CPU), canvases)
    images, columns = warp_images(canvases.image, window, SIZE), warp_columns(canvases.columns, window, 192)
    samples, _, rows = columns.isfinite().nonzero().T
    green = images[samples, 1, rows, (columns[columns.isfinite()] * 512).long().clamp(max=511)]
    assert len(green) > 5000 and (green > 200).float().mean() > 0.985


def test_augmentation_mirrors_slots_and_attributes_with_the_image():
    batch = create_training_batch(RandomSource([0], CPU), stack_canvases([draw_road()] * 20), SIZE, 48)
    left, right = batch.columns[:, 2], batch.columns[:, 3]
    assert batch.columns[:, [0, 1, 4, 5]].isnan().all() and not (left > right).any()
    assert set((batch.attributes[..., 1] == 1).nonzero()[:, 1].tolist()) == {2, 3}
    samples, slots, rows = batch.columns.isfinite().nonzero().T
    cells = (batch.columns[samples, slots, rows] * 256).long().clamp(max=255)
    assert (batch.classes[samples, 0, 2 * rows + 1, cells] == PAINT).float().mean() > 0.9
    is_yellow = (batch.attributes[samples, slots, 1] == 1), (batch.attributes[samples, slots, 1] == 0)
    blue = batch.images[samples, 0, 4 * rows + 2, 2 * cells]
    assert blue[is_yellow[0]].median() < 0.5 * blue[is_yellow[1]].median()


@pytest.mark.parametrize("architecture", ["fast", "classic", "rowwise"])
@pytest.mark.parametrize("size", [(1280, 720), (640, 480), (1640, 590), (600, 600)])
def test_validation_reads_the_rows_that_the_detector_does(architecture, size):
    layout = ARCHITECTURES[architecture]().layout
    image = (
        np.zeros((size[1], size[0], 3), np.uint8)
        + np.linspace(0, 255, size[1]).astype(np.uint8)[:, None, None]
    )
    view = View.create_uncalibrated(Camera.nominal(*size), layout)
    preprocessor = CpuPreprocessor(np.empty((layout.height, layout.width, 3), np.uint8))
    expected = preprocessor.preprocess_frame(Frame.from_array(image), view).read_pixels()
    batch = create_validation_batch(
        stack_canvases([create_canvas(image, layout)]), (layout.width, layout.height), 40
    )
    assert np.abs(batch.images[0, 0, 2:-2, 100].numpy() - expected[2:-2, 100, 0]).max() < 2


def test_classic_reads_the_bottom_400_rows_of_a_720p_frame():
    view = View.create_uncalibrated(Camera.nominal(1280, 720), ARCHITECTURES["classic"]().layout)
    assert view.source_coordinates[[0, -1], 640, 1] == pytest.approx([320, 719], abs=0.01)


@pytest.mark.parametrize(
    ("slopes", "is_ambiguous"), [((-0.05, 1.3), True), ((-1.3, 0.05), True), ((-0.6, 0.6), False)]
)
def test_only_a_line_under_the_camera_may_take_either_ego_slot(slopes, is_ambiguous):
    batch = create_validation_batch(stack_canvases([draw_road(slopes)]), SIZE, 48)

    def compute_loss(first_line):
        distances = (
            batch.columns[:, first_line : first_line + 4, :, None] * 128 - 0.5 - torch.arange(128)
        ).abs()
        slots, zeros = (8 - 2 * distances**2).nan_to_num(-12).clamp(min=-12), torch.zeros(1, 1, 48, 128)
        return compute_losses(FastUNet(), NetworkLogits(slots, zeros, (zeros, zeros)), batch).item()

    shifted_loss = compute_loss(2 if slopes[1] < 0.1 else 0)
    assert (shifted_loss == pytest.approx(compute_loss(1), abs=0.01)) == is_ambiguous


def test_a_frame_teaches_only_the_kinds_of_label_that_it_has():
    network, image = FastUNet(), render_clip().images[0]
    for lanes, classes, trained in (([], None, "head"), (None, np.zeros((360, 640), np.uint8), "road_head")):
        batch = create_validation_batch(
            stack_canvases([create_canvas(image, network.layout, lanes, classes)]), SIZE, 48
        )
        network.zero_grad()
        compute_losses(network, network(batch.images), batch).sum().backward()
        has_gradient = {
            "head": network.head.bias.grad[:4].any(),
            "road_head": network.road_head.classify.bias.grad.any(),
        }
        assert {name for name in has_gradient if has_gradient[name]} == {trained}


def test_the_shipped_model_sees_no_lane_in_rooms_or_noise():
    shipped = create_detector(None)
    actual = [
        shipped.detect(draw_no_road_image(np.random.default_rng(seed), (640, 360), None)).lanes
        for seed in range(60)
    ]
    assert not any(actual)
