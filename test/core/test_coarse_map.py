import numpy as np
import pytest

from lane_unet_ros.preprocessing.coarse_map import OUTSIDE, create_coarse_grid, map_pixels, upsample_map

WIDTH, HEIGHT = 40, 22


def transform_pixels(pixels):
    return (pixels @ [[2.5, 0.1], [-0.3, 3.0]] + (7, 11)).astype(np.float32)


def test_an_affine_map_is_exact_at_every_pixel_and_between_them():
    coarse_map = transform_pixels(create_coarse_grid(WIDTH, HEIGHT))
    pixels = np.dstack(np.meshgrid(range(WIDTH), range(HEIGHT))).astype(np.float32)
    assert upsample_map(coarse_map, WIDTH, HEIGHT) == pytest.approx(transform_pixels(pixels), abs=1e-3)
    assert map_pixels(coarse_map, pixels - 0.7) == pytest.approx(transform_pixels(pixels - 0.7), abs=1e-3)


@pytest.mark.parametrize("pixel", [(-20, 5), (5, -20), (WIDTH + 20, 5), (5, 1e30), (np.nan, 5), (1, 1)])
def test_a_pixel_outside_the_grid_or_beside_an_undefined_cell_has_no_value(pixel):
    coarse_map = transform_pixels(create_coarse_grid(WIDTH, HEIGHT))
    coarse_map[1, 1] = np.nan
    assert np.isnan(map_pixels(coarse_map, np.float32([[pixel]]))).all()
    assert upsample_map(coarse_map, WIDTH, HEIGHT)[1, 1].tolist() == [OUTSIDE, OUTSIDE]
