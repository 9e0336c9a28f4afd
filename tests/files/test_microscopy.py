"""ImageJ's and OME's files: values as stored or calibrated, tables only for display, and nothing private."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import DATA, ROOT
from imagej import open_in_imagej
from scipy import ndimage

import convtool
from convtool.cli.commands import run_command

RASTERS = DATA / "cases" / "rasters"
STORED = np.arange(2 * 8 * 9).reshape(2, 8, 9) ** 2 % 251
GREEN = np.uint16([[0], [257], [0]]) * np.arange(256, dtype=np.uint16)


def run(*arguments, out="out.tif"):
    assert run_command([*map(str, arguments), "-qf", "-o", out]) == 0
    return out


def blurred(values):
    return ndimage.gaussian_filter(values * 1.0, 1, mode="nearest", axes=(-2, -1))


def imagej(values, path="in.tif", colormap=None, **metadata):
    metadata = {"axes": "ZYX"} | metadata
    tifffile.imwrite(path, values, imagej=True, resolution=(4, 2), colormap=colormap, metadata=metadata)
    return path


def ome_of(path):
    with tifffile.TiffFile(path) as file:
        return tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]


@pytest.mark.parametrize("name", ["ij_inverted.tif", "ij_inverted_f.tif", "ij_green8.tif"])
def test_a_display_table_changes_no_value_and_is_kept(name):
    stored = tifffile.imread(RASTERS / name)
    np.testing.assert_array_equal(tifffile.imread(run("filter", RASTERS / name, "-k", 1)), stored)
    with (
        tifffile.TiffFile(RASTERS / name) as before,
        tifffile.TiffFile(run("apply", RASTERS / name, "-k", "gaussian")) as after,
    ):
        np.testing.assert_allclose(
            after.asarray(), blurred(stored), atol=0.5 if stored.dtype == np.uint8 else 1e-4
        )
        assert (after.pages.first.photometric, after.asarray().dtype) == (
            before.pages.first.photometric,
            stored.dtype,
        )
        np.testing.assert_array_equal(after.pages.first.colormap, before.pages.first.colormap)


def test_negative_values_come_back_as_float32():
    run("filter", RASTERS / "ball.tif", "-k", "log:2", "--mode", "same", "--border", "edge", out="maps.tif")
    written = tifffile.imread(run("apply", RASTERS / "ball.tif", "-k", "log:2"))
    np.testing.assert_allclose(written, tifffile.imread("maps.tif"), atol=1e-3, strict=True)
    assert written.min() < -20


def test_imagej_shows_the_calibrated_values_that_convtool_reads_and_writes():
    line = {"cf": 0, "c0": -10.5, "c1": 0.25, "vunit": "\\u00B0C", "unit": "um", "min": 5, "max": 99}
    inputs = [
        imagej(np.uint16(STORED), "line.tif", GREEN, **line),
        imagej(np.uint8(STORED), "bytes.tif", GREEN, **line),
        imagej(np.int16(STORED - 99), "signed.tif", **line),
        imagej(np.int16(STORED - 99), "plain.tif", unit="um"),
        imagej(np.uint16(STORED + 32700), "ct.tif", cf=0, c0=-32768, c1=1, vunit="HU"),
    ]
    jobs = [
        ["apply", "--net", "median:3"],
        ["apply", "-k", "sharpen"],
        ["apply", "--net", "threshold:mean,binary"],
        ["filter", "-k", 1],
    ]
    outputs = [
        run(job[0], path, *job[1:], out=f"{at}_{path}") for path in inputs for at, job in enumerate(jobs)
    ]
    opened = open_in_imagej(*inputs, *outputs)
    for number, (path, source) in enumerate(zip(inputs, opened, strict=False)):
        median, sharp, mask, maps = opened[len(inputs) + 4 * number :][:4]
        values = source.values.reshape(STORED.shape)
        np.testing.assert_array_equal(convtool.load(path, frame=1)[0, 0], values[1])
        np.testing.assert_array_equal(
            median.values, ndimage.median_filter(values, (1, 3, 3), mode="nearest").ravel()
        )
        np.testing.assert_array_equal(
            sharp.values, np.ravel([each - ndimage.laplace(each, mode="nearest") for each in values])
        )
        np.testing.assert_array_equal(mask.values, 255 * (source.values >= values.mean()))
        np.testing.assert_array_equal(maps.values, source.values)
        assert {each.unit for each in (median, sharp, maps)} == {source.unit}
        assert {each.pixel_width for each in (median, sharp, mask, maps)} == {source.pixel_width}
        assert {each.top_colour for each in (median, sharp, mask)} == {source.top_colour}
        assert (mask.unit, mask.display_range) == ("Gray Value", [0, 255])
        assert "line" not in path or median.display_range == source.display_range != sharp.display_range


def test_imagej_opens_compressed_outputs():
    paths = [ROOT / "sample_images" / name for name in ("cells.tif", "heights.tif")]
    outputs = [run("apply", path, "-k", 1, out=path.name) for path in paths]
    for path, opened in zip(paths, open_in_imagej(*outputs), strict=True):
        np.testing.assert_array_equal(opened.values, tifffile.imread(path).ravel())


def test_a_compressed_output_has_no_predictor():
    with tifffile.TiffFile(run("apply", ROOT / "sample_images" / "cells.tif", "-k", 1)) as file:
        assert (file.pages.first.compression, file.pages.first.predictor) == (8, 1)


def test_one_slice_keeps_the_calibration():
    imagej(np.uint16(STORED), cf=0, c0=1, c1=2, vunit="nm")
    run("apply", "in.tif", "-k", 1, out="page{frame}.tif")
    np.testing.assert_array_equal(convtool.load("page001.tif")[0, 0], 1 + 2 * STORED[1])


def test_a_curved_calibration_is_not_applied_and_stays_only_with_the_stored_values():
    imagej(np.uint16(STORED), cf=1, c0=1, c1=2, c2=3, vunit="OD")
    np.testing.assert_array_equal(convtool.load("in.tif")[0, 0], STORED[0])
    for kernel, is_kept in [("box", True), ("sharpen", False)]:
        with tifffile.TiffFile(run("apply", "in.tif", "-k", kernel)) as file:
            assert ("c2" in file.imagej_metadata, "vunit" in file.imagej_metadata) == (is_kept, is_kept)


@pytest.mark.parametrize(
    "metadata",
    [
        {"Labels": ["PRIVATE"] * 2},
        {"Labels": ["PRIVATE 1", "PRIVATE 2"]},
        {"Labels": ["PRIVATE.dcm", "PRIVATE2.dcm"], "axes": "CYX"},
        {"Labels": ["c:1/2 - PRIVATE", "c:2/2 - PRIVATE"], "axes": "CYX"},
        {"Labels": ["red\nPRIVATE", "green\nPRIVATE"], "axes": "CYX"},
        {"Info": "Patient: PRIVATE"},
        None,
    ],
)
def test_imagejs_labels_and_info_are_private(metadata):
    path = imagej(np.uint16(STORED), **metadata) if metadata else RASTERS / "slice_labels.tif"

    def is_in(output):
        return any("PRIVATE".encode(coding) in Path(output).read_bytes() for coding in ("ascii", "utf-16le"))

    for command in ("apply", "filter"):
        assert not is_in(run(command, path, "-k", "box"))
        assert not is_in(run(command, path, "-k", "box", "--frame", 1))
        assert not is_in(run(command, path, "-k", "box", out="out.ome.tif"))
    assert is_in(run("apply", path, "-k", "box", "--keep-metadata", "--frame", 1))
    with (
        tifffile.TiffFile(path) as before,
        tifffile.TiffFile(run("apply", path, "-k", "box", "--keep-metadata")) as after,
    ):
        for key in ("Labels", "Info"):
            assert after.imagej_metadata.get(key) == before.imagej_metadata.get(key)


def test_omes_image_names_are_private():
    private = {"Name": "PRIVATE & <co>", "AcquisitionDate": "2020-01-02T03:04:05", "Description": "PRIVATE"}
    tifffile.imwrite("in.ome.tif", np.uint16(STORED), metadata={"axes": "ZYX", **private})
    for command in ("apply", "filter"):
        content = Path(run(command, "in.ome.tif", "-k", "box")).read_bytes()
        assert b"PRIVATE" not in content and b"2020" not in content
    kept = ome_of(run("apply", "in.ome.tif", "-k", "box", "--keep-metadata"))
    assert {key: kept[key] for key in private} == private


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("apply -o out/", ["out/x_apply.ome.tif"]),
        ("filter --format tif", ["x_filter.ome.tif"]),
        ("apply -o {stem}_soft{ext}", ["x_soft.ome.tif"]),
        ("apply -o out/{stem}.ome.tif", ["out/x.ome.tif"]),
        ("apply -o out/{stem}.tif", ["out/x.ome.tif"]),
        ("apply --frame 1", ["x_apply_f001.ome.tif"]),
        ("filter -k 1 --split -o y.ome.tif", ["y_m000.ome.tif", "y_m001.ome.tif"]),
    ],
)
def test_ome_stays_at_the_end_of_the_name(cli, arguments, names):
    tifffile.imwrite("x.ome.tif", np.uint16(STORED), metadata={"axes": "ZYX"})
    assert cli.text(*arguments.split(), "x.ome.tif", "-k", "box").split() == names
    assert all(ome_of(name) for name in names)


@pytest.mark.parametrize(("command", "step"), [("apply -k box", 1), ("pool", 2)])
def test_an_ome_name_makes_an_ome_file_at_the_same_scale(command, step):
    shutil.copy(ROOT / "sample_images" / "cells.tif", "in.tif")
    found = ome_of(run(*command.split(), "in.tif", out="x.ome.tif"))["Pixels"]
    assert [found[f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.5 * step, 0.5 * step, 1.5]
    assert (found["PhysicalSizeXUnit"], found["SizeZ"]) == ("µm", 3)
    assert [each["Name"] for each in found["Channel"]] == ["nuclei", "membranes"]


def test_ome_gets_calibrated_values_since_it_cannot_hold_the_calibration():
    imagej(np.uint16(STORED), cf=0, c0=1, c1=0.5, vunit="nm", axes="TYX", finterval=2, tunit="min")
    np.testing.assert_array_equal(
        tifffile.imread(run("apply", "in.tif", "-k", 1, out="x.ome.tif")), 1 + STORED / 2
    )
    assert [ome_of("x.ome.tif")["Pixels"][key] for key in ("TimeIncrement", "TimeIncrementUnit")] == [
        2,
        "min",
    ]


@pytest.mark.parametrize("name", ["chelsea.png", "heights.tif"])
def test_any_input_can_be_written_as_ome(name):
    path = ROOT / "sample_images" / name
    tifffile.imwrite("pages.tif", np.uint16(STORED))
    for source in (path, "pages.tif"):
        assert ome_of(run("apply", source, "-k", 1, out="a.ome.tif")) and ome_of(
            run("filter", source, "--size", 3, out="f.ome.tif")
        )
    convtool.save("saved.ome.tif", convtool.load(path))
    assert ome_of("saved.ome.tif")
    np.testing.assert_array_equal(convtool.load("saved.ome.tif"), convtool.load(path))


@pytest.mark.parametrize("name", ["ij_inverted.tif", "ij_inverted_f.tif", "ij_green8.tif"])
def test_a_model_in_format_1_still_sees_the_picture_that_it_was_trained_on(name):
    with tifffile.TiffFile(RASTERS / name) as file:
        page = file.pages.first
        tifffile.imwrite("picture.tif", page.asarray(), photometric=page.photometric, colormap=page.colormap)
    options = ("--model", DATA / "model_v1.safetensors", "--frame", 0, "--layer", "conv1")
    measured, picture = (
        np.load(run("run", path, *options, out="x.npy")) for path in (RASTERS / name, "picture.tif")
    )
    np.testing.assert_array_equal(measured, picture)


def test_a_composite_of_bytes_keeps_its_mode_and_each_channels_table():
    """ImageJ also writes the first channel's table as the palette."""
    tables = [np.uint8(GREEN >> 8), np.uint8(GREEN >> 8)[[1, 0, 2]]]
    tags = tifffile.imagej_metadata_tag({"LUTs": tables}, "<")
    description = "ImageJ=1.53t\nimages=2\nchannels=2\nmode=composite\n"
    tifffile.imwrite(
        "in.tif", np.uint8(STORED), colormap=GREEN, description=description, metadata=None, extratags=tags
    )
    with tifffile.TiffFile(run("apply", "in.tif", "--net", "median:3")) as file:
        assert (file.imagej_metadata["mode"], file.imagej_metadata["channels"]) == ("composite", 2)
        np.testing.assert_array_equal(file.imagej_metadata["LUTs"], tables)
