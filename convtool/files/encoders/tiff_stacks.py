"""A stack's axes, scale and names, as tifffile takes them for an ImageJ or an OME file."""

import math
import re
from typing import Any

from convtool.calibration import Calibration
from convtool.channels import Channels
from convtool.files.stack import Stack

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
    scale, ((top, left), (down, across)) = dict(stack.scale), channels.placement
    for key, corner, step in [("X", left, across), ("Y", top, down)]:
        if (size := f"PhysicalSize{key}") in scale:
            scale[size] = float(scale[size]) * step
        if (origin := f"{key.lower()}origin") in scale:
            scale[origin] = (scale[origin] - corner) / step
    metadata = {"axes": stack.axes + page_axes, **scale}
    if dialect == "ome":
        names = {"Name": list(stack.channel_names)} if stack.channel_names else {}
        # The usual UUID holds the time and the network address of this machine.
        return metadata | dict(stack.private) | {"Channel": names | dict(stack.display), "UUID": NIL_UUID}
    if dialect == "imagej":
        return _for_imagej(
            metadata | dict(stack.display) | dict(stack.value_scale), stack, channels.calibration
        )
    return metadata


def _for_imagej(metadata: dict[str, Any], stack: Stack, calibration: Calibration) -> dict[str, Any]:
    metadata["axes"] = re.sub("[QI]", "Z", metadata["axes"])
    if len(units := {band.unit for band in calibration.bands}) == 1 and (unit := units.pop()):
        metadata["vunit"] = unit
    # ImageJ's description is ASCII, with Java's escapes for other characters.
    for key, value in metadata.items():
        if isinstance(value, str):
            metadata[key] = re.sub(r"[^ -~]", lambda found: f"\\u{ord(found[0]):04X}", value)
    if names := list(stack.channel_names):
        metadata["Labels"] = names * (math.prod(stack.sizes) // len(names))
    return metadata | dict(stack.private)


def _as_ome(stack: Stack, calibration: Calibration) -> Stack:
    """Translate an ImageJ stack's scale and colours. Plain pages become slices."""
    imagej, scale = stack.scale, dict[str, Any]()
    down, across = calibration.resolution or (1, 1)
    for key, size, unit in [
        ("PhysicalSizeX", 1 / across, imagej.get("unit")),
        ("PhysicalSizeY", 1 / down, imagej.get("yunit", imagej.get("unit"))),
        ("PhysicalSizeZ", imagej.get("spacing", "Z" in stack.axes), imagej.get("zunit", imagej.get("unit"))),
        ("TimeIncrement", imagej.get("finterval"), imagej.get("tunit", "sec")),
    ]:
        if size and (name := OME_UNITS.get(str(unit).lower())):
            scale |= {key: abs(float(size)), f"{key}Unit": name}
    # A channel's colour is the brightest of its table, as a signed integer of red, green, blue and alpha.
    colours = [
        int.from_bytes(bytes([*table[:, -1], 255]), signed=True) for table in stack.display.get("LUTs", ())
    ]
    display = {"Color": colours} if len(colours) == stack.channel_count else {}
    private = {"Description": stack.private["Info"]} if "Info" in stack.private else {}
    axes = stack.axes
    for free in (axis for axis in "ZCT" if axis not in stack.axes):
        axes = re.sub("[^ZCT]", free, axes, count=1)
    return stack._replace(axes=axes, dialect="ome", scale=scale, display=display, private=private)
