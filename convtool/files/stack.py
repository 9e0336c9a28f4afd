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
    display: Mapping[str, Any] = {}  # what holds only while values and channels keep their meaning
    channel_names: Sequence[str] = ()

    def only(self, frame: int) -> "Stack":
        """One of its frames, at the same scale."""
        if len(self.frames) == 1:
            return self
        channel = dict(
            zip(self.axes, np.unravel_index(self.frames.index(frame), self.sizes), strict=True)
        ).get("C", 0)
        return Stack(
            [frame],
            dialect=self.dialect,
            scale=self.scale,
            channel_names=self.channel_names[int(channel) :][:1],
        )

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
