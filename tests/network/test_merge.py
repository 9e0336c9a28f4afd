"""`merge`, against NumPy and SciPy."""

import numpy as np
import pytest
import tifffile
from conftest import CAT, array, photo, pixels
from PIL import Image
from scipy import ndimage

import convtool
from convtool.engine import storing
from convtool.layers.merge import Merge

REFERENCES = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "concat": lambda earlier, current: np.concatenate([earlier, current], 1),
}
BOX = "conv:box,5,mode=same,border=edge,per-channel"


def box(x, size=5):
    return ndimage.uniform_filter(x.astype(float), size, mode="nearest", axes=(-2, -1))


@pytest.fixture(params=["stored", "computed twice"])
def strips(request, small_strips, monkeypatch):
    small_strips(1500)
    if request.param != "stored":
        monkeypatch.setattr(storing, "BUDGET_BYTES", 2000)


@pytest.mark.parametrize("operation", REFERENCES)
@pytest.mark.usefixtures("strips")
def test_the_earlier_stage_comes_first(operation, rng):
    x, merge = rng.random((2, 4, 40, 30)) + 0.5, REFERENCES[operation]
    np.testing.assert_allclose(convtool.run(x, f"{BOX} merge:{operation}"), merge(x, box(x)), atol=1e-5)
    found = convtool.run(x, f"{BOX} tanh {BOX} merge:{operation},with=tanh1")
    np.testing.assert_allclose(found, merge(np.tanh(box(x)), box(np.tanh(box(x)))), atol=1e-5)


@pytest.mark.usefixtures("strips")
def test_residual_blocks_and_long_skips(rng):
    x = rng.random((1, 2, 50, 20))
    stages, net = [np.tanh(x)], "tanh"
    for block in range(6):
        net += f" {BOX} merge:subtract,with={f'merge{block}' if block else 'tanh1'}"
        stages.append(stages[-1] - box(stages[-1]))
    np.testing.assert_allclose(convtool.run(x, net), stages[-1], atol=1e-5)
    found = convtool.run(x, f"{net} merge:add,with=merge1 merge:concat,with=merge1 merge:concat")
    np.testing.assert_allclose(found, np.concatenate([x, stages[1], stages[1] + stages[-1]], 1), atol=1e-5)


def test_a_single_map_is_used_with_every_map_of_the_other_stage(rng):
    x = rng.random((1, 4, 9, 8))
    mask = x.max(1, keepdims=True) >= 0.8
    np.testing.assert_allclose(
        convtool.run(x, "combine:max threshold:0.8,binary merge:multiply"), x * mask, atol=1e-6
    )
    found = convtool.run(x, "combine:max merge:concat merge:subtract,with=combine1")
    np.testing.assert_allclose(found[:, :4], x.max(1, keepdims=True) - x, atol=1e-6)


def test_dividing_by_zero_makes_no_pixel_missing():
    x = np.array([[0, 0.25, 2, np.nan]])
    np.testing.assert_array_equal(
        convtool.run(x, "threshold:0.5 merge:divide").ravel(), [0, np.inf, 1, np.nan]
    )


def test_flat_vectors(rng):
    x = rng.normal(size=(3, 2, 2, 2))
    flat = x.reshape(3, -1)
    found = convtool.run(x, "flatten relu merge:subtract,with=flatten1 merge:concat,with=relu1")
    np.testing.assert_allclose(found, np.hstack([flat.clip(0), flat.clip(max=0)]), atol=1e-6)


def test_every_stage_can_be_written(cli, rng):
    x = rng.random((1, 2, 9, 8))
    cli(
        "run",
        array("x.npy", x),
        "--net",
        f"tanh {BOX} merge:add,tanh1 abs",
        "--layer",
        "all",
        "--format",
        "npy",
    )
    np.testing.assert_allclose(np.load("x_run_tanh1.npy"), np.tanh(x), atol=1e-6)
    np.testing.assert_allclose(np.load("x_run_merge1.npy"), np.tanh(x) + box(np.tanh(x)), atol=1e-5)


def test_then_joins_the_picture_or_a_stage_of_the_model(cli, rng):
    x = rng.normal(size=(1, 2, 9, 8))
    arguments = "run", array("x.npy", x), "--net", "tanh relu", "--then"
    np.testing.assert_allclose(cli.maps(*arguments, "merge:subtract"), x - np.tanh(x).clip(0), atol=1e-6)
    found = cli.maps(*arguments, "abs sigmoid merge:max,with=abs1 merge:add,with=tanh1")
    positive = np.tanh(x).clip(0)
    np.testing.assert_allclose(
        found, np.tanh(x) + np.maximum(positive, 1 / (1 + np.exp(-positive))), atol=1e-6
    )


def test_a_photo_stays_in_colour(cli):
    assert cli.grid("run", CAT, "--net", f"{BOX} merge:max").shape == pixels(CAT).shape


def test_apply_takes_a_blur_from_a_picture(cli):
    values = photo("a.png")
    cli("apply", "a.png", "--net", "conv:box,5 merge:subtract", "-o", "b.png")
    expected = (values - box(values.transpose(2, 0, 1)).transpose(1, 2, 0)).clip(0)
    np.testing.assert_allclose(pixels("b.png"), expected, atol=0.501)


def test_a_measurement_keeps_its_unit_and_its_gaps(cli, rng):
    heights = rng.integers(100, 900, (20, 30)).astype(np.int16)
    heights[5:9, 4:12] = -9999
    tifffile.imwrite("a.tif", heights, imagej=True, extratags=[(42113, "s", 0, "-9999", True)])
    cli("apply", "a.tif", "--net", "conv:box,5 merge:subtract", "-o", "b.tif")
    known = heights != -9999
    expected = np.where(known, heights - box(heights * known) / box(known).clip(1e-9), np.nan)
    np.testing.assert_allclose(convtool.load("b.tif", gray=True)[0, 0], expected, atol=1e-3)


def test_hidden_pixels_lend_no_colour_to_a_merge(cli, rng):
    values = rng.integers(0, 256, (20, 30, 4), np.uint8)
    values[..., 3] = 255
    values[5:9, 4:12, 3] = 0
    Image.fromarray(values).save("a.png")
    cli("apply", "a.png", "--net", "conv:box,5 merge:max", "-o", "b.png")
    planes, shown = values.transpose(2, 0, 1)[:3], values[..., 3] > 0
    expected = np.maximum(planes, box(planes * shown) / box(shown).clip(1e-9)).transpose(1, 2, 0)
    np.testing.assert_allclose(pixels("b.png")[shown, :3], expected[shown], atol=0.501)
    np.testing.assert_array_equal(pixels("b.png")[..., 3], values[..., 3])


def test_a_zero_divisor_passes_no_gradient_back():
    x = np.float32([[0, 0], [3, 0], [3, 2]])
    layer = Merge("divide", earlier_maps=1)
    gradient = layer.backward(x, x[:, :1], np.ones((3, 1), np.float32))
    np.testing.assert_array_equal(gradient, [[0, 0], [0, 0], [0.5, -0.75]])


def test_training_names_the_merge_that_divided_by_zero(cli, rng):
    np.savez("data.npz", x_train=rng.random((20, 8, 8), np.float32), y_train=np.arange(20) % 2)
    net = "conv:4,3,mode=same relu merge:divide pool:global flatten dense:2"
    line = cli.error("train", "data.npz", "--net", net, "-q", "-o", "m.safetensors", status=1)
    assert "merge1 (merge:divide) gave an infinity" in line and "--learning-rate" not in line


@pytest.mark.parametrize(
    ("net", "words"),
    [
        ("conv:sobel merge:add", "3x300x451, but the current one is 2x298x449; keep the size with mode=same"),
        ("conv:2,1 merge:add", "or one of them a single map, as --gray does"),
        ("relu conv:2,1 merge:add", "merge1 (of input and conv1): "),
        ("relu pool:2 merge:add", "a stride or a pool lies between them"),
        ("conv:box merge:subtract", "mode=same and the colours with per-channel"),
        ("pool:global flatten dense:4 merge:add,flatten1", "give both the same length"),
        ("pool:global flatten merge:add", "merge before `flatten`"),
        ("relu merge:add,with=relu2 relu", "merge1: unknown earlier stage 'relu2'"),
        ("merge:plus", "unknown way to merge"),
    ],
)
def test_mistakes(cli, net, words):
    assert words in cli.error("run", CAT, "--net", net)
