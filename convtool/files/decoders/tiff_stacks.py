"""Read a TIFF's axes, scale and channel names, as ImageJ, OME and tifffile record them."""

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
OME_SCALE = (
    "PhysicalSizeX",
    "PhysicalSizeXUnit",
    "PhysicalSizeY",
    "PhysicalSizeYUnit",
    "PhysicalSizeZ",
    "PhysicalSizeZUnit",
    "TimeIncrement",
    "TimeIncrementUnit",
)
OME_CHANNEL = (
    "Color",
    "EmissionWavelength",
    "EmissionWavelengthUnit",
    "ExcitationWavelength",
    "ExcitationWavelengthUnit",
    "Fluor",
)


def has_stack_description(file: Any) -> bool:
    """Tell whether ImageJ, OME or tifffile has recorded the file's axes in its description."""
    return bool(file.is_imagej or file.is_ome or file.is_shaped)


def described_stacks(file: Any, frame_count: int) -> list[Stack]:
    """Return the stacks in the file's description, or none unless it accounts for exactly its frames."""
    if not has_stack_description(file):
        return []
    stacks = []
    start = 0
    for series_index, series in enumerate(file.series):
        # The last axes are those within a page, and the ones before them run across pages.
        axis_count = len(series.axes) - len(series.keyframe.axes)
        sizes = tuple(series.shape[:axis_count])
        stop = start + math.prod(sizes)
        stack = Stack(range(start, stop), series.axes[:axis_count], sizes)
        start = stop
        if series.kind == "ome":
            if any(page is None or page.parent is not file for page in series.pages):
                return []  # The other planes are in other files.
            stack = stack._replace(frames=[page.index for page in series.pages])
            stack = _with_ome_metadata(stack, file.ome_metadata, series_index)
        elif series.kind == "imagej":
            stack = _with_imagej_metadata(stack, file.imagej_metadata)
        stacks.append(stack)
    described_frames = sorted(frame for stack in stacks for frame in stack.frames)
    return stacks if described_frames == list(range(frame_count)) else []


def _with_imagej_metadata(stack: Stack, metadata: dict[str, Any]) -> Stack:
    metadata = dict(metadata)
    for key in ("Labels", "LUTs"):
        # tifffile gives a list of one item as the item itself.
        if key in metadata and not isinstance(metadata[key], list):
            metadata[key] = [metadata[key]]
    return stack._replace(
        axes=stack.axes if set(stack.axes) <= set("TZC") else "Z",
        dialect="imagej",
        scale=_select(metadata, IMAGEJ_SCALE),
        display=_select(metadata, IMAGEJ_DISPLAY),
        channel_names=_imagej_channel_names(metadata.get("Labels", []), int(metadata.get("channels", 1))),
        value_scale=_select(metadata, IMAGEJ_VALUE_SCALE),
        private=_select(metadata, IMAGEJ_PRIVATE),
    )


def _imagej_channel_names(labels: list[str], channel_count: int) -> Sequence[str]:
    """Return the channels' names, if ImageJ's labels of the planes give any.

    They do if there are several channels, each has its own label, and every slice repeats those labels.
    """
    names = labels[:channel_count]
    if channel_count <= 1 or len(set(names)) != channel_count:
        return ()
    slice_count = len(labels) // channel_count
    if labels != names * slice_count or any(IMPORTED_LABEL.search(name) for name in names):
        return ()
    return names


def _with_ome_metadata(stack: Stack, xml: str, series_index: int) -> Stack:
    # `{*}` matches any namespace, and so any version of OME's schema.
    image = ElementTree.fromstring(xml).findall("{*}Image")[series_index]
    pixels = image.findall("{*}Pixels")[0]
    channels = [channel.attrib for channel in pixels.findall("{*}Channel")]
    shared_keys = [key for key in OME_CHANNEL if channels and all(key in channel for channel in channels)]
    names = [channel.get("Name", "") for channel in channels]
    private = {
        "AcquisitionDate": image.findtext("{*}AcquisitionDate"),
        "Description": image.findtext("{*}Description"),
        "Name": image.get("Name"),
    }
    return stack._replace(
        dialect="ome",
        scale=_select(pixels.attrib, OME_SCALE),
        display={key: [channel[key] for channel in channels] for key in shared_keys},
        channel_names=names if any(names) else (),
        private={key: text for key, text in private.items() if text},
    )


def _select(metadata: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: metadata[key] for key in keys if key in metadata}


def source_stacks(written: list[Stack], planes_per_frame: int) -> list[Stack]:
    """Return the stacks that convtool was given, from those that it wrote with a channel for each map."""
    if not written:
        raise ValueError("its record of maps does not add up")
    sources = []
    start = 0
    for stack in written:
        sizes = dict(zip(stack.axes, stack.sizes, strict=True))
        sizes["C"], remainder = divmod(sizes.get("C", 1), planes_per_frame)
        if remainder:
            raise ValueError("its record of maps does not add up")
        stop = start + math.prod(sizes.values())
        axes = "".join(sizes)
        sources.append(Stack(range(start, stop), axes, tuple(sizes.values()), stack.dialect, stack.scale))
        start = stop
    return sources
