"""The files beside a TIFF are read as GDAL reads them, and are never replaced."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from conftest import DATA, contents
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

import convtool
from convtool.cli.commands import run_command

pytestmark = pytest.mark.filterwarnings("ignore:::rasterio", "ignore::PendingDeprecationWarning")
RASTERS = DATA / "cases" / "rasters"
STORED = np.arange(12 * 16, dtype=np.uint16).reshape(12, 16)
NORTH_UP = Affine(10, 0, 5e5, 0, -20, 41e5)
CUSTOM = CRS.from_proj4("+proj=laea +lat_0=47.3 +lon_0=11.1 +ellps=GRS80 +units=m")


def run(*arguments):
    assert run_command([*map(str, arguments), "-qf", "-o", "out.tif"]) == 0
    return rasterio.open("out.tif")


def create(**profile):
    file = rasterio.open("in.tif", "w", "GTiff", 16, 12, 1, dtype="uint16", **profile)
    file.write(STORED, 1)
    return file


def assert_in_place(path):
    with rasterio.open(path) as source:
        crs, transform = source.crs, source.transform
    assert not transform.is_identity
    for command, shift in [("apply", 0), ("filter", 1)]:
        with run(command, path, "-k", "box:3") as out:
            assert (out.crs or None) == (crs or None) and out.files == ["out.tif"]
            assert out.transform.almost_equals(transform * Affine.translation(shift, shift))


@pytest.mark.parametrize("name", ["world.tif", "pam.tif"])
def test_the_place_in_a_sidecar_is_kept(name):
    assert_in_place(RASTERS / name)
    np.testing.assert_array_equal(convtool.load(RASTERS / name)[0, 0], tifffile.imread(RASTERS / name))


@pytest.mark.parametrize(
    ("image", "world"),
    [
        ("a.tif", "a.tfw"),
        ("a.TIF", "a.TFW"),
        ("a.tiff", "a.tfw"),
        ("a.tif", "a.tifw"),
        ("a.b.tif", "a.b.wld"),
    ],
)
@pytest.mark.parametrize(
    "text", ["2.5\n0.5\n0.25\n-2\n100\n200\n", " 2,5\r\n0,0\r\n\r\n0,0\r\n-2,5\r\n1E2\r\n200,5"]
)
def test_world_files(image, world, text):
    tifffile.imwrite(image, STORED)
    Path(world).write_bytes(text.encode())
    assert_in_place(image)


@pytest.mark.parametrize("crs", [CRS.from_epsg(4326), CRS.from_epsg(27700), CUSTOM])
def test_any_coordinate_system_in_gdals_notes(crs):
    create(crs=crs, transform=Affine(0.1, 0, 11, 0, -0.2, 47), profile="BASELINE").close()
    assert Path("in.tif.aux.xml").exists()
    assert_in_place("in.tif")


def test_arcgis_keeps_the_system_in_a_block_of_its_own():
    tifffile.imwrite("in.tif", STORED)
    shutil.copy(RASTERS / "world.tfw", "in.tfw")
    text = CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI")
    Path("in.tif.aux.xml").write_text(
        '<PAMDataset><Metadata domain="xml:ESRI" format="xml"><GeodataXform><SpatialReference>'
        f"<WKT>{text}</WKT></SpatialReference></GeodataXform></Metadata></PAMDataset>"
    )
    with run("apply", "in.tif", "-k", "box") as out:
        assert out.crs.to_epsg() == 32633


def test_gdals_notes_prevail_over_the_tags_and_those_over_a_world_file():
    with create(crs="EPSG:32633", transform=NORTH_UP) as file:
        file.update_tags(AREA_OR_POINT="Point")
    shutil.copy(RASTERS / "world.tfw", "in.tfw")
    assert_in_place("in.tif")
    Path("in.tif.aux.xml").write_text("<PAMDataset><GeoTransform>7,2,0,9,0,-3</GeoTransform></PAMDataset>")
    assert_in_place("in.tif")


def test_control_points_in_gdals_notes():
    points = [
        GroundControlPoint(row, column, column * 10, row * -10) for row, column in [(0, 0), (8, 0), (0, 12)]
    ]
    create(gcps=points, crs="EPSG:32633", profile="BASELINE").close()
    with run("pool", "in.tif", "--size", 4) as out:
        assert [(each.row, each.col, each.x) for each in out.gcps[0]] == [(0, 0, 0), (2, 0, 0), (0, 3, 120)]
        assert out.gcps[1] == "EPSG:32633"


@pytest.mark.parametrize("option", ["rpb", "rpctxt"])
def test_an_rpc_model_beside_a_satellite_image(rng, option):
    axes = ("height", "lat", "line", "long", "samp")
    terms = {f"{axis}_{part}": float(rng.integers(1, 90)) for axis in axes for part in ("off", "scale")}
    for name in ("line_num", "line_den", "samp_num", "samp_den"):
        terms[f"{name}_coeff"] = rng.normal(size=20).round(6).tolist()
    create(rpcs=RPC(**terms), profile="BASELINE", **{option: "YES"}).close()
    Path("in.tif.aux.xml").unlink(missing_ok=True)
    with run("apply", "in.tif", "-k", "box") as out:
        assert {name: getattr(out.rpcs, name) for name in terms} == terms


def test_scale_and_names_in_gdals_notes():
    with create(transform=NORTH_UP, profile="BASELINE") as file:
        file.scales, file.offsets, file.units, file.descriptions = [0.5], [3], ["m"], ["depth"]
        file.update_tags(CLIENT="PRIVATE")
    np.testing.assert_array_equal(convtool.load("in.tif")[0, 0], STORED * 0.5 + 3)
    with run("apply", "in.tif", "-k", 1) as out:
        assert (out.scales, out.offsets, out.units, out.descriptions) == ((0.5,), (3,), ("m",), ("depth",))
        assert "CLIENT" not in out.tags()
    with run("apply", "in.tif", "-k", 1, "--keep-metadata") as out:
        assert out.tags()["CLIENT"] == "PRIVATE"


def test_a_map_is_not_turned_by_an_orientation_tag():
    tifffile.imwrite("in.tif", STORED, extratags=[(274, "H", 1, 6)])
    shutil.copy(RASTERS / "world.tfw", "in.tfw")
    assert_in_place("in.tif")
    np.testing.assert_array_equal(convtool.load("in.tif")[0, 0], STORED)


@pytest.mark.parametrize(
    ("name", "text"), [("in.tfw", "10\n0\n0\n"), ("in.tif.aux.xml", "<PAMDataset><SRS>")]
)
def test_a_damaged_sidecar_is_named(cli, name, text):
    tifffile.imwrite("in.tif", STORED)
    Path(name).write_text(text)
    assert f"{name}: truncated or damaged" in cli.error("apply", "in.tif", "-k", "box", status=1)


@pytest.mark.parametrize("name", ["in.tif.msk", "in.tif.aux.xml", "in.tfw"])
@pytest.mark.parametrize(
    "command",
    [
        "apply in.tif -k box --format tif -f -o {}",
        "apply . -k box --format tif -f -o {}",
        "run in.tif --net flatten --format csv -f -o {}",
        "convert in.tif -o - >> {}",
        "filter in.tif -f -o link.png",
        "explain in.tif -k box -f -o link.png",
    ],
)
def test_no_output_replaces_a_sidecar(cli, name, command):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), create(transform=NORTH_UP, profile="BASELINE") as file:
        file.write_mask(STORED > 9)
    shutil.copy(RASTERS / "world.tfw", "in.tfw")
    Path("link.png").symlink_to(name)
    before = contents(".")
    assert b"is an input" in cli.shell(f"convtool {command.format(name)}", status=2).stderr
    assert contents(".") == before


def test_an_earlier_outputs_sidecars_do_not_describe_the_new_one(cli):
    create(transform=NORTH_UP).close()
    shutil.copy(RASTERS / "pam.tif.aux.xml", "out.tif.aux.xml")
    assert "out.tif.aux.xml describes an earlier" in cli.error(
        "apply", "in.tif", "-k", "box", "-o", "out.tif"
    )
    shutil.copy("in.tif", "out.tif.ovr")
    assert "out.tif.ovr is an input" in cli.error("apply", "out.tif.ovr", "-k", "box", "-fo", "out.tif")
    with run("apply", "in.tif", "-k", "box") as out:
        assert (out.files, out.transform) == (["out.tif"], NORTH_UP)


def test_resuming_notices_a_changed_world_file(cli):
    tifffile.imwrite("in.tif", STORED)
    shutil.copy(RASTERS / "world.tfw", "in.tfw")
    cli("apply", "in.tif", "-k", "box")
    Path("in.tfw").write_text("1\n0\n0\n-1\n5\n5\n")
    assert "another input" in cli.error("apply", "in.tif", "-k", "box", "--skip-existing", status=1)
