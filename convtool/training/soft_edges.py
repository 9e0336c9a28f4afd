"""Tell the labels of a mask from the blends that a soft brush, a resize or JPEG leaves along its edges.

Until that is settled, the entries of `Mask.labels` are only values. Each was either painted or is a blend.
"""

import numpy as np

from convtool.arithmetic.windows import over_windows
from convtool.errors import ConvtoolError
from convtool.network.mask_labels import colours_of
from convtool.training.masks import Mask

NO_LABEL = -1
FEW_VALUES = 32  # A mask with more values than this, that look like blends, is certainly soft.
SMALL_LABELS = 64  # Values below this are too dark to be painted with, so a program numbered them.
FEWEST_BLENDS = 3  # One or two thin lines between other labels are a class of boundaries.
FEWEST_SOFT_VALUES = FEWEST_BLENDS + 2  # The blends lie between at least two painted values.
LEAST_FLAT_SHARE = 0.15  # However soft a binary mask is, one exact level covers this much of it.
# At least this much of a painted area lies inside it, away from its edge. A blend may be flat by chance.
LEAST_INNER_SHARE = 0.15
FEWEST_INNER_PIXELS = 8
# Values this close, as a share of white, are one label and its noise. JPEG leaves more of it than a resize.
NOISE = 1 / 32
LOSSY_NOISE = 1 / 8
BLENDS_PER_LABEL = 3  # Soft edges among several labels leave far more blends than there are labels.


def hardened(mask: Mask, is_lossy: bool = False) -> Mask | None:
    """Return a soft mask without its blends, or None if its edges are hard already.

    The blends of a binary grey mask go to the nearer of its two labels. Those of any other mask lose their
    label. An error is raised if the picture is no mask at all.
    """
    new_labels = _intended_labels(mask, is_lossy)
    if new_labels is None:
        return None
    has_label = new_labels != NO_LABEL
    labels = np.unique(new_labels[has_label])
    new_ranks = np.where(has_label, np.searchsorted(labels, new_labels) + 1, 0)
    counts = np.bincount(new_ranks, mask.counts)[1:].astype(np.int64)
    return Mask(labels, mask.per_pixel(new_ranks, 0, mask.ranks.dtype), counts)


def _intended_labels(mask: Mask, is_lossy: bool) -> np.ndarray | None:
    """Return the label, or NO_LABEL, that each value of a soft mask stands for. A hard mask gives None."""
    values, counts = mask.labels, mask.counts
    if not len(values):
        return None
    if is_lossy and 0 < values[-1] < SMALL_LABELS:
        raise _blurred_by_jpeg()
    are_numbered = ((values < SMALL_LABELS) | (values == 255)).all()
    if not is_lossy and (len(values) < FEWEST_SOFT_VALUES or are_numbered):
        return None
    is_painted = _find_painted_values(mask, is_lossy)
    if is_painted is None:
        return None

    colours = colours_of(values)
    white = 255 if colours.max() <= 255 else 65535
    noise = (LOSSY_NOISE if is_lossy else NOISE) * white
    painted = _without_near_duplicates(values[is_painted], counts[is_painted], noise)
    # Blends lie between the painted values. A few values that do not are labels, however scattered.
    has_few_values = not is_lossy and len(values) <= FEW_VALUES
    if has_few_values and not _are_mixtures(colours, colours_of(painted), noise):
        return None

    is_grey = np.ptp(colours, 1).max() <= LOSSY_NOISE * white  # A lossy format tints grey a little.
    if is_grey and len(painted) <= 2:
        return _as_binary(_grey_levels(colours), counts, _grey_levels(colours_of(painted)).tolist(), white)
    if is_lossy:
        raise _blurred_by_jpeg()
    if is_grey and has_few_values and len(values) < BLENDS_PER_LABEL * len(painted):
        return None
    is_label = np.isin(values, painted)
    is_mostly_blends = counts[is_label].sum() < counts.sum() / 3
    if len(painted) < 2 or is_mostly_blends:
        raise _not_a_mask()
    return np.where(is_label, values, NO_LABEL)


def _find_painted_values(mask: Mask, is_lossy: bool) -> np.ndarray | None:
    """Tell which values were painted, by their pixels' neighbours. Return None if too few are blends."""

    def share_of_each_value(is_chosen: np.ndarray) -> np.ndarray:
        chosen_counts = np.bincount(mask.ranks[is_chosen], minlength=len(mask.labels) + 1)[1:]
        return np.asarray(chosen_counts / mask.counts)

    padded_ranks = np.pad(mask.ranks, 1, "edge")
    lowest = _over_neighbours(np.minimum, padded_ranks)
    highest = _over_neighbours(np.maximum, padded_ranks)

    # A blend lies between a lower and a higher value. A stroke does not, however thin it is.
    is_blend = share_of_each_value((lowest < mask.ranks) & (mask.ranks < highest)) >= 0.5
    if not is_lossy and is_blend.sum() < FEWEST_BLENDS:
        return None

    inner_share = share_of_each_value(lowest == highest)
    if is_lossy:
        has_interior = inner_share > 0
    else:
        has_interior = (inner_share >= LEAST_INNER_SHARE) & (inner_share * mask.counts >= FEWEST_INNER_PIXELS)
    is_area = ~is_blend & has_interior

    # A hard stroke, however thin, lies on one area. The ridge of a blurred line has other thin values beside
    # it. The pixels that have no label count as an area.
    in_area = np.insert(is_area, 0, True)[padded_ranks]
    stands_alone = _has_one_value(padded_ranks, ~in_area) & _has_one_value(padded_ranks, in_area)
    is_stroke = ~is_blend & (share_of_each_value(stands_alone) >= 0.5)
    return np.asarray(is_area | is_stroke)


def _over_neighbours(combine: np.ufunc, padded: np.ndarray) -> np.ndarray:
    """Reduce the 3x3 window around each pixel, which turns (H + 2, W + 2) into (H, W)."""
    return over_windows(combine, padded, size=(3, 3), stride=(1, 1))


def _has_one_value(padded: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """Tell for each pixel whether the counted pixels of its 3x3 window all have one value."""
    lowest = _over_neighbours(np.minimum, np.where(is_counted, padded, padded.max()))
    highest = _over_neighbours(np.maximum, np.where(is_counted, padded, 0))
    return np.asarray(lowest == highest)


def _grey_levels(colours: np.ndarray) -> np.ndarray:
    return colours[:, 1]  # In (N, 3) colours that are nearly grey, green stands for all three.


def _are_mixtures(colours: np.ndarray, painted: np.ndarray, tolerance: float) -> bool:
    """Tell whether each of these (N, 3) colours is a mixture of the painted ones, as a blend must be."""
    from scipy.optimize import nnls

    if len(painted) < 2:
        return True  # A thin line may be blurred too much to show its own value.
    # The last row asks for shares that add up to 1.
    weight = float(colours.max())
    basis = np.vstack([painted.T, np.full(len(painted), weight)])
    for colour in colours:
        _, residual = nnls(basis, np.append(colour, weight))
        if residual > 2 * tolerance:
            return False
    return True


def _without_near_duplicates(values: np.ndarray, counts: np.ndarray, distance: float) -> list[int]:
    """Keep only the commonest of the values that lie within this distance of each other in every channel."""
    distinct: list[int] = []
    remaining = values[np.argsort(-counts, kind="stable")]
    while len(remaining):
        distinct.append(int(remaining[0]))
        colours = colours_of(remaining)
        remaining = remaining[abs(colours - colours[0]).max(1) > distance]
    return distinct


def _as_binary(levels: np.ndarray, counts: np.ndarray, painted: list[int], white: int) -> np.ndarray:
    """Return the nearer of the mask's two labels for each grey level."""
    labels = {_snapped_to_black_or_white(level, white) for level in painted}
    if len(labels) < 2:  # Thin lines may be blurred too much to show their label.
        if not labels <= {0, white}:
            raise _not_a_mask()
        labels = {0, white}
    low, high = sorted(labels)
    middle = (low + high) / 2
    is_high = levels > middle

    shares = counts / counts.sum()
    is_midtone = abs(levels - middle) < (high - low) / 4
    is_photo = shares.max() < LEAST_FLAT_SHARE or shares[is_midtone].sum() > 0.5
    is_all_on_one_side = is_high.all() or not is_high.any()
    if is_photo or (len(levels) > 1 and is_all_on_one_side):
        raise _not_a_mask()
    return np.where(is_high, high, low)


def _snapped_to_black_or_white(level: int, white: int) -> int:
    noise = LOSSY_NOISE * white
    if level <= noise:
        return 0
    return white if level >= white - noise else level


def _not_a_mask() -> ConvtoolError:
    return ConvtoolError(
        "its values blend into each other, as a photo's do; give each class one value, with hard edges"
    )


def _blurred_by_jpeg() -> ConvtoolError:
    return ConvtoolError("JPEG blurs the labels of any mask that is not black and white; save it as PNG")
