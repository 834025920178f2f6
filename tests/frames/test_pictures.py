"""PNG output, as Pillow reads it."""

import numpy as np
import pytest
from matplotlib import colormaps
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hyperslab as hs

RAMP = np.arange(256).reshape(8, 32)


@pytest.fixture
def picture(tmp_path):
    def make(values, **options):
        hs.save_png(values, tmp_path / "a.png", **options)
        with Image.open(tmp_path / "a.png") as image:
            return np.asarray(image)

    return make


def test_values_span_the_greys_with_the_first_row_on_top(picture):
    assert_array_equal(picture(RAMP * 1e-9 - 5e-7), RAMP)
    assert_array_equal(picture(np.zeros((2, 3))), np.full((2, 3), 128))


def test_a_hot_pixel_does_not_darken_the_rest(picture):
    values = np.tile(RAMP, (8, 2))
    values[3, 3] = 10**9
    assert_array_equal(picture(values), np.minimum(values, 255))


def test_a_log_scale_spreads_the_decades(picture):
    assert_allclose(np.diff(picture([[0, 1, 1e2, 1e3, 1e4, 1e5]], log=True)[0, 2:]), 51, atol=1)


@pytest.mark.parametrize("name", ["viridis", "inferno", "magma"])
def test_colours_are_those_of_matplotlib(picture, name):
    assert_allclose(picture(RAMP, colormap=name), 255 * colormaps[name](RAMP)[..., :3], atol=1)


def test_nan_is_transparent_and_infinity_is_clipped(picture):
    assert picture([[0, 1, np.nan, np.inf, -np.inf]]).tolist() == [[[0, 255], [255, 255], [0, 0], [255, 255], [0, 255]]]


def test_a_short_last_axis_gives_panels(picture):
    image = picture(np.stack([RAMP, -3 * RAMP], axis=-1))[..., 0]
    assert_array_equal([image[:, :32], image[:, -32:]], [RAMP, 255 - RAMP])


def test_what_is_no_picture_is_refused(picture, tmp_path):
    for values in (np.ones(5), np.ones((20, 20, 20)), np.ones((0, 3))):
        with pytest.raises(ValueError, match="a picture needs rows and columns"):
            picture(values)
    with pytest.raises(ValueError, match="the colour maps are"):
        picture(RAMP, colormap="jet")
    assert list(tmp_path.iterdir()) == []


def test_the_command_writes_pictures(command, picture, tmp_path):
    np.save(tmp_path / "scan.npy", np.stack([RAMP, RAMP]))
    for line in ("read scan.npy --slice 1", "reduce scan.npy --op max --axis 0"):
        command(*line.split(), "--log", "--colormap", "magma", "-o", "out.png", cwd=tmp_path)
        with Image.open(tmp_path / "out.png") as image:
            assert_array_equal(image, picture(RAMP, log=True, colormap="magma"))
