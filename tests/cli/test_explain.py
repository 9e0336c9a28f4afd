import numpy as np
import pytest
from conftest import CAT, ROOT, array
from scipy import sparse

SIX = ROOT / "sample_images" / "six.txt"


def test_the_lecture(cli):
    text = cli.text("explain", SIX, "-k", "1 -1 -1; -1 1 -1; -1 -1 1", "--pool", 2, "--as-dense")
    assert "1*1 + 0*(-1) + 0*(-1) + 0*(-1) + 1*1 + 0*(-1) + 0*(-1) + 0*(-1) + 1*1 = 3" in text
    assert "   3 -1 -3 -1\n  -3  1  0 -3\n  -3 -3  0  1\n   3 -2 -2 -1" in text
    assert "max(3, -1, -3, 1) = 3" in text and "  3 0\n  3 1" in text
    assert "16x36 matrix" in text
    printed = [line.replace(".", "0").split() for line in text.split("matrix\n")[-1].splitlines()[:16]]
    assert (np.array(printed, float) @ np.loadtxt(SIX).ravel())[:4].tolist() == [3, -1, -3, -1]


@pytest.mark.parametrize(
    "options",
    [
        "--size 3x2 --bias 0 --activation none --mode full --border reflect",
        "-k sobel --per-channel --stride 2 --mode same --border wrap",
        "-k roberts --dilation 2 --padding 1",
    ],
)
def test_the_matrix_times_the_image_is_the_maps(cli, rng, options):
    x = rng.random((3, 6, 7))
    cli.text("explain", array("x.npy", x), *options.split(), "--as-dense", "-o", "matrix.npz")
    maps = cli.maps("filter", "x.npy", *options.split())
    np.testing.assert_allclose(sparse.load_npz("matrix.npz") @ x.ravel(), maps.ravel(), atol=1e-5)


def test_a_network(cli):
    text = cli.text("explain", SIX, "--net", "conv:2,3 relu flatten dense:2")
    assert "dense1: 32 -> 2" in text and text.count("bias") == 2
    assert "--stride does not go with --net" in cli.error("explain", SIX, "--net", "relu", "--stride", 2)


def test_a_large_input_is_refused(cli):
    assert "--resize" in cli.error("explain", CAT, status=1)


def test_a_kernel_file_of_the_network_is_never_replaced(cli):
    np.savez("k.npz", weights=np.eye(2))
    assert "is an input" in cli.error(
        "explain", SIX, "--net", "conv:k.npz", "--as-dense", "-f", "-o", "k.npz"
    )
