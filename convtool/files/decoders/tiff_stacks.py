"""A TIFF's axes, scale and channel names, as ImageJ, OME and tifffile record them."""

import math
import re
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
    "inverty",
)
IMAGEJ_DISPLAY = ("mode", "LUTs")
IMAGEJ_VALUE_SCALE = ("min", "max", "Ranges", "cf", "c0", "c1", "c2", "c3", "c4", "vunit", "zeroclip")
IMAGEJ_PRIVATE = ("Labels", "Info", "Properties")
# Importers label a slice with its file's name or header, or with a place such as `c:1/3 z:2/9 - NAME`.
IMPORTED_LABEL = re.compile(r"\n|\.[a-zA-Z]\w{1,4}\b|^[czt]:\d+/\d+")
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
    # tifffile gives a list of one item as the item itself.
    lists = {
        key: [metadata[key]] for key in ("Labels", "LUTs") if not isinstance(metadata.get(key, []), list)
    }
    scale, display, value_scale, private = (
        {key: (metadata | lists)[key] for key in keys if key in metadata}
        for keys in (IMAGEJ_SCALE, IMAGEJ_DISPLAY, IMAGEJ_VALUE_SCALE, IMAGEJ_PRIVATE)
    )
    return stack._replace(
        axes=stack.axes if set(stack.axes) <= set("TZC") else "Z",
        dialect="imagej",
        scale=scale,
        display=display,
        channel_names=_channel_names(private.get("Labels", []), int(metadata.get("channels", 1))),
        value_scale=value_scale,
        private=private,
    )


def _channel_names(labels: list[str], channels: int) -> Sequence[str]:
    """ImageJ labels planes. The labels name the channels if there are several, and each slice has the
    same."""
    names = labels[:channels]
    is_repeated = len(names) == channels > 1 and labels == names * (len(labels) // channels)
    is_distinct = len(set(names)) == channels
    return names if is_repeated and is_distinct and not any(map(IMPORTED_LABEL.search, names)) else ()


def _with_ome(stack: Stack, xml: str, number: int) -> Stack:
    image = ElementTree.fromstring(xml).findall("{*}Image")[number]
    pixels = image.findall("{*}Pixels")[0]
    private = {key: image.findtext(f"{{*}}{key}") for key in ("AcquisitionDate", "Description")}
    channels = [channel.attrib for channel in pixels.findall("{*}Channel")]
    shared = [key for key in OME_CHANNEL if channels and all(key in channel for channel in channels)]
    names = [channel.get("Name", "") for channel in channels]
    return stack._replace(
        dialect="ome",
        scale={key: pixels.attrib[key] for key in OME_SCALE if key in pixels.attrib},
        display={key: [channel[key] for channel in channels] for key in shared},
        channel_names=names if any(names) else (),
        private={key: text for key, text in (private | {"Name": image.get("Name")}).items() if text},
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
