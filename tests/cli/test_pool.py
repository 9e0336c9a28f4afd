import numpy as np
import pytest
import reference
from conftest import CAT, array, pixels


def test_a_ragged_edge(cli):
    array("x.npy", np.ones((25, 25)))
    assert cli.maps("pool", "x.npy").shape == (1, 1, 12, 12)
    assert cli.maps("pool", "x.npy", "--ceil").shape == (1, 1, 13, 13)


@pytest.mark.parametrize("method", ["max", "mean"])
def test_padding_takes_no_part(cli, method):
    maps = cli.maps("pool", array("x.npy", -np.ones((3, 3))), "--ceil", "--method", method)
    assert maps.ravel().tolist() == [-1] * 4


def test_a_pooled_photo_is_one_colour_picture_and_pools_again(cli):
    expected = reference.pool(pixels(CAT).transpose(2, 0, 1)[None], (4, 4), (4, 4), "max")[0].transpose(
        1, 2, 0
    )
    np.testing.assert_array_equal(cli.grid("pool", CAT, "--size", 4), expected)
    cli.shell(f"convtool pool {CAT} -o - | convtool pool - -o twice.png")
    np.testing.assert_array_equal(pixels("twice.png"), expected)


def test_a_grid_is_pooled_as_maps(cli):
    expected = cli.maps("filter", CAT, "--filters", 3, "--pool", 2)
    cli.shell(f"convtool filter {CAT} --filters 3 -o - | convtool pool - -o png.npy")
    np.testing.assert_allclose(np.load("png.npy"), expected, atol=0.5 / 255 * np.ptp(expected))
    cli.shell(f"convtool filter {CAT} --filters 3 -o - --format npy | convtool pool - -o npy.npy")
    np.testing.assert_array_equal(np.load("npy.npy"), expected)


def test_a_window_larger_than_the_image(cli):
    assert "400x400 pooling window is larger than the 300x451" in cli.error(
        "pool", CAT, "--size", 400, status=1
    )
