"""Stacks in, stacks out."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import CAT, DATA
from scipy import ndimage

import convtool
from convtool.cli.commands import run_command

HYPER = DATA / "cases" / "hyper.tif"


def run(*arguments):
    assert run_command([*map(str, arguments), "-qf"]) == 0


def read(path):
    with tifffile.TiffFile(path) as file:
        metadata = (
            tifffile.xml2dict(file.ome_metadata)["OME"]["Image"] if file.is_ome else file.imagej_metadata
        )
        return file.series[0].axes, file.asarray(), metadata, file.pages.first.resolution


def test_an_imagej_hyperstack_keeps_its_axes_and_scale():
    run("filter", HYPER, "-k", "gaussian", "-o", "h.tif")
    axes, values, metadata, resolution = read("h.tif")
    assert (axes, metadata["unit"], metadata["spacing"], resolution) == ("ZCYX", "um", 0.5, (5, 5))
    expected = ndimage.gaussian_filter(tifffile.imread(HYPER) * 1.0, (0, 0, 1, 1))[..., 4:-4, 4:-4]
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    run("pool", HYPER, "-o", "p.tif")
    assert (read("p.tif")[1].shape, read("p.tif")[3]) == ((3, 2, 8, 8), (2.5, 2.5))
    run("filter", HYPER, "-k", "box", "--frame", 3, "-o", "one.tif")
    assert (read("one.tif")[0], read("one.tif")[2]["unit"]) == ("YX", "um")


@pytest.fixture(params=["imagej TZC", "ome TZC", "ome CZ", "ome ZT", "plain Z"])
def stack(request, rng):
    dialect, axes = request.param.split()
    values = rng.integers(0, 4000, (*({"T": 2, "Z": 3, "C": 2}[axis] for axis in axes), 12, 14), np.uint16)
    metadata = {
        "imagej": {"Labels": ["DAPI", "<GFP>"] * 6, "unit": "um", "finterval": 2.5, "Info": "secret"},
        "ome": {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.3, "PhysicalSizeZ": 1.5}
        | ({"Channel": {"Name": ["DAPI", "<GFP>"]}} if "C" in axes else {}),
    }.get(dialect)
    options = (
        {dialect: True, "metadata": metadata | {"axes": axes + "YX"}} if metadata else {"metadata": None}
    )
    tifffile.imwrite("x.tif", values, photometric="minisblack", **options)
    return dialect, axes, values


def test_apply_gives_the_same_stack(stack):
    dialect, axes, values = stack
    run("apply", "x.tif", "--net", "median:3")
    written_axes, written, metadata, _ = read("x_apply.tif")
    np.testing.assert_array_equal(
        written, ndimage.median_filter(values, 3, mode="nearest", axes=(-2, -1)), strict=True
    )
    assert written_axes == axes + "YX" and b"secret" not in Path("x_apply.tif").read_bytes()
    if dialect == "imagej":
        assert (metadata["Labels"], metadata["finterval"]) == (["DAPI", "<GFP>"] * 6, 2.5)
    elif dialect == "ome":
        assert [metadata["Pixels"][f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.2, 0.3, 1.5]
        assert "C" not in axes or [each["Name"] for each in metadata["Pixels"]["Channel"]] == [
            "DAPI",
            "<GFP>",
        ]


def test_maps_become_channels_and_read_back_as_they_were(stack):
    dialect, axes, values = stack
    arguments = ("filter", "x.tif", "-k", "sobel", "--stride", 2)
    (
        run(*arguments, "-o", "maps.tif"),
        run(*arguments, "-o", "page{frame}.npy"),
        run(*arguments, "-j", 1, "-o", "j1.tif"),
    )
    assert Path("maps.tif").read_bytes() == Path("j1.tif").read_bytes()
    frames = np.concatenate([np.load(path) for path in sorted(Path().glob("page*.npy"))])
    for frame, maps in enumerate(frames):
        np.testing.assert_array_equal(convtool.load("maps.tif", frame=frame)[0], maps)
    written_axes, written, metadata, _ = read("maps.tif")
    at = axes.find("C") + 1 or len(axes)
    expected = np.moveaxis(frames.reshape(*values.shape[:-2], 2, 5, 6), -3, at)
    assert written_axes == (axes if "C" in axes else axes + "C") + "YX"
    np.testing.assert_array_equal(written, expected.reshape(written.shape))
    names = (
        ["DAPI sobel-x", "DAPI sobel-y", "<GFP> sobel-x", "<GFP> sobel-y"]
        if "C" in axes
        else ["sobel-x", "sobel-y"]
    )
    if dialect == "ome":
        assert [each["Name"] for each in metadata["Pixels"]["Channel"]] == names
        assert metadata["Pixels"]["PhysicalSizeX"] == 0.4
    else:
        assert metadata["Labels"][: len(names)] == names
    run("pool", "maps.tif", "--size", 1, "-o", "again.tif")
    np.testing.assert_array_equal(read("again.tif")[1], written)


@pytest.mark.parametrize(
    ("arguments", "planes"),
    [
        (["pool", DATA / "cases" / "grey.tif"], 1),
        (["filter", DATA / "cases" / "grey.tif", "-k", "sobel", "--per-channel"], 2),
        (["pool", CAT], 3),
        (["filter", CAT, "--filters", 3], 3),
        (["filter", CAT, "--filters", 1], 1),
    ],
)
def test_one_image_reads_back_as_the_same_maps(arguments, planes):
    run(*arguments, "-o", "x.tif"), run(*arguments, "-o", "x.npy")
    assert (
        read("x.tif")[0] == ("CYX" if planes > 1 else "YX")
        and read("x.tif")[1].size == planes * np.load("x.npy")[0, 0].size
    )
    np.testing.assert_array_equal(convtool.load("x.tif"), np.load("x.npy"), strict=True)


def test_own_maps_are_filtered_one_by_one_and_keep_their_names(cli):
    run("filter", CAT, "-k", "gabor:angles=3", "-o", "x.tif")
    report = json.loads(cli.text("filter", "x.tif", "-k", "box", "--json"))
    assert [each["name"] for each in report["maps"]] == ["gabor 0°", "gabor 60°", "gabor 120°"]


def test_a_file_a_page_or_a_map(cli):
    assert len(cli.text("apply", HYPER, "-k", "box", "-o", "page{frame}.tif").split()) == 6
    assert cli.text("filter", HYPER, "-k", "sobel", "--split", "-o", "s.tif").split() == [
        "s_m000.tif",
        "s_m001.tif",
    ]
    report = json.loads(cli.text("filter", HYPER, "-k", "sobel", "-o", "both.tif", "--json"))
    np.testing.assert_allclose(read("s_m001.tif")[1], both := read("both.tif")[1][:, 1::2], atol=1e-6)
    assert (report["frames"], report["maps"][1]["max"]) == (6, pytest.approx(both.max()))
    assert cli.text("filter", HYPER, "-k", "sobel", "-o", "both.tif", "--skip-existing") == ""


def test_pages_of_several_sizes(rng):
    pages = [rng.integers(0, 256, size, np.uint8) for size in [(9, 9), (9, 9), (12, 7, 3)]]
    with tifffile.TiffWriter("x.tif") as file:
        for page in pages:
            file.write(page, metadata=None, compression="lzw")
    run("apply", "x.tif", "-k", "identity"), run("filter", "x.tif", "-k", "sobel", "-o", "maps.tif")
    for frame, page in enumerate(pages):
        np.testing.assert_array_equal(tifffile.imread("x_apply.tif", key=frame), page)
        expected = convtool.run(convtool.load("x.tif", frame=frame), "conv:sobel")
        np.testing.assert_array_equal(convtool.load("maps.tif", frame=frame), expected)


@pytest.mark.parametrize("command", ["apply", "filter"])
def test_memory_follows_a_few_pages(command):
    tifffile.imwrite("x.tif", shape=(300, 400, 400), dtype=np.uint16, imagej=True, metadata={"axes": "ZYX"})
    tracemalloc.start()
    run(command, "x.tif", "-k", "box", "-j", 2, "-o", "out.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("x.tif").stat().st_size / 2
