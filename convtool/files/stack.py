"""Describe how the frames of a file are arranged along axes such as time, depth and channel."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

UNNAMED_AXES = ("Q", "I")  # tifffile gives these letters to an axis whose meaning the file does not state.


class Stack(NamedTuple):
    """Frames of one shape that belong together, such as a microscope's slices and channels."""

    frames: Sequence[int]
    axes: str = ""
    """The axes before Y and X, slowest first, by tifffile's letters."""
    sizes: tuple[int, ...] = ()
    """The length of each of those axes."""
    dialect: str = ""
    """It is `imagej` or `ome`, or empty for plain pages."""
    scale: Mapping[str, Any] = {}
    """The spacing and its units, in the dialect's own words."""
    display: Mapping[str, Any] = {}
    """The channels' colours, which hold as long as the channels keep their meaning."""
    channel_names: Sequence[str] = ()
    value_scale: Mapping[str, Any] = {}
    """ImageJ's calibration and display range, which hold only for values as they were stored."""
    private: Mapping[str, Any] = {}
    """Free text, such as slice labels, which may name people."""

    @property
    def channel_count(self) -> int:
        """Return the length of the channel axis, or 1 if there is none."""
        return self._size_of_axis().get("C", 1)

    def _size_of_axis(self) -> dict[str, int]:
        return dict(zip(self.axes, self.sizes, strict=True))

    def only(self, frame: int) -> "Stack":
        """Return one frame as a stack, at the same scale and with its own channel's name and colour."""
        if len(self.frames) == 1:
            return self
        index = self.frames.index(frame)
        coordinates = dict(zip(self.axes, np.unravel_index(index, self.sizes), strict=True))
        channel = int(coordinates.get("C", 0))
        this_channel = slice(channel, channel + 1)
        display = {key: value[this_channel] for key, value in self.display.items() if isinstance(value, list)}
        value_scale = dict(self.value_scale)
        display_ranges = value_scale.pop("Ranges", ())  # Each channel has a minimum and then a maximum.
        if display_range := display_ranges[2 * channel : 2 * channel + 2]:
            value_scale["min"], value_scale["max"] = display_range
        private = dict(self.private)
        if "Labels" in private:
            private["Labels"] = private["Labels"][index : index + 1]
        return Stack(
            [frame],
            dialect=self.dialect,
            scale=self.scale,
            display=display,
            channel_names=self.channel_names[this_channel],
            value_scale=value_scale,
            private=private,
        )

    def volumes(self) -> list[tuple[int, ...]]:
        """List the frames of each Z volume, which are those of one channel at one time.

        A single unnamed axis counts as Z.
        """
        axes = "Z" if self.axes in UNNAMED_AXES else self.axes
        if "Z" not in axes:
            return []
        frames = np.moveaxis(np.reshape(self.frames, self.sizes), axes.index("Z"), -1)
        return [tuple(volume) for volume in frames.reshape(-1, frames.shape[-1]).tolist()]

    def with_maps(self, maps: int) -> "Stack":
        """Return the stack with the axes that it has once each frame has become this many channels."""
        sizes = self._size_of_axis()
        sizes["C"] = sizes.get("C", 1) * maps
        return self._replace(axes="".join(sizes), sizes=tuple(sizes.values()))

    def pages(self, maps: int) -> np.ndarray:
        """Return the page of each map in the stack that `with_maps` gives, in the shape (frames, maps)."""
        stack = self.with_maps(1)  # This adds a channel axis if there is none.
        map_axis = stack.axes.index("C") + 1
        shape = (*stack.sizes[:map_axis], maps, *stack.sizes[map_axis:])
        page_numbers = np.arange(math.prod(shape)).reshape(shape)
        return np.moveaxis(page_numbers, map_axis, -1).reshape(-1, maps)

    def runs(self, maps: int) -> Iterator[tuple[int, range]]:
        """Yield a frame and a range of its maps for each run of pages, in the order that `pages` gives."""
        flat_indices = np.argsort(self.pages(maps), axis=None).tolist()
        frame_and_map_indices = (divmod(index, maps) for index in flat_indices)
        for frame_index, run in groupby(frame_and_map_indices, lambda pair: pair[0]):
            map_indices = [map_index for _, map_index in run]
            yield self.frames[frame_index], range(map_indices[0], map_indices[-1] + 1)


def plain_stack(frames: Sequence[int]) -> Stack:
    """Return frames that have no metadata as a stack. If there are several, they count as Z slices."""
    return Stack(frames, "Z", (len(frames),)) if len(frames) > 1 else Stack(frames)
