"""What is known of some channels beyond their numbers. The decoder makes it, the layers pass it on, and the
encoder uses it."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from convtool.calibration import Calibration
from convtool.terms import Shape

Point = tuple[float, float]  # row and column


class Placement(NamedTuple):
    """Where maps lie on the input, in its pixels: their top left corner, and the size of one of theirs."""

    corner: Point = (0, 0)
    step: Point = (1, 1)

    def then(self, inner: "Placement") -> "Placement":
        """Of maps that lie at `inner` on these."""
        (top, left), (down, across) = self
        corner = top + down * inner.corner[0], left + across * inner.corner[1]
        return Placement(corner, (down * inner.step[0], across * inner.step[1]))


class Values(IntEnum):
    """What a stage's values still have in common with those of a measurement. A higher member says more."""

    BINARY = -1
    """They are all 0 or 1."""
    UNRELATED = 0
    SAME_UNIT = 1
    SAME_RANGE_OR_ZERO = 2
    SAME_RANGE = 3

    def at_most(self, limit: "Values") -> "Values":
        """Return what holds after arithmetic that keeps no more than `limit`."""
        return max(Values.UNRELATED, min(self, limit))

    def or_zero(self) -> "Values":
        """Return what holds once some of the values are set to 0."""
        return min(self, Values.SAME_RANGE_OR_ZERO)


class Channels(NamedTuple):
    kind: Literal["colour", "grey", "array", "maps"] = "maps"
    """A colour or grey picture comes in threes: red, green and blue. A bare array may be one."""
    brightness: bool = False  # 0 to 1 still means black to white
    rectified: bool = False  # 0 means that nothing was found
    equal_planes: bool = False  # each three are equal, so one can do the work of three
    alpha: bool = False  # the last one is opacity
    names: tuple[str, ...] = ()
    nodata: float | None = None  # what the file calls a missing pixel; here it is NaN
    placement: Placement = Placement()
    calibration: Calibration = Calibration()
    values: Values = Values.UNRELATED

    @property
    def is_picture(self) -> bool:
        return self.kind in ("colour", "grey")

    def has_luma(self, count: int) -> bool:
        """Whether a 2-D kernel sees them as one."""
        return count == 3 and self.kind != "maps"

    def labels(self, count: int) -> list[str]:
        """A different text for each: its name, or else its number."""
        repeats = Counter(self.names)
        return [
            str(at) if not name else name if repeats[name] == 1 else f"{name} #{at}"
            for at, name in enumerate(self.names or [""] * count)
        ]

    def as_maps(self, names: Sequence[str] = ()) -> "Channels":
        """Of new maps in the same place."""
        return Channels(
            names=tuple(names), nodata=self.nodata, placement=self.placement, calibration=self.calibration
        )

    def spanned_by(self, maps: Shape, own: Shape) -> "Channels":
        """Of new maps that cover these evenly, or of a flat vector."""
        if len(maps) == 1:
            return Channels()
        evenly = Placement(step=(own[1] / maps[1], own[2] / maps[2]))
        return self.as_maps()._replace(placement=self.placement.then(evenly))

    def select(self, maps: Sequence[int], count: int) -> "Channels":
        """Of only these maps, out of `count`."""
        threes = [first + plane for first in maps[::3] if first % 3 == 0 for plane in range(3)]
        names = tuple(self.names[at] if self.names else str(at) for at in maps)
        kept = self._replace(names=names, alpha=self.alpha and maps[-1] == count - 1)
        return kept if threes == list(maps) else kept._replace(kind="maps", equal_planes=False)


class Form(NamedTuple):
    """All that is known of an input before its pixels are read."""

    shape: Shape
    channels: Channels


PICTURE = Channels("colour")
