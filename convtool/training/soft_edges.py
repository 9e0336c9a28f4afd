"""Telling the labels of a mask from the blends that a soft brush, a resize or JPEG leaves along its edges."""

import numpy as np

from convtool.arithmetic.windows import over_windows
from convtool.errors import ConvtoolError
from convtool.network.mask_labels import colours_of

NO_LABEL = -1
FEW_VALUES = 32  # A mask with more values than this, that look like blends, is certainly soft.
SMALL_LABELS = 64  # Values below this are too dark to be painted with, so a program numbered them.
FEWEST_BLENDS = 3  # One or two thin lines between other labels are a class of boundaries.
LEAST_FLAT_SHARE = 0.15  # However soft a binary mask is, one exact level covers this much of it.
# At least this much of a painted area lies inside it, away from its edge. A blend may be flat by chance.
LEAST_INNER_SHARE, FEWEST_INNER_PIXELS = 0.15, 8
# Values this close, as a share of white, are one label and its noise. JPEG leaves more of it than a resize.
NEAR, NEAR_IF_LOSSY = 1 / 32, 1 / 8
BLENDS_PER_LABEL = 3  # Soft edges among several labels leave far more blends than there are labels.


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
    inner_share = share_of_each(lowest == highest)
    is_wide = (inner_share >= LEAST_INNER_SHARE) & (inner_share * counts >= FEWEST_INNER_PIXELS)
    is_area = ~is_blend & (inner_share > 0 if is_lossy else is_wide)
    # A hard stroke, however thin, lies on one area. The ridge of a blurred line has other thin values beside
    # it.
    in_area = np.r_[True, is_area][bordered]
    stands_alone = _has_one_value(bordered, ~in_area) & _has_one_value(bordered, in_area)
    is_drawn = is_area | (~is_blend & (share_of_each(stands_alone) >= 0.5))
    colours = colours_of(labels)
    white = 255 if colours.max() <= 255 else 65535
    drawn = _commonest_apart(
        labels[is_drawn], counts[is_drawn], (NEAR_IF_LOSSY if is_lossy else NEAR) * white
    )
    is_grey = np.ptp(colours, 1).max() <= NEAR_IF_LOSSY * white  # A lossy format tints grey a little.
    # Blends lie between the painted values. A few values that do not are labels, however scattered.
    has_few_values = not is_lossy and len(labels) <= FEW_VALUES
    if has_few_values and not _are_mixtures(colours, colours_of(drawn), NEAR * white):
        return None
    if is_grey and len(drawn) <= 2:
        return _as_binary(colours[:, 1], counts, colours_of(drawn)[:, 1].tolist(), white)
    if is_lossy:
        raise _blurred_by_jpeg()
    if is_grey and has_few_values and len(labels) < BLENDS_PER_LABEL * len(drawn):
        return None
    is_kept = np.isin(labels, drawn)
    if len(drawn) < 2 or counts[is_kept].sum() < counts.sum() / 3:
        raise _not_a_mask()
    return np.where(is_kept, labels, NO_LABEL)


def _has_one_value(bordered: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """Tell for each pixel whether the counted pixels of its 3x3 window all have one value."""
    lowest = over_windows(np.minimum, np.where(is_counted, bordered, bordered.max()), (3, 3), (1, 1))
    highest = over_windows(np.maximum, np.where(is_counted, bordered, 0), (3, 3), (1, 1))
    return np.asarray(lowest == highest)


def _are_mixtures(colours: np.ndarray, painted: np.ndarray, tolerance: float) -> bool:
    """Tell whether each of these (N, 3) colours is a mixture of the painted ones, as a blend must be."""
    from scipy.optimize import nnls

    if len(painted) < 2:
        return True  # A thin line may be blurred too much to show its own value.
    # The last row asks for shares that add up to 1.
    weight = float(colours.max())
    basis = np.vstack([painted.T, np.full(len(painted), weight)])
    return all(nnls(basis, np.r_[colour, weight])[1] <= 2 * tolerance for colour in colours)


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
    near = NEAR_IF_LOSSY * white
    ends = {0 if each <= near else white if each >= white - near else each for each in drawn}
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
