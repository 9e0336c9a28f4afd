"""Read what the files beside a TIFF say of it: its georeferencing, its bands and its missing pixels.

The georeferencing is turned into GeoTIFF's tags, so that an output holds it in the one file.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from convtool.calibration import Items
from convtool.errors import ConvtoolError, about, parsing
from convtool.files import georeferencing
from convtool.files.gdal_notes import Notes, items_to_keep
from convtool.files.georeferencing import MATRIX, RPC, TIE_POINTS, Tags
from convtool.files.nodata_text import recorded_nodata
from convtool.files.sidecars import Sidecars

FIELD_OF_ELEMENT = {
    "Description": "name",
    "UnitType": "unit",
    "Scale": "scale",
    "Offset": "offset",
    "ColorInterp": "colour",
}
# These patterns name the rational polynomial coefficients (RPC) of a sensor model, in the order of TIFF's RPC
# tag. Each matches one name in `_rpc.txt` files and another in `.rpb` files.
RPC_NAMES = [
    *(f"{axis}_OFF|{axis}Offset" for axis in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")),
    *(f"{axis}_?SCALE" for axis in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")),
    *(rf"{axis}_?{part}_?COEFF?(?:_\d+)?" for axis in ("LINE", "SAMP") for part in ("NUM", "DEN")),
]
RPC_VALUE_COUNT = 90
UNKNOWN_RPC_ERRORS = (-1, -1)  # The tag starts with two estimates of error, for which -1 means unknown.
CONTROL_POINT_ATTRIBUTES = ("Pixel", "Line", "X", "Y", "Z")
WORLD_FILE_TERMS = 6
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class GdalSidecars:
    """One TIFF's sidecars. As in GDAL, the `.aux.xml` overrides the TIFF's tags, and those a world file."""

    def __init__(self, paths: Sidecars) -> None:
        self.paths = paths
        self.aux_xml = ElementTree.Element("PAMDataset")  # A missing file is read as an empty one.
        if paths.notes:
            with _reading(paths.notes, "XML"):
                self.aux_xml = ElementTree.parse(paths.notes).getroot()

    def georeferencing(self, tiff_tags: Tags) -> Items:
        """Return the TIFF's GeoTIFF tags, as the sidecars add to them or override them."""
        tags = tiff_tags
        if self.paths.world and TIE_POINTS not in tags and MATRIX not in tags:
            with _reading(self.paths.world, "world"):
                tags = georeferencing.with_transform(tags, _read_world_file(self.paths.world))
        if self.paths.rpc:
            with _reading(self.paths.rpc, "RPC"):
                tags = tags | {RPC: _parse_rpc(Path(self.paths.rpc).read_text("latin-1"))}
        with _reading(self.paths.notes, "XML"):
            return tuple(self._with_aux_georeferencing(tags).items())

    def _with_aux_georeferencing(self, tags: Tags) -> Tags:
        xml = self.aux_xml
        # ArcGIS keeps the coordinate system in a block of its own.
        system = xml.findtext("SRS") or xml.findtext("Metadata/GeodataXform/SpatialReference/WKT")
        if transform := xml.findtext("GeoTransform"):
            tags = georeferencing.with_transform(tags, [float(term) for term in transform.split(",")])
        elif points := xml.findall("GCPList/GCP"):
            coordinates = [[float(point.get(key, 0)) for key in CONTROL_POINT_ATTRIBUTES] for point in points]
            tags = georeferencing.with_control_points(tags, coordinates)
            system = xml.findall("GCPList")[0].get("Projection") or system
        if rpc_items := xml.findall("Metadata[@domain='RPC']/MDI"):
            rpb_text = "\n".join(f"{item.get('key')} = ({item.text})" for item in rpc_items)
            tags = tags | {RPC: _parse_rpc(rpb_text)}
        if system:
            tags = georeferencing.with_coordinate_system(tags, system)
        return tags

    def notes(self, tiff_notes: Notes) -> Notes:
        """Return the TIFF's notes, with the band fields and free-form items that the `.aux.xml` adds."""
        notes = tiff_notes
        items = list(_metadata_items(self.aux_xml))
        with _reading(self.paths.notes, "XML"):
            for band in self.aux_xml.iterfind("PAMRasterBand"):
                sample = int(band.get("band", 0)) - 1  # GDAL counts bands from 1.
                for attributes, text in _metadata_items(band):
                    items.append((attributes | {"sample": str(sample)}, text))
                for element, field in FIELD_OF_ELEMENT.items():
                    if field_text := band.findtext(element):
                        notes = notes.with_field(sample, field, field_text)
        return notes._replace(items=notes.items + items_to_keep(items))

    def nodata(self) -> float | None:
        """Return the nodata value that the `.aux.xml` gives, if it gives one."""
        texts = {element.text or "" for element in self.aux_xml.iterfind("PAMRasterBand/NoDataValue")}
        with _reading(self.paths.notes, "XML"):
            if len(texts) > 1:
                raise ConvtoolError("unsupported nodata values that differ by band; give the bands one value")
            return recorded_nodata(texts.pop()) if texts else None


@contextmanager
def _reading(path: str | None, kind: str) -> Iterator[None]:
    """Report any error as one in this sidecar."""
    with about(os.path.basename(path or "")), parsing(kind):
        yield


def _metadata_items(parent: ElementTree.Element) -> Iterator[tuple[dict[str, str], str]]:
    """Yield the attributes and the text of each free-form item, as GDAL's TIFF tag would hold them."""
    for block in parent.iterfind("Metadata"):
        for item in block.iterfind("MDI"):
            attributes = {"name": item.get("key", "")}
            if domain := block.get("domain"):
                attributes["domain"] = domain
            yield attributes, item.text or ""


def _read_world_file(path: str) -> list[float]:
    """Read the six lines, which may have decimal commas, as the six terms of GDAL's transform."""
    terms = Path(path).read_text("utf-8-sig").replace(",", ".").split()
    if len(terms) < WORLD_FILE_TERMS:
        raise ValueError("it does not hold six numbers")
    x_across, y_across, x_down, y_down, centre_x, centre_y = map(float, terms[:WORLD_FILE_TERMS])
    # A world file places the centre of the first pixel, and GDAL its corner.
    corner_x = centre_x - (x_across + x_down) / 2
    corner_y = centre_y - (y_across + y_down) / 2
    return [corner_x, x_across, x_down, corner_y, y_across, y_down]


def _parse_rpc(text: str) -> tuple[float, ...]:
    """Return the values of TIFF's RPC tag. A name is followed by one number, or by a list in brackets."""
    values = []
    for name in RPC_NAMES:
        for match in re.finditer(rf"\b(?:{name})\s*[:=]\s*(\([^)]*\)|{NUMBER})", text, re.IGNORECASE):
            values += [float(number) for number in re.findall(NUMBER, match[1])]
    if len(values) != RPC_VALUE_COUNT:
        raise ValueError(f"it has {len(values)} of the {RPC_VALUE_COUNT} numbers of an RPC model")
    return (*UNKNOWN_RPC_ERRORS, *values)
