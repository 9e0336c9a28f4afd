"""Decide, for a training, which labels of the masks are classes and which mark nothing."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from convtool.errors import ConvtoolError, counted, listing
from convtool.network.mask_labels import MaskReading, label_names
from convtool.training.masks import Mask
from convtool.training.soft_edges import SMALL_LABELS

WHITES = (255, 65535)  # These are void beside labels that count up, and foreground in a binary mask.
UNMARKED_BY_OPTION = {"0": (0,), "255": (255,), "none": ()}
BLACK = 0


class MaskClasses(NamedTuple):
    """The classes that a training found in its masks."""

    reading: MaskReading
    shares: Sequence[float]
    """Each class's share of all the masks' pixels."""

    @property
    def names(self) -> list[str]:
        """The classes' labels as text, such as `2` or `#ff0000`."""
        return label_names(self.reading.labels)


def void_among(labels: Collection[int]) -> int | None:
    """Return the white that stands beside labels that count up, if there is one.

    The count may have gaps, since a few images seldom show every class. Levels that are spread out to be told
    apart by eye, such as 0, 128 and 255, are all classes.
    """
    *others, highest = sorted(labels)
    if highest not in WHITES or not any(others):
        return None
    counts_up = others[-1] < max(SMALL_LABELS, 2 * len(others))
    return highest if counts_up else None


def choose_classes(masks: Sequence[Mask], output_count: int, unmarked_option: str | None) -> MaskClasses:
    """Choose the classes for a network with so many outputs, or raise an error if that leaves a doubt."""
    pixel_counts = Counter[int]()
    for mask in masks:
        pixel_counts.update(dict(zip(mask.labels.tolist(), mask.counts.tolist(), strict=True)))

    if unmarked_option is None:
        unmarked = _default_unmarked(pixel_counts.keys(), output_count)
        if 0 in unmarked:
            _require_black_at_index_0(masks)
    else:
        unmarked = UNMARKED_BY_OPTION[unmarked_option]
    classes = tuple(sorted(pixel_counts.keys() - set(unmarked)))
    # Masks with no class at all get an error of their own from the caller.
    is_in_doubt = unmarked_option is None and len(classes) not in (0, output_count)
    if len(classes) == 1 or is_in_doubt:
        raise _unsuitable_classes(classes, sorted(pixel_counts), output_count, masks)

    total_pixels = sum(mask.ranks.size for mask in masks)
    reading = MaskReading(classes, unmarked, clear_is_unmarked=unmarked_option != "none")
    return MaskClasses(reading, [pixel_counts[label] / total_pixels for label in classes])


def _default_unmarked(labels: Collection[int], output_count: int) -> tuple[int, ...]:
    """Return the labels that mark nothing when `--unmarked` is not given."""
    void = void_among(labels)
    other_count = len(set(labels) - {0, void})
    has_output_for_zero = 0 < other_count < output_count
    zero_is_a_class = 0 in labels and (has_output_for_zero or other_count == 1)
    unmarked = [] if zero_is_a_class else [0]
    if void is not None:
        unmarked.append(void)
    return tuple(unmarked)


def _require_black_at_index_0(masks: Sequence[Mask]) -> None:
    """Refuse to drop index 0 from strokes on black, if their palette has the black elsewhere."""
    for mask in masks:
        palette = mask.palette or {}
        if palette.get(0, BLACK) != BLACK and BLACK in palette.values():
            raise ConvtoolError(
                "palette index 0 would mark nothing, but black has another index; save the masks as RGB, "
                "or pass --unmarked 0 if that is meant"
            )


def _unsuitable_classes(
    classes: Sequence[int], all_labels: Sequence[int], output_count: int, masks: Sequence[Mask]
) -> ConvtoolError:
    """Say why the classes do not suit the network, and how `--unmarked` would change them."""
    count = len(classes)
    names = listing(label_names(classes))
    if count == 1:
        problem = f"the masks have only one class, {names}"
        remedies = ["mark another"]
    else:
        outputs = counted(output_count, "output")
        problem = f"the masks have {count} classes ({names}), but the network gives {outputs}"
        remedies = [f"end the network in `conv:{count},1`"]

    if 0 in classes and count > 2:
        remedies.append("pass --unmarked 0 if 0 marks nothing")
    if 255 in classes and count > 2:
        remedies.append("pass --unmarked 255 if 255 is void")
    left_out = label_names([label for label in all_labels if label not in classes])
    if left_out:
        remedies.append(f"pass --unmarked none to learn {' and '.join(left_out)} too")
    elif count == 1 and not all(mask.ranks.all() for mask in masks):
        remedies.append("pass --unmarked none to learn the transparent or nodata pixels too")
    return ConvtoolError(f"{problem}; {', or '.join(remedies)}")
