"""Telling the labels of a mask from the blends that a soft brush, a resize or JPEG leaves along its edges."""

import numpy as np

from convtool.arithmetic.windows import over_windows
from convtool.errors import ConvtoolError
from convtool.models.mask_labels import colours_of

NO_LABEL = -1
SMALL_LABELS = 64  # Values below this are too dark to be painted with, so a program numbered them.
FEWEST_BLENDS = 3  # One or two thin lines between other labels are a class of boundaries.
LEAST_FLAT_SHARE = 0.15  # However soft a binary mask is, one exact level covers this much of it.
NEAR = 1 / 8  # In a soft mask, values this close, as a share of white, are one label and its noise.


def meant_labels(
    labels: np.ndarray, places: np.ndarray, counts: np.ndarray, is_lossy: bool
) -> np.ndarray | None:
    """Return the label that each value of a soft mask stands for, or None if the mask's edges are hard.

    The first three arguments are the fields of a `Mask`. The blends of a binary grey mask go to the nearer of
    its two labels. Those of any other mask become NO_LABEL.
    """
    if not len(labels):
        return None
    if is_lossy and 0 < labels[-1] < SMALL_LABELS:
        raise _blurred_by_jpeg()
    are_numbered = ((labels < SMALL_LABELS) | (labels == 255)).all()
    if not is_lossy and (len(labels) < FEWEST_BLENDS + 2 or are_numbered):
        return None
    bordered = np.pad(places, 1, "edge")
    lowest, highest = (over_windows(pick, bordered, (3, 3), (1, 1)) for pick in (np.minimum, np.maximum))

    def share_of_each(is_chosen: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(places[is_chosen], minlength=len(labels) + 1)[1:] / counts)

    # A blend lies between a lower and a higher value. A stroke does not, however thin it is.
    is_blend = share_of_each((lowest < places) & (places < highest)) >= 0.5
    if not is_lossy and is_blend.sum() < FEWEST_BLENDS:
        return None
    # The ridge of a blurred line is no blend either, but unlike a hard stroke it has blends beside it.
    near_blend = over_windows(np.logical_or, np.r_[False, is_blend][bordered], (3, 3), (1, 1))
    is_drawn = ~is_blend & ((share_of_each(lowest == highest) > 0) | (share_of_each(near_blend) < 0.5))
    colours = colours_of(labels)
    white = 255 if colours.max() <= 255 else 65535
    drawn = _commonest_apart(labels[is_drawn], counts[is_drawn], NEAR * white)
    is_grey = np.ptp(colours, 1).max() <= NEAR * white  # A lossy format tints grey a little.
    if is_grey and len(drawn) <= 2:
        return _as_binary(colours[:, 1], counts, colours_of(drawn)[:, 1].tolist(), white)
    if is_lossy:
        raise _blurred_by_jpeg()
    is_kept = np.isin(labels, drawn)
    if len(drawn) < 2 or counts[is_kept].sum() < counts.sum() / 3:
        raise _not_a_mask()
    return np.where(is_kept, labels, NO_LABEL)


def _commonest_apart(labels: np.ndarray, counts: np.ndarray, distance: float) -> list[int]:
    """Of labels that lie within this distance of each other in every channel, keep the commonest."""
    kept: list[int] = []
    labels = labels[np.argsort(-counts, kind="stable")]
    while len(labels):
        kept.append(int(labels[0]))
        colours = colours_of(labels)
        labels = labels[abs(colours - colours[0]).max(1) > distance]
    return kept


def _as_binary(levels: np.ndarray, counts: np.ndarray, drawn: list[int], white: int) -> np.ndarray:
    """Split grey levels halfway between the two labels. Thin lines may be blurred too much to show theirs."""
    ends = {0 if each <= NEAR * white else white if each >= (1 - NEAR) * white else each for each in drawn}
    if len(ends) < 2:
        if not ends <= {0, white}:
            raise _not_a_mask()
        ends = {0, white}
    low, high = sorted(ends)
    middle, quarter = (low + high) / 2, (high - low) / 4
    is_high, shares = levels > middle, counts / counts.sum()
    is_photo = shares.max() < LEAST_FLAT_SHARE or shares[abs(levels - middle) < quarter].sum() > 0.5
    if is_photo or (len(levels) > 1 and is_high.all() == is_high.any()):
        raise _not_a_mask()
    return np.where(is_high, high, low)


def _not_a_mask() -> ConvtoolError:
    return ConvtoolError(
        "its values blend into each other, as a photo's do; give each class one value, with hard edges"
    )


def _blurred_by_jpeg() -> ConvtoolError:
    return ConvtoolError("JPEG blurs the labels of any mask that is not black and white; save it as PNG")
