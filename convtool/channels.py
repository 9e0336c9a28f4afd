"""What is known of some channels beyond their numbers.

The decoder finds it out, the layers pass it on, and the encoder uses it.
"""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from convtool.calibration import Calibration
from convtool.terms import Shape

Point = tuple[float, float]
"""A row and a column."""


class Placement(NamedTuple):
    """Where maps lie on the input, measured in the input's pixels."""

    corner: Point = (0, 0)
    """The top left corner of the maps."""
    step: Point = (1, 1)
    """The height and width of one of their pixels."""

    def then(self, inner: "Placement") -> "Placement":
        """Return where maps lie on the input, if they lie at `inner` on these maps."""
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
    """What the channels of a stage mean."""

    kind: Literal["colour", "grey", "array", "maps"] = "maps"
    """The channels of a colour or grey picture come in threes: red, green and blue. An array may be one."""
    brightness: bool = False
    """Whether 0 to 1 still means black to white."""
    rectified: bool = False
    """Whether 0 means that nothing was found."""
    equal_planes: bool = False
    """Whether each three channels are equal, so that one can do the work of three."""
    alpha: bool = False
    """Whether the last channel is opacity."""
    names: tuple[str, ...] = ()
    nodata: float | None = None
    """The value that the file uses for a missing pixel. In maps, such a pixel is NaN."""
    placement: Placement = Placement()
    calibration: Calibration = Calibration()
    values: Values = Values.UNRELATED

    @property
    def is_picture(self) -> bool:
        return self.kind in ("colour", "grey")

    def has_luma(self, count: int) -> bool:
        """Tell whether a 2-D kernel sees these `count` channels as one."""
        return count == 3 and self.kind != "maps"

    def labels(self, count: int) -> list[str]:
        """Return a different text for each channel: its name, or else its number."""
        uses = Counter(self.names)
        labels = []
        for index, name in enumerate(self.names or [""] * count):
            if not name:
                labels.append(str(index))
            else:
                labels.append(name if uses[name] == 1 else f"{name} #{index}")
        return labels

    def as_maps(self, names: Sequence[str] = ()) -> "Channels":
        """Describe new maps that lie in the same place."""
        return Channels(
            names=tuple(names), nodata=self.nodata, placement=self.placement, calibration=self.calibration
        )

    def with_unequal_planes(self) -> "Channels":
        """Describe these channels after red, green and blue have been treated differently."""
        return self._replace(kind="colour" if self.kind == "grey" else self.kind, equal_planes=False)

    def select(self, maps: Sequence[int], count: int) -> "Channels":
        """Describe only these of the `count` channels."""
        names = tuple(self.names[index] if self.names else str(index) for index in maps)
        selected = self._replace(names=names, alpha=self.alpha and maps[-1] == count - 1)
        whole_threes = [first + plane for first in maps[::3] if first % 3 == 0 for plane in range(3)]
        return selected if whole_threes == list(maps) else selected._replace(kind="maps", equal_planes=False)


class Form(NamedTuple):
    """All that is known of an input or a stage before its pixels are read."""

    shape: Shape
    channels: Channels


def side_by_side(forms: Sequence[Form]) -> Form:
    """Return the form of several stages of one size, with their maps one after another."""
    if len(forms) == 1:
        return forms[0]
    shape, channels = forms[-1]
    return Form((sum(form.shape[0] for form in forms), *shape[1:]), channels.as_maps())


PICTURE = Channels("colour")
