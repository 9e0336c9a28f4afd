"""Which labels of the masks are classes, and which mark nothing."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from convtool.errors import ConvtoolError, listing
from convtool.network.mask_labels import MaskReading, has_colours, label_names, labels_named
from convtool.network.model import Model
from convtool.training.masks import Mask, MaskStyle
from convtool.training.soft_edges import SMALL_LABELS

WHITES = (255, 65535)  # These are void beside labels that count up, and foreground in a binary mask.
UNMARKED_BY_OPTION = {"0": (0,), "255": (255,), "none": ()}


class MaskClasses(NamedTuple):
    """The classes that a training found in its masks."""

    reading: MaskReading
    shares: Sequence[float]
    """Each class's share of all the masks' pixels."""

    @property
    def names(self) -> list[str]:
        return label_names(self.reading.labels)


def void_among(labels: Collection[int]) -> int | None:
    """Return the white that stands beside labels that count up, if there is one.

    The count may have gaps, since a few images seldom show every class. Levels that are spread out to be told
    apart by eye, such as 0, 128 and 255, are all classes.
    """
    *others, last = sorted(labels)
    if last not in WHITES or not any(others):
        return None
    return last if others[-1] < max(SMALL_LABELS, 2 * len(others)) else None


def choose_classes(masks: Sequence[Mask], outputs: int, option: str | None) -> MaskClasses:
    """Choose the classes to train, for a network with this many outputs. `option` is `--unmarked`."""
    counts = Counter[int]()
    for mask in masks:
        counts.update(dict(zip(mask.labels.tolist(), mask.counts.tolist(), strict=True)))
    unmarked = _usual_unmarked(counts, outputs) if option is None else UNMARKED_BY_OPTION[option]
    labels = tuple(sorted(counts.keys() - set(unmarked)))
    if option is None and 0 in unmarked:
        _require_black_at_0(masks)
    if len(labels) == 1 or (option is None and len(labels) not in (0, outputs)):
        raise ConvtoolError(_doubt(labels, sorted(counts), outputs, masks))
    pixels = sum(mask.places.size for mask in masks)
    reading = MaskReading(labels, unmarked, clear_is_unmarked=option != "none")
    return MaskClasses(reading, [counts[label] / pixels for label in labels])


def _usual_unmarked(labels: Collection[int], outputs: int) -> tuple[int, ...]:
    void = void_among(labels)
    others = set(labels) - {0, void}
    zero_is_a_class = 0 in labels and len(others) > 0 and (outputs > len(others) or len(others) == 1)
    return (() if zero_is_a_class else (0,)) + (() if void is None else (void,))


def _require_black_at_0(masks: Sequence[Mask]) -> None:
    """Refuse to drop index 0 from strokes on black, if their palette has the black elsewhere."""
    for palette in (mask.palette or {} for mask in masks):
        if palette.get(0, 0) != 0 and 0 in palette.values():
            raise ConvtoolError(
                "palette index 0 would mark nothing, but black has another index; save the masks as RGB, "
                "or pass --unmarked 0 if that is meant"
            )


def _doubt(classes: Sequence[int], found: Sequence[int], outputs: int, masks: Sequence[Mask]) -> str:
    """Say why the classes do not suit the network, and how `--unmarked` would change them."""
    count, names = len(classes), listing(label_names(classes))
    remedies = [f"end the network in `conv:{count},1`"] if count > 1 else ["mark another"]
    if 0 in classes and count > 2:
        remedies.append("pass --unmarked 0 if 0 marks nothing")
    if 255 in classes and count > 2:
        remedies.append("pass --unmarked 255 if 255 is void")
    left_out = label_names([label for label in found if label not in classes])
    if left_out or (count == 1 and not all(mask.places.all() for mask in masks)):
        what = " and ".join(left_out) or "the transparent or nodata pixels"
        remedies.append(f"pass --unmarked none to learn {what} too")
    if count == 1:
        return f"the masks have only one class, {names}; {', or '.join(remedies)}"
    return (
        f"the masks have {count} classes ({names}), but the network gives {outputs} "
        f"output{'s' * (outputs != 1)}; {', or '.join(remedies)}"
    )


class Matching:
    """Matches the labels of masks to a model's outputs, for `evaluate`."""

    def __init__(self, model: Model, option: str | None) -> None:
        self.model, self.option, trained = model, option, model.masks
        # Names such as `3` and `#ff0000`, whether the model's own or from `--labels`, are labels.
        self.known = labels_named(model.labels) or (trained.labels if trained else None)
        if option is not None:
            self.unmarked = set(UNMARKED_BY_OPTION[option])
        else:
            usual = trained.unmarked if trained else (0,) if self.known else ()
            self.unmarked = set(usual) - set(self.known or ())
        self.style = MaskStyle(
            clear_is_unmarked=option != "none" if option else trained is None or trained.clear_is_unmarked,
            palette_as_colours=has_colours(self.known or ()) or (trained is not None and trained.is_format_1),
            known_labels=self.known or (),
        )

    def labels(self, outputs: int) -> Sequence[int]:
        """Return the label of each output. Without any names, label k is output k."""
        if self.known is not None and len(self.known) != outputs:
            raise ConvtoolError(f"there are {len(self.known)} labels for {outputs} classes")
        return self.known or range(outputs)

    def names(self, outputs: int) -> list[str]:
        named = len(self.model.labels) == outputs
        return list(self.model.labels) if named else label_names(self.labels(outputs))

    def check(self, found: Collection[int], outputs: int) -> None:
        """Refuse one mask's labels at once, unless their meaning depends on what the other masks hold."""
        self._require_known(set(found) - {1, *WHITES}, outputs)

    def outputs_for(self, found: Collection[int], outputs: int) -> dict[int, int]:
        """Return the output for each label that is a class, given the labels of all the masks."""
        labels, marked = list(self.labels(outputs)), set(found) - self.unmarked
        strangers = marked - set(labels)
        binaries = [{0, foreground} for foreground in (1, *WHITES)]
        if strangers and set(labels) in binaries and any(marked <= each for each in binaries):
            # A binary mask means the same whether its foreground is 1 or white.
            return {label: labels.index(max(labels) if label else 0) for label in marked}
        # White is void beside labels that count up. Beside only 0, that would hide a binary mask's objects.
        if self.option is None and any(marked - strangers):
            marked -= strangers & {void_among([*labels, max(marked)])}
        self._require_known(marked, outputs)
        return {label: labels.index(label) for label in marked}

    def _require_known(self, found: set[int], outputs: int) -> None:
        labels = self.labels(outputs)
        if strangers := sorted(found - self.unmarked - set(labels)):
            is_white_or_black = strangers[0] in (0, 255)
            advice = f", or pass --unmarked {strangers[0]} if it marks nothing" * is_white_or_black
            raise ConvtoolError(
                f"the model has no class {listing(label_names(strangers))}, only "
                f"{listing(label_names(labels))}; give --labels a file with each output's label{advice}"
            )
