import sys

import numpy as np
import pytest
from conftest import CAT, DATA, ROOT, array, photo, pixels
from PIL import Image

SIX = ROOT / "sample_images" / "six.txt"
LECTURE = ("-k", "1 -1 -1; -1 1 -1; -1 -1 1", "-k", "-1 1 -1; -1 1 -1; -1 1 -1")
COUNTING = "1 2 3; 4 5 6; 7 8 9"


def test_theano(cli):
    maps = cli.maps("filter", DATA / "cat.png", "--filters", 2, "--size", 9, "--divide-by", 256)
    np.testing.assert_allclose(maps, np.load(DATA / "cat_maps.npy"), atol=1e-5)


@pytest.mark.parametrize(
    ("row", "kernel", "options", "expected"),
    [
        ([0, 1, 2], "2 1 0", "--mode full", [0, 2, 5, 2, 0]),
        ([2, 1, 0], "0 1 2", "--mode full", [0, 2, 5, 2, 0]),
        ([0, 1, 2], "2 1 0", "--mode same", [2, 5, 2]),
        ([0, 1, 2], "2 1 0", "--mode valid", [5]),
        ([1, 2, 3, 4], "1 10", "--mode same", [1, 12, 23, 34]),
        ([1, 2, 3, 4], "1 10", "--mode same --correlate", [21, 32, 43, 4]),
        ([1, 2, 3, 4], "1 1", "--padding 0x1 --border wrap --stride 2 --bias -1", [4, 4, 4]),
        ([1, 2, 3, 4], "1 -1", "--dilation 2", [2, 2]),
        ([-1000, 0, 1000], "1", "--activation sigmoid", [0, 0.5, 1]),
    ],
)
def test_rows(cli, row, kernel, options, expected):
    assert cli.maps("filter", array("x.npy", [row]), "-k", kernel, *options.split()).tolist() == [
        [[expected]]
    ]


def test_lecture(cli):
    assert cli.maps("filter", SIX, *LECTURE)[0].tolist() == [
        [[3, -1, -3, -1], [-3, 1, 0, -3], [-3, -3, 0, 1], [3, -2, -2, -1]],
        [[-1, -1, -1, -1], [-1, -1, -2, 1], [-1, -1, -2, 1], [-1, 0, -4, 3]],
    ]
    assert cli.maps("filter", SIX, *LECTURE, "--pool", 2)[0].tolist() == [[[3, 0], [3, 1]], [[-1, 1], [0, 3]]]


def test_raw_values_are_neither_clipped_nor_wrapped(cli):
    Image.fromarray(np.uint8([[255, 255, 0, 0]] * 3)).convert("RGB").save("step.png")
    maps = cli.maps("filter", "step.png", "-k", "-1 0 1; -2 0 2; -1 0 1", "--correlate", "--divide-by", 1)
    assert maps.ravel().tolist() == [-1020, -1020]


def test_an_impulse_gives_the_kernel(cli):
    arguments = ("filter", array("x.npy", np.pad([[1]], 1)), "-k", COUNTING, "--mode", "same")
    assert cli.maps(*arguments).ravel().tolist() == list(range(1, 10))
    assert cli.maps(*arguments, "--correlate").ravel().tolist() == list(range(9, 0, -1))


def test_a_kernel_larger_than_the_image(cli):
    arguments = ("filter", array("x.npy", np.ones((2, 2))), "-k", COUNTING)
    assert "3x3 kernel is larger than the 2x2" in cli.error(*arguments, status=1)
    assert cli.maps(*arguments, "--mode", "same").tolist() == [[[[12, 16], [24, 28]]]]
    assert cli.maps(*arguments, "--mode", "full").shape == (1, 1, 4, 4)


def test_shapes_are_checked_before_pixels_are_decoded(cli, tmp_path):
    photo("cut.png")
    content = (tmp_path / "cut.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(content[:200] + bytes(99) + content[299:])  # only decoding finds this
    assert "kernel is larger" in cli.error("filter", "cut.png", "--size", 45, status=1)


def test_a_zero_sum_kernel_survives_unit_sum(cli):
    Image.new("RGB", (90, 60), (200, 77, 31)).save("flat.png")
    arguments = ("filter", "flat.png", "-k", "0.1 0.2 -0.3; 0.7 -0.4 -0.3", "--unit-sum")
    np.testing.assert_allclose(cli.maps(*arguments), 0, atol=1e-6)
    assert np.ptp(cli.grid(*arguments)) == 0


def test_one_nan_makes_nine(cli):
    x = np.ones((9, 9))
    x[4, 4] = np.nan
    assert np.isnan(cli.maps("filter", array("x.npy", x), "-k", "sobel-x", "--mode", "same")).sum() == 9


@pytest.mark.parametrize("size", [1, 3, 9, 31])
def test_a_flat_map_is_kept_whole_and_drawn_flat(cli, size):
    arguments = ("filter", array("x.npy", np.full((3, 333, 777), 0.3)), "--filters", 1, "--size", size)
    np.testing.assert_array_equal(cli.maps(*arguments, "--threshold", "mean"), cli.maps(*arguments))
    assert np.ptp(cli.grid(*arguments)) == 0


def test_a_grey_file_is_three_equal_channels(cli):
    brick = ROOT / "sample_images" / "brick.png"
    Image.fromarray(pixels(brick)).convert("RGB").save("rgb.png")
    for arguments in [("filter",), ("filter", "-k", "sobel", "--per-channel"), ("pool",), ("threshold",)]:
        np.testing.assert_allclose(cli.maps(*arguments, brick), cli.maps(*arguments, "rgb.png"), atol=1e-6)


def test_the_default_name(cli):
    assert cli.text("filter", CAT) == "chelsea_filter.png\n"
    assert "already exists" in cli.error("filter", CAT)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--filters 0", "--filters"),
        ("--filters 1000000000", "limit"),
        ("--filters 60000 --size 4000", "limit"),
        ("--size 3x", "N or HxW"),
        ("--seed -1", "--seed"),
        ("--bias nan", "finite"),
        ("--mode same --padding 1", "only one"),
        ("--padding 1000000", "limit"),
        ("--threshold high", "mean"),
        ("--scale 1:0", "below"),
        ("--cmap virdis", "viridis"),
        ("--fliters 2", "--filters"),
        ("-k sobl", "did you mean 'sobel'"),
        ("-k gaussian:sigma=1e9", "limit"),
        ("-k gaussian:sigm=1", "did you mean 'sigma'"),
        ("-k sobel --size 5", "--size"),
        ("-k sobel --filters 2", "--filters"),
        ("-k nowhere.npy", "no such"),
        ("--key conv1", "weight file"),
        ("-o out.bmp", ".png"),
        ("-o out.png --format npy", "does not match"),
        ("-o out.csv --split", "table"),
        ("-o out.svg", "--figure"),
        ("-o - --json", "standard output"),
        ("-o - --split", "one result"),
    ],
)
def test_bad_usage(cli, options, words):
    assert words in cli.error("filter", CAT, *options.split())


def imported(cli, *arguments):
    lines = cli.shell(f"{sys.executable} -X importtime -m convtool {' '.join(map(str, arguments))}").stderr
    return {line.split("|")[-1].strip().split(".")[0] for line in lines.decode().splitlines()}


def test_heavy_modules_stay_off_the_common_paths(cli):
    assert "numpy" not in imported(cli, "--help") | imported(cli, "filter", "--help")
    used = imported(cli, "filter", CAT, ROOT / "sample_images" / "coffee.jpg")
    assert "numpy" in used
    assert not used & {"scipy", "matplotlib", "tifffile", "PIL", "pillow_heif", "tqdm", "safetensors"}


def test_version(cli):
    from importlib.metadata import version

    assert cli.text("--version") == f"convtool {version('convtool')}\n"
