"""Describe a stack's axes, scale and names as tifffile takes them for an ImageJ or an OME file."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from convtool.calibration import Band, Calibration
from convtool.channels import Channels, Placement
from convtool.files.stack import UNNAMED_AXES, Stack

NIL_UUID = "00000000-0000-0000-0000-000000000000"
OME_UNITS = {
    **dict.fromkeys(["um", "µm", "μm", "\\u00b5m", "\\u03bcm", "micron", "microns"], "µm"),
    **dict.fromkeys(["å", "\\u00c5", "angstrom"], "Å"),
    **{unit: unit for unit in ("pm", "nm", "mm", "cm", "m", "km", "s", "ms", "min", "h")},
    "inch": "in",
    "meter": "m",
    "sec": "s",
    "msec": "ms",
    "hr": "h",
    "hour": "h",
}
"""OME's name for each of the ways in which ImageJ's users write a unit, in lower case."""


def stack_metadata(stack: Stack, dialect: str, page_axes: str, channels: Channels) -> dict[str, Any]:
    """Describe the stack in this dialect, for pages that lie on the input as `channels` says."""
    if dialect == "ome" and stack.dialect != "ome":
        stack = _as_ome(stack, channels.calibration)
    metadata = {"axes": stack.axes + page_axes, **_moved_scale(stack, channels.placement)}
    if dialect == "ome":
        return _for_ome(metadata, stack)
    if dialect == "imagej":
        return _for_imagej(metadata, stack, channels.calibration)
    return metadata


def common_unit(bands: Sequence[Band]) -> str:
    """Return the unit that all the bands share, or "" if they share none."""
    units = {band.unit for band in bands}
    return units.pop() if len(units) == 1 else ""


def _moved_scale(stack: Stack, placement: Placement) -> dict[str, Any]:
    """Adjust OME's pixel sizes and ImageJ's origins for pages that lie at `placement` on the input."""
    scale = dict(stack.scale)
    top, left = placement.corner
    row_step, column_step = placement.step
    for size_key, origin_key, corner, step in [
        ("PhysicalSizeX", "xorigin", left, column_step),
        ("PhysicalSizeY", "yorigin", top, row_step),
    ]:
        if size_key in scale:
            scale[size_key] = float(scale[size_key]) * step
        if origin_key in scale:
            scale[origin_key] = (scale[origin_key] - corner) / step
    return scale


def _for_ome(metadata: dict[str, Any], stack: Stack) -> dict[str, Any]:
    names = {"Name": list(stack.channel_names)} if stack.channel_names else {}
    # The usual UUID holds the time and the network address of this machine.
    return {**metadata, **stack.private, "Channel": {**names, **stack.display}, "UUID": NIL_UUID}


def _for_imagej(metadata: dict[str, Any], stack: Stack, calibration: Calibration) -> dict[str, Any]:
    metadata = {**metadata, **stack.display, **stack.value_scale}
    metadata["axes"] = "".join("Z" if axis in UNNAMED_AXES else axis for axis in metadata["axes"])
    if unit := common_unit(calibration.bands):
        metadata["vunit"] = unit
    for key, value in metadata.items():
        if isinstance(value, str):
            metadata[key] = _with_java_escapes(value)
    if names := list(stack.channel_names):
        metadata["Labels"] = names * (math.prod(stack.sizes) // len(names))
    return {**metadata, **stack.private}


def _with_java_escapes(text: str) -> str:
    """Escape all but printable ASCII, which is all that ImageJ's description holds."""
    return re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", text)


def _as_ome(stack: Stack, calibration: Calibration) -> Stack:
    """Translate an ImageJ stack's scale and colours. Plain pages become slices."""
    colours = [_ome_colour(table) for table in stack.display.get("LUTs", ())]
    return stack._replace(
        axes=_ome_axes(stack.axes),
        dialect="ome",
        scale=_ome_scale(stack, calibration),
        display={"Color": colours} if len(colours) == stack.channel_count else {},
        private={"Description": stack.private["Info"]} if "Info" in stack.private else {},
    )


def _ome_axes(axes: str) -> str:
    """Give each axis that OME does not know the first of the names Z, C and T that is unused."""
    unused_names = [name for name in "ZCT" if name not in axes]
    for name in unused_names:
        axes = re.sub("[^ZCT]", name, axes, count=1)
    return axes


def _ome_scale(stack: Stack, calibration: Calibration) -> dict[str, Any]:
    imagej = stack.scale
    down, across = calibration.resolution or (1, 1)
    length_unit = imagej.get("unit")
    default_spacing = 1 if "Z" in stack.axes else None
    scale: dict[str, Any] = {}
    for key, size, imagej_unit in [
        ("PhysicalSizeX", 1 / across, length_unit),
        ("PhysicalSizeY", 1 / down, imagej.get("yunit", length_unit)),
        ("PhysicalSizeZ", imagej.get("spacing", default_spacing), imagej.get("zunit", length_unit)),
        ("TimeIncrement", imagej.get("finterval"), imagej.get("tunit", "sec")),
    ]:
        ome_unit = OME_UNITS.get(str(imagej_unit).lower())
        if size and ome_unit:
            scale[key] = abs(float(size))
            scale[f"{key}Unit"] = ome_unit
    return scale


def _ome_colour(table: np.ndarray) -> int:
    """Return the brightest colour of a table of shape (3, levels), as a signed integer of RGBA."""
    return int.from_bytes(bytes([*table[:, -1], 255]), signed=True)
