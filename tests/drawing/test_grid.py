import json
import random
import shutil
import subprocess
import zlib
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import reference
import tifffile
from conftest import CAT, DATA, array, pixels
from PIL import Image, PngImagePlugin

import convtool
from convtool.cli.commands import run_command
from convtool.drawing import style
from convtool.engine import result, storing


def tiles_of(grid, count, size, columns, gap=4):
    places = [divmod(index, columns) for index in range(count)]
    return [
        grid[row * (size[0] + gap) :, column * (size[1] + gap) :][: size[0], : size[1]]
        for row, column in places
    ]


def assert_levels(tile, expected):
    assert np.abs(tile - np.clip(expected, 0, 255)).max() <= 0.501


@pytest.mark.parametrize(
    ("count", "options", "columns", "gap"),
    [(1, "", 1, 4), (5, "", 3, 4), (4, "--columns 1 --gap 0", 1, 0), (2, "--columns 9 --gap 7", 2, 7)],
)
def test_layout_and_levels(cli, rng, count, options, columns, gap):
    maps = rng.normal(size=(count, 900, 1001)).astype(np.float32) * rng.uniform(0.1, 50, (count, 1, 1))
    grid = cli.grid("convert", array("x.npy", maps), *options.split())
    assert grid.shape == (-(-count // columns) * (900 + gap) - gap, columns * (1001 + gap) - gap)
    for tile, plane in zip(tiles_of(grid, count, (900, 1001), columns, gap), maps, strict=True):
        assert_levels(tile, reference.stretch(plane))


@pytest.mark.parametrize("options", ["filter", "filter --filters 7 --cmap magma", "pool", "filter --pool 40"])
def test_the_png_is_well_formed(cli, options):
    cli(*options.split(), CAT, "-o", "grid.png")
    content, at, deflated = Path("grid.png").read_bytes(), 8, b""
    while at < len(content):
        end = at + 8 + int.from_bytes(content[at : at + 4])
        assert zlib.crc32(content[at + 4 : end]) == int.from_bytes(content[end : end + 4])
        deflated += content[at + 8 : end] * (content[at + 4 : at + 8] == b"IDAT")
        at = end + 4
    assert len(zlib.decompress(deflated)) == pixels("grid.png").size + len(pixels("grid.png"))
    if shutil.which("pngcheck"):
        subprocess.run(["pngcheck", "-q", "grid.png"], check=True)


@pytest.mark.parametrize("scale", ["shared", "signed", "-1:2"])
def test_scales(cli, rng, scale):
    maps = rng.normal(size=(2, 40, 40)) * [[[1]], [[3]]]
    tiles = tiles_of(cli.grid("convert", array("x.npy", maps), "--scale", scale), 2, (40, 40), 2)
    for tile, plane in zip(tiles, maps, strict=True):
        ends = {"shared": (maps.min(), maps.max()), "signed": np.abs(plane).max() * np.array([-1, 1])}
        low, high = ends.get(scale, (-1, 2))
        assert_levels(tile, (plane - low) / (high - low) * 255)


def test_a_blur_keeps_brightness_and_a_bias_does_not(cli):
    arguments = ("filter", CAT, "-k", "box", "--per-channel")
    maps = cli.maps(*arguments)[0].transpose(1, 2, 0)
    assert_levels(cli.grid(*arguments), maps * 255)
    assert_levels(cli.grid(*arguments, "--bias", 0.1), reference.stretch(maps))


def test_a_dead_filter_is_one_flat_tile(cli):
    dead, live = tiles_of(
        cli.grid("filter", CAT, "-k", "0 0 0; 0 0 0; 0 0 0", "-k", "sobel-x"), 2, (298, 449), 2
    )
    assert np.ptp(dead) == 0
    assert np.abs(live.astype(int) - cli.grid("filter", CAT, "-k", "sobel-x")).max() <= 1


def test_faint_detail_is_not_taken_for_noise(cli):
    tifffile.imwrite("faint.tif", np.uint16(60000 + (np.arange(80) > 40))[None].repeat(50, 0))
    assert np.ptp(cli.grid("filter", "faint.tif", "-k", "sobel-x")) == 255
    assert np.ptp(cli.grid("run", CAT, "--net", "conv:8,3 relu " * 7 + "conv:1,3")) == 255


def test_a_colour_map_is_a_palette(cli):
    levels = cli.grid("filter", CAT, "--filters", 1)
    cli("filter", CAT, "--filters", 1, "--cmap", "viridis", "-o", "viridis.png")
    with Image.open("viridis.png") as image:
        np.testing.assert_array_equal(
            image.convert("RGB"), matplotlib.colormaps["viridis"](levels, bytes=True)[..., :3]
        )


@pytest.mark.parametrize("options", ["", "--tile-size full", "--tile-size 53", "--cmap jet --columns 1"])
def test_a_grid_reads_back_as_its_maps(cli, rng, options):
    maps = rng.normal(size=(1, 5, 7, 11))
    maps[0, 2] = 0.25
    cli("convert", array("x.npy", maps), "-o", "grid.png", *options.split())
    assert (np.abs(convtool.load("grid.png") - maps) <= np.ptp(maps, (2, 3), keepdims=True) / 509).all()


def test_tiny_maps_are_enlarged_without_smoothing(cli):
    grid = cli.grid("convert", array("x.npy", np.eye(3)))
    np.testing.assert_array_equal(grid, np.kron(np.eye(3), np.full((32, 32), 255)))


def test_a_huge_grid_is_shrunk_by_area(rng, monkeypatch, capfd):
    monkeypatch.setattr(style, "MAX_GRID_PIXELS", 3000)
    plane = rng.normal(size=(80, 120))
    assert run_command(["convert", array("x.npy", plane), "-o", "grid.png"]) == 0
    assert "shrunk from 80x120 to 40x60" in capfd.readouterr().err
    assert_levels(pixels("grid.png"), reference.stretch(plane.reshape(40, 2, 60, 2).mean((1, 3))))


@pytest.mark.parametrize(("options", "words"), [("--tile-size 20", "shrunk"), ("", "NaN")])
def test_a_grid_that_lost_more_is_refused(cli, rng, options, words):
    plane = rng.random((40, 40))
    plane[0, 0] = np.nan if words == "NaN" else 0
    cli("convert", array("x.npy", plane), "-o", "grid.png", *options.split())
    line = cli.error("pool", "grid.png", status=1)
    assert words in line and ".npy" in line


def test_a_clipped_grid_is_read_as_drawn(cli, rng):
    plane = rng.random((40, 40))
    cli("convert", array("x.npy", plane), "-o", "grid.png", "--scale", "0:0.5")
    np.testing.assert_allclose(convtool.load("grid.png")[0, 0], plane.clip(0, 0.5), atol=0.001)


@pytest.mark.parametrize("change", ["none", "crop", "alpha", "first record only"])
def test_a_sharpened_photo_is_an_ordinary_picture(cli, change):
    cli("filter", CAT, "-k", "sharpen", "--per-channel", "-o", "sharp.png")
    with Image.open("sharp.png") as image:
        info = PngImagePlugin.PngInfo()
        for key, text in list(image.text.items())[: 1 if change == "first record only" else None]:
            info.add_text(key, text)
        edited = image.crop((5, 9, 200, 100)) if change == "crop" else image.copy()
    if change != "none":
        edited.convert("RGBA" if change == "alpha" else "RGB").save("sharp.png", pnginfo=info)
    edited.save("plain.bmp")
    np.testing.assert_array_equal(cli.grid("pool", "sharp.png"), cli.grid("pool", "plain.bmp"))
    np.testing.assert_array_equal(convtool.load("sharp.png"), convtool.load("plain.bmp"))


@pytest.mark.parametrize(
    "arguments",
    [
        "filter --filters 7 --threshold mean --pool 2",
        "filter --filters 5 --scale shared",
        "filter -k sobel -k gaussian --per-channel --columns 1",
        "filter --filters 4 --size 15 --mode same --border wrap",
        "pool --size 20 --stride 3 --divide-by 1",
        "run --net=conv:4,3\tthreshold\tconv:6,3\tsoftmax",
        "run --net=" + "conv:3,3\tthreshold\t" * 5,
        "run --net=conv:gabor,angles=5,size=7\tabs\tconv:sobel\tcombine:max,every=3",
    ],
)
def test_a_small_budget_gives_the_same_results(cli, monkeypatch, small_strips, arguments):
    arguments = [*arguments.split(" "), str(CAT)]
    monkeypatch.setattr(storing, "BUDGET_BYTES", 300_000)
    monkeypatch.setattr(result, "PART_BYTES", 200_000)
    small_strips(100_000)
    for name in ("small.png", "small.npy"):
        assert run_command([*arguments, "-o", name]) == 0
    # A value within rounding of its threshold may fall either way.
    assert np.mean(np.abs(pixels("small.png").astype(int) - cli.grid(*arguments)) > 1) < 1e-3
    assert np.mean(np.abs(np.load("small.npy") - cli.maps(*arguments)) > 1e-5) < 1e-3


def test_split(cli):
    names = cli.text("filter", CAT, "--filters", 3, "--split").split()
    assert names == [f"chelsea_filter_m00{index}.png" for index in range(3)]
    for name, plane in zip(names, cli.maps("filter", CAT, "--filters", 3)[0], strict=True):
        assert_levels(pixels(name), reference.stretch(plane))


def test_a_tiff_is_a_float_stack(cli):
    cli.shell(f"convtool filter {CAT} -o a.tif && convtool filter {CAT} --format tif -o - | cat > b.tif")
    for name in ("a.tif", "b.tif"):
        with tifffile.TiffFile(name) as file:
            assert file.is_imagej and len(file.pages) == 2
            np.testing.assert_array_equal(file.asarray(), cli.maps("filter", CAT)[0], strict=True)


def test_a_grid_holds_no_folder_and_no_metadata(cli, tmp_path):
    exif = Image.Exif()
    exif[0x010E] = "secret place"
    Image.fromarray(pixels(CAT)).save("in.jpg", exif=exif)
    cli("filter", tmp_path / "in.jpg", "-k", array(tmp_path / "secret.npy", np.eye(3)), "-o", "grid.png")
    content = Path("grid.png").read_bytes()
    assert b"secret" not in content and tmp_path.name.encode() not in content


def test_format_1_still_opens():
    np.testing.assert_allclose(
        convtool.load(DATA / "grid_v1.png")[0], np.arange(18).reshape(3, 2, 3), atol=0.01
    )


def test_a_fuzzed_record_gives_maps_or_a_clean_error():
    with Image.open(DATA / "grid_v1.png") as image:
        original, levels = dict(image.text), np.asarray(image)
    rng, outcomes = random.Random(1), set()
    odd = [
        None,
        True,
        -1,
        0,
        1,
        2,
        10**12,
        10**400,
        1.5,
        1e308,
        "x",
        [],
        {},
        [1],
        [[1]],
        [0, 0, 0],
        [3, 2, 3],
        [10**6] * 3,
        ["nan"],
    ]
    for _ in range(1500):
        texts, key = dict(original), rng.choice(list(original))
        if rng.random() < 0.6:
            record = json.loads(texts[key])
            texts[key] = json.dumps(record | {rng.choice(list(record)): rng.choice(odd)})
        else:
            at = rng.randrange(len(texts[key]))
            texts[key] = (
                texts[key][:at] + rng.choice(["", "9", "-", "[" * 3000, "e9", '"']) + texts[key][at + 1 :]
            )
        info = PngImagePlugin.PngInfo()
        for key, text in texts.items():
            info.add_text(key, text)
        Image.fromarray(levels).save("grid.png", pnginfo=info)
        try:
            outcomes.add(convtool.load("grid.png").ndim)
        except convtool.ConvtoolError as error:
            assert "damaged PNG" not in str(error)  # the reader names the fault; it does not trip over it
            outcomes.add("error")
    assert outcomes == {4, "error"}
