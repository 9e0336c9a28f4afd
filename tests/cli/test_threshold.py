import numpy as np
from conftest import CAT, array, pixels


def test_a_flat_map_is_unchanged(cli):
    maps = cli.maps("threshold", array("x.npy", np.full((37, 53), 0.3)))
    np.testing.assert_array_equal(maps, np.full((1, 1, 37, 53), np.float32(0.3)))


def test_a_photo_keeps_its_brightness(cli):
    cat = pixels(CAT)
    np.testing.assert_array_equal(cli.grid("threshold", CAT), np.where(cat < cat.mean((0, 1)), 0, cat))
    np.testing.assert_array_equal(cli.grid("threshold", CAT, "--at", 0.4, "--binary"), (cat >= 102) * 255)
