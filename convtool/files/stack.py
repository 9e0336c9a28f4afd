"""Frames of one shape that belong together, such as a microscope's slices and channels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np


class Stack(NamedTuple):
    frames: Sequence[int]
    axes: str = ""  # those before Y and X, slowest first, by tifffile's letters
    sizes: tuple[int, ...] = ()
    dialect: str = ""  # `imagej` or `ome`, or none for plain pages
    scale: Mapping[str, Any] = {}  # spacing and units, in the dialect's own words
    display: Mapping[str, Any] = {}  # the channels' colours, which hold while the channels keep their meaning
    channel_names: Sequence[str] = ()
    value_scale: Mapping[
        str, Any
    ] = {}  # ImageJ's calibration and display range, which hold for stored values
    private: Mapping[str, Any] = {}  # free text, such as slice labels, which may name people

    @property
    def channel_count(self) -> int:
        return dict(zip(self.axes, self.sizes, strict=True)).get("C", 1)

    def only(self, frame: int) -> "Stack":
        """Give one of its frames as a stack, at the same scale and with its own channel's name and colour."""
        if len(self.frames) == 1:
            return self
        page = self.frames.index(frame)
        channel = int(dict(zip(self.axes, np.unravel_index(page, self.sizes), strict=True)).get("C", 0))
        value_scale = dict(self.value_scale)
        if own_range := value_scale.pop("Ranges", ())[2 * channel :][:2]:
            value_scale["min"], value_scale["max"] = own_range
        return Stack(
            [frame],
            dialect=self.dialect,
            scale=self.scale,
            display={key: each[channel:][:1] for key, each in self.display.items() if isinstance(each, list)},
            channel_names=self.channel_names[channel:][:1],
            value_scale=value_scale,
            private={key: each[page:][:1] if key == "Labels" else each for key, each in self.private.items()},
        )

    def volumes(self) -> list[tuple[int, ...]]:
        """List the frames of each Z volume: those of one channel at one time. Unnamed pages count as
        slices."""
        axes = "Z" if self.axes in ("Q", "I") else self.axes
        if "Z" not in axes:
            return []
        frames = np.moveaxis(np.reshape(self.frames, self.sizes), axes.index("Z"), -1)
        return [tuple(volume) for volume in frames.reshape(-1, frames.shape[-1]).tolist()]

    def with_maps(self, maps: int) -> "Stack":
        """The axes once each frame has become this many channels."""
        sizes = dict(zip(self.axes, self.sizes, strict=True))
        sizes["C"] = sizes.get("C", 1) * maps
        return self._replace(axes="".join(sizes), sizes=tuple(sizes.values()))

    def pages(self, maps: int) -> np.ndarray:
        """(frames, maps): the page of each map, in the stack that `with_maps` gives."""
        axes, sizes = self.with_maps(1)[1:3]
        at = axes.index("C") + 1
        numbers = np.arange(math.prod(sizes) * maps).reshape(*sizes[:at], maps, *sizes[at:])
        return np.moveaxis(numbers, at, -1).reshape(-1, maps)

    def runs(self, maps: int) -> Iterator[tuple[int, range]]:
        """In the order of those pages: a frame, and the maps of it that come next."""
        in_order = (divmod(at, maps) for at in np.argsort(self.pages(maps), None).tolist())
        for place, pairs in groupby(in_order, lambda pair: pair[0]):
            numbers = [number for _, number in pairs]
            yield self.frames[place], range(numbers[0], numbers[-1] + 1)


def plain_stack(frames: Sequence[int]) -> Stack:
    return Stack(frames, "Z", (len(frames),)) if len(frames) > 1 else Stack(frames)
