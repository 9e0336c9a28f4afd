import numpy as np
import pytest
from conftest import CAT, array, pixels
from skimage.filters import threshold_otsu


def test_a_flat_map_is_unchanged(cli):
    maps = cli.maps("threshold", array("x.npy", np.full((37, 53), 0.3)))
    np.testing.assert_array_equal(maps, np.full((1, 1, 37, 53), np.float32(0.3)))


def test_a_photo_keeps_its_brightness(cli):
    cat = pixels(CAT)
    np.testing.assert_array_equal(cli.grid("threshold", CAT), np.where(cat < cat.mean((0, 1)), 0, cat))
    np.testing.assert_array_equal(cli.grid("threshold", CAT, "--at", 0.4, "--binary"), (cat >= 102) * 255)


def test_otsu_is_scikit_images(cli):
    maps = cli.maps("filter", CAT, "-k", "sobel", "-k", "gaussian")
    levels = np.array([threshold_otsu(plane) for plane in maps[0]])[:, None, None]
    arguments = ("threshold", array("x.npy", maps), "--at", "otsu")
    np.testing.assert_array_equal(cli.maps(*arguments), np.where(maps >= levels, maps, 0))
    np.testing.assert_array_equal(cli.maps(*arguments, "--binary", "--below"), maps < levels)


def test_two_values_one_step_apart_are_told_apart(cli):
    x = np.float32([[1, 1, 1, np.nextafter(np.float32(1), 2)]])
    assert cli.maps("threshold", array("x.npy", x), "--binary").ravel().tolist() == [0, 0, 0, 1]


def test_a_faint_map_deep_in_a_network_is_a_picture(cli):
    net = "conv:laplacian conv:gaussian,8 " * 2
    assert np.ptp(cli.grid("run", CAT, "--net", net)) == 255
    assert 0.4 < cli.maps("run", CAT, "--net", net + "threshold:mean,binary").mean() < 0.6


def test_an_outlier_that_was_cut_off_leaves_a_picture(cli, rng):
    x = rng.random((50, 60))
    x[9, 9] = -3.4e38
    assert np.ptp(cli.grid("run", array("x.npy", x), "--net", "threshold:0 conv:box")) == 255


@pytest.mark.parametrize(
    ("net", "level"), [("conv:sobel-x", 128), ("conv:sobel-x abs pool:2", 0), ("conv:sobel-x threshold:1", 0)]
)
def test_nothing_found_is_black(cli, net, level):
    assert np.unique(cli.grid("run", array("x.npy", np.ones((9, 9))), "--net", net)).tolist() == [level]
