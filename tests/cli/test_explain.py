from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import CAT, ROOT, array, pixels
from PIL import Image
from scipy import signal, sparse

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


def drawn(cli, *arguments):
    assert cli.text("explain", *arguments, "-f", "-o", "step.svg") == "step.svg\n"
    return [each.text for each in ElementTree.parse("step.svg").iter() if each.tag.endswith("}text")]


def test_any_value_is_worked_out_and_the_turn_is_named(cli):
    text = " ".join(cli.text("explain", SIX, "-k", "1 2; 3 4", "--at", "2,2").split())
    assert "Row 2, column 2" in text and "1*4 + 1*3 + 0*2 + 0*1 = 7" in text and "--correlate" in text


def test_typed_channels_are_summed(cli, rng):
    x, kernel = rng.integers(0, 4, (3, 6, 6)), rng.integers(0, 3, (3, 3, 3))
    Path("x.txt").write_text(str(x.tolist()))
    arguments = ("x.txt", "-k", kernel[None].tolist(), "--correlate", "--bias", 1)
    expected = signal.correlate(x, kernel, "valid") + 1
    np.testing.assert_array_equal(cli.maps("filter", *arguments)[0], expected)
    sums = " + ".join(map(str, (x[:, 1:4, 2:5] * kernel).sum((1, 2))))
    assert f"output[1, 2] = {sums} + bias 1 = {expected[0, 1, 2]}" in drawn(cli, *arguments, "--at", "1,2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1 2\n3 4\n\n5 6\n7 8", "nest the channels"), ("[[[1,2]], [[1,2],[3,4]]]", "1x2, 2x2")],
)
def test_text_that_is_not_one_input(cli, text, cause):
    Path("x.txt").write_text(text)
    assert cause in cli.error("convert", "x.txt", status=1)


def test_a_grey_picture_is_worked_as_one_channel(cli):
    shown = drawn(cli, ROOT / "sample_images" / "seven.png", "-k", "sobel-x")
    assert shown.count("window") == 1 and "-2" in shown


def test_a_still_of_a_pool_at_its_ragged_edge(cli):
    arguments = (
        SIX,
        "--net",
        "conv:sobel pool:3,ceil,method=mean",
        "--layer",
        "pool1",
        "--map",
        1,
        "--at",
        "1,0",
    )
    row = cli.maps("filter", SIX, "-k", "sobel-y")[0, 0, 3, :3]
    listed = ", ".join(f"{value:g}" for value in row)
    assert f"output[1, 0] = mean({listed}) = {row.mean():.4g}" in drawn(cli, *arguments)


def test_the_animation_has_a_frame_for_each_window(cli):
    for name in "a.gif", "b.gif":
        cli.text("explain", SIX, "-k", "sobel", "--stride", 2, "--padding", 1, "--pool", 3, "-o", name)
    with Image.open("a.gif") as animation:
        assert animation.n_frames == 9 + 1
    assert Path("a.gif").read_bytes() == Path("b.gif").read_bytes()


def test_each_shared_weight_has_its_own_colour(cli):
    cli.text("explain", SIX, "-k", "1 1; 1 1", "--as-dense", "-o", "matrix.png")
    colours, areas = np.unique(pixels("matrix.png")[::3, ::3, :3].reshape(-1, 3), axis=0, return_counts=True)
    areas = areas[(np.ptp(colours, 1) > 20) & (areas > 1000)]
    assert len(areas) == 4 and areas.max() < 1.1 * areas.min()
    shown = drawn(cli, SIX, "-k", "11 12; 13 14", "--as-dense")
    assert "14 13 12 11 " * 25 in " ".join(shown)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-k sobel --at 4,0 -o a.png", "outside conv1's 4x4"),
        ("-k sobel --at 1,1 -o a.gif", "shows them all"),
        ("-k sobel --map 2", "no map 2"),
        ("-k sobel --as-dense -o a.gif", ".npz"),
        ("--net relu -o a.gif", "no convolution or pool"),
        ("-k sobel --layer pool1", "choose from conv1"),
    ],
)
def test_what_cannot_be_shown(cli, options, cause):
    assert cause in cli.error("explain", SIX, *options.split())


@pytest.mark.parametrize(
    ("operation", "worked_out"),
    [
        ("add", "input plus conv1:\n  3 + (-6) = -3"),
        ("subtract", "input minus conv1:\n  3 - (-6) = 9"),
        ("multiply", "input times conv1:\n  3 * (-6) = -18"),
        ("divide", "input divided by conv1:\n  3 / (-6) = -0.5"),
        ("min", "the lesser of input and conv1:\n  min(3, -6) = -6"),
        ("max", "the greater of input and conv1:\n  max(3, -6) = 3"),
        ("concat", "input followed by conv1:\n  3, copied from input"),
    ],
)
def test_the_first_value_of_a_merge_is_worked_out(cli, operation, worked_out):
    Path("x.txt").write_text("3 1\n4 2")
    network = f"conv:{array('k.npy', np.full((1, 1), -2.0))} merge:{operation}"
    assert f"  The first value of {worked_out}\n" in cli.text("explain", "x.txt", "--net", network)


def test_a_merge_gives_the_shapes_of_both_inputs(cli):
    network = "conv:2,3,mode=same merge:add flatten dense:2 dense:3 merge:concat,with=dense1"
    text = cli.text("explain", SIX, "--net", network)
    assert "merge1: 1x6x6 and 2x6x6 -> 2x6x6" in text and "merge2: 2 and 3 -> 5" in text
    assert "copied from dense1" in text


@pytest.mark.parametrize(("channels", "term"), [(5, "the other channel +"), (6, "the other 2 channels +")])
def test_channels_past_the_fourth_make_one_term(cli, rng, channels, term):
    assert term in drawn(cli, array("x.npy", rng.random((channels, 3, 3))), "--net", "conv:1,3")[-1]
