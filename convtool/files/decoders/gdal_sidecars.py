"""What the files beside a TIFF say of it: its place on the map, its bands and its missing pixels.

The place is turned into GeoTIFF's tags, so that an output holds it in the one file.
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
from convtool.files.gdal_notes import Notes, free_form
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
# These are in the order of TIFF's RPC tag. Each has one name in `_rpc.txt` files and another in `.rpb` files.
RPC_NAMES = [
    *(f"{axis}_OFF|{axis}Offset" for axis in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")),
    *(f"{axis}_?SCALE" for axis in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")),
    *(rf"{axis}_?{part}_?COEFF?(?:_\d+)?" for axis in ("LINE", "SAMP") for part in ("NUM", "DEN")),
]
RPC_VALUES = 90
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class GdalSidecars:
    """As in GDAL, the `.aux.xml` overrides the TIFF's own tags, and those override a world file."""

    def __init__(self, paths: Sidecars) -> None:
        self.paths, self.root = paths, ElementTree.Element("PAMDataset")
        if paths.notes:
            with _reading(paths.notes, "XML"):
                self.root = ElementTree.parse(paths.notes).getroot()

    def georeferencing(self, own: Tags) -> Items:
        tags = own
        if self.paths.world and TIE_POINTS not in own and MATRIX not in own:
            with _reading(self.paths.world, "world"):
                tags = georeferencing.with_transform(tags, _world_transform(self.paths.world))
        if self.paths.rpc:
            with _reading(self.paths.rpc, "RPC"):
                tags = tags | {RPC: _rpc_values(Path(self.paths.rpc).read_text("latin-1"))}
        with _reading(self.paths.notes, "XML"):
            return tuple(self._noted_place(tags).items())

    def _noted_place(self, tags: Tags) -> Tags:
        # ArcGIS keeps the coordinate system in a block of its own.
        system = self.root.findtext("SRS") or self.root.findtext("Metadata/GeodataXform/SpatialReference/WKT")
        if transform := self.root.findtext("GeoTransform"):
            tags = georeferencing.with_transform(tags, [float(term) for term in transform.split(",")])
        elif points := self.root.findall("GCPList/GCP"):
            terms = [
                [float(point.get(key, 0)) for key in ("Pixel", "Line", "X", "Y", "Z")] for point in points
            ]
            tags = georeferencing.with_control_points(tags, terms)
            system = self.root.findall("GCPList")[0].get("Projection") or system
        if terms_of_rpc := self.root.findall("Metadata[@domain='RPC']/MDI"):
            text = "\n".join(f"{term.get('key')} = ({term.text})" for term in terms_of_rpc)
            tags = tags | {RPC: _rpc_values(text)}
        return georeferencing.with_coordinate_system(tags, system) if system else tags

    def notes(self, own: Notes) -> Notes:
        notes, others = own, list(_items_in(self.root))
        with _reading(self.paths.notes, "XML"):
            for band in self.root.iterfind("PAMRasterBand"):
                sample = int(band.get("band", 0)) - 1
                others += [
                    (attributes | {"sample": str(sample)}, text) for attributes, text in _items_in(band)
                ]
                for element, field in FIELD_OF_ELEMENT.items():
                    if text := band.findtext(element):
                        notes = notes.with_field(sample, field, text)
        return notes._replace(items=notes.items + free_form(others))

    def nodata(self) -> float | None:
        texts = {element.text or "" for element in self.root.iterfind("PAMRasterBand/NoDataValue")}
        with _reading(self.paths.notes, "XML"):
            if len(texts) > 1:
                raise ConvtoolError("unsupported nodata values that differ by band; give the bands one value")
            return recorded_nodata(texts.pop()) if texts else None


@contextmanager
def _reading(path: str | None, kind: str) -> Iterator[None]:
    with about(os.path.basename(path or "")), parsing(kind):
        yield


def _items_in(parent: ElementTree.Element) -> Iterator[tuple[dict[str, str], str]]:
    for block in parent.iterfind("Metadata"):
        domain = {"domain": block.attrib["domain"]} if block.get("domain") else {}
        yield from (
            ({"name": item.get("key", "")} | domain, item.text or "") for item in block.iterfind("MDI")
        )


def _world_transform(path: str) -> list[float]:
    """Read the six lines, which may have decimal commas, as GDAL's six terms."""
    terms = Path(path).read_text("utf-8-sig").replace(",", ".").split()
    if len(terms) < 6:
        raise ValueError("it does not hold six numbers")
    x_across, y_across, x_down, y_down, x, y = map(float, terms[:6])
    # A world file places the centre of the first pixel, and GDAL its corner.
    return [x - (x_across + x_down) / 2, x_across, x_down, y - (y_across + y_down) / 2, y_across, y_down]


def _rpc_values(text: str) -> tuple[float, ...]:
    """Read rational polynomial coefficients. A name is followed by one number, or by a list in brackets."""
    values = [
        float(number)
        for name in RPC_NAMES
        for found in re.finditer(rf"\b(?:{name})\s*[:=]\s*(\([^)]*\)|{NUMBER})", text, re.IGNORECASE)
        for number in re.findall(NUMBER, found[1])
    ]
    if len(values) != RPC_VALUES:
        raise ValueError(f"it has {len(values)} of the {RPC_VALUES} numbers of an RPC model")
    return (-1, -1, *values)  # The tag starts with two estimates of error, for which -1 means unknown.
