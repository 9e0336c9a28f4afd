"""A TIFF's axes, scale and channel names, as ImageJ, OME and tifffile record them."""

import math
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from convtool.files.stack import Stack

IMAGEJ_SCALE = (
    "unit",
    "yunit",
    "zunit",
    "tunit",
    "spacing",
    "finterval",
    "fps",
    "xorigin",
    "yorigin",
    "zorigin",
)
IMAGEJ_DISPLAY = (
    "mode",
    "min",
    "max",
    "LUTs",
    "Ranges",
    "Labels",
    "cf",
    "c0",
    "c1",
    "c2",
    "c3",
    "c4",
    "vunit",
)
OME_SCALE = [
    f"{key}{unit}"
    for key in (*(f"PhysicalSize{axis}" for axis in "XYZ"), "TimeIncrement")
    for unit in ("", "Unit")
]
OME_CHANNEL = (
    "Color",
    "EmissionWavelength",
    "EmissionWavelengthUnit",
    "ExcitationWavelength",
    "ExcitationWavelengthUnit",
    "Fluor",
)


def described_stacks(file: Any, count: int) -> list[Stack]:
    """Empty, unless the file's description accounts for exactly its `count` planes."""
    if not (file.is_imagej or file.is_ome or file.is_shaped):
        return []
    stacks, first = [], 0
    for number, series in enumerate(file.series):
        leading = len(series.axes) - len(series.keyframe.axes)
        axes, sizes = series.axes[:leading], tuple(series.shape[:leading])
        stack = Stack(range(first, first := first + math.prod(sizes)), axes, sizes)
        if series.kind == "ome":
            if any(page is None or page.parent is not file for page in series.pages):
                return []  # the other planes are in other files
            stack = _with_ome(
                stack._replace(frames=[page.index for page in series.pages]), file.ome_metadata, number
            )
        elif series.kind == "imagej":
            stack = _with_imagej(stack, file.imagej_metadata)
        stacks.append(stack)
    listed = sorted(frame for stack in stacks for frame in stack.frames)
    return stacks if listed == list(range(count)) else []


def _with_imagej(stack: Stack, metadata: dict[str, Any]) -> Stack:
    scale, display = (
        {key: metadata[key] for key in keys if key in metadata} for keys in (IMAGEJ_SCALE, IMAGEJ_DISPLAY)
    )
    labels = display.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    channels = int(metadata.get("channels", 1))
    # The labels are for planes. They name the channels if they repeat from slice to slice.
    names: Sequence[str] = (
        labels[:channels] if labels == labels[:channels] * (len(labels) // channels) else ()
    )
    axes = stack.axes if set(stack.axes) <= set("TZC") else "Z"
    return stack._replace(axes=axes, dialect="imagej", scale=scale, display=display, channel_names=names)


def _with_ome(stack: Stack, xml: str, number: int) -> Stack:
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[number]
    channels = [channel.attrib for channel in pixels.findall("{*}Channel")]
    shared = [key for key in OME_CHANNEL if channels and all(key in channel for channel in channels)]
    names = [channel.get("Name", "") for channel in channels]
    return stack._replace(
        dialect="ome",
        scale={key: pixels.attrib[key] for key in OME_SCALE if key in pixels.attrib},
        display={key: [channel[key] for channel in channels] for key in shared},
        channel_names=names if any(names) else (),
    )


def without_maps(stacks: list[Stack], planes: int) -> list[Stack]:
    """The stacks that convtool was given, from those that it wrote with `planes` channels for each frame."""
    given, first = [], 0
    for stack in stacks:
        sizes = dict(zip(stack.axes, stack.sizes, strict=True))
        sizes["C"], left_over = divmod(sizes.get("C", 1), planes)
        if left_over:
            break
        frames = range(first, first := first + math.prod(sizes.values()))
        given.append(Stack(frames, "".join(sizes), tuple(sizes.values()), stack.dialect, stack.scale))
    if not given or len(given) < len(stacks):
        raise ValueError("its record of maps does not add up")
    return given
