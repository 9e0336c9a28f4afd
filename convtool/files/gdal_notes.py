"""Read and write GDAL's XML tag in a TIFF: each band's name, unit, scale and offset, and free-form notes."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from convtool.calibration import Band, Items

TAG = 42112
FIELD_OF_ROLE = {
    "description": "name",
    "unittype": "unit",
    "scale": "scale",
    "offset": "offset",
    "colorinterp": "colour",
}
"""The field of `Band` that each value of an XML item's `role` attribute stands for."""
NUMERIC_FIELDS = ("scale", "offset")


class Notes(NamedTuple):
    """The content of the tag."""

    bands: tuple[Band, ...]
    """There is one band for each sample of a pixel."""
    items: Items = ()
    """The free-form notes, as `Private.gdal_items` holds them."""

    def with_field(self, sample: int, field: str, text: str) -> "Notes":
        """Set one field of one band from its text. As in GDAL, a band that does not exist is passed over."""
        value = float(text) if field in NUMERIC_FIELDS else text
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"a band's {field} is {text}")
        bands = (
            band._replace(**{field: value}) if index == sample else band  # type: ignore[arg-type]
            for index, band in enumerate(self.bands)
        )
        return self._replace(bands=tuple(bands))


def items_to_keep(notes: Iterable[tuple[dict[str, str], str]]) -> Items:
    """Keep the notes that stay true of a filtered raster, which its statistics and its coding do not."""
    return tuple(
        (tuple(attributes.items()), text)
        for attributes, text in notes
        if not attributes.get("name", "").startswith("STATISTICS_")
        and attributes.get("domain") not in ("IMAGE_STRUCTURE", "RPC")
    )


def read_notes(xml: str, samples: int) -> Notes:
    """Parse the tag of a page with this many samples to a pixel. `xml` is empty if there is no tag."""
    notes = Notes((Band(),) * samples)
    try:
        items = ElementTree.fromstring(xml).findall("Item") if xml else []
    except ElementTree.ParseError:
        if 'role="scale"' in xml or 'role="offset"' in xml:
            raise
        return notes  # Nothing in it bears on the values.
    other_items = []
    for item in items:
        # GDAL escapes each text once itself, and once more as XML.
        text = html.unescape(item.text or "")
        role = item.get("role", "").lower()
        if role in FIELD_OF_ROLE:
            notes = notes.with_field(int(item.get("sample", -1)), FIELD_OF_ROLE[role], text)
        else:
            other_items.append((item.attrib, text))
    return notes._replace(items=items_to_keep(other_items))


def notes_text(bands: Sequence[Band], items: Items = ()) -> str:
    """Return the tag's XML, which is empty if there is nothing to say."""
    notes = [(dict(attributes), text) for attributes, text in items]
    for sample, band in enumerate(bands):
        for role, field in FIELD_OF_ROLE.items():
            value = getattr(band, field)
            is_set = band.is_scaled if field in NUMERIC_FIELDS else bool(value)
            if is_set:
                attributes = {"name": role.upper(), "sample": str(sample), "role": role}
                notes.append((attributes, str(value)))
    if not notes:
        return ""
    root = ElementTree.Element("GDALMetadata")
    for attributes, text in notes:
        ElementTree.SubElement(root, "Item", attributes).text = html.escape(text, quote=False)
    return ElementTree.tostring(root, "unicode")
