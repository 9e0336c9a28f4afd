"""Choose the samples that are held out for validation."""

import numpy as np
from isal import isal_zlib

from convtool.training.samples import Samples, Subset


def find_originals(values: np.ndarray) -> np.ndarray:
    """For each of N samples, return the index of the first sample that has the same values.

    Two samples that share a checksum by chance merely stay on the same side of the split.
    """
    first_with_checksum: dict[int, int] = {}
    originals = []
    for index, sample in enumerate(values):
        checksum = isal_zlib.crc32(np.ascontiguousarray(sample).data)
        originals.append(first_with_checksum.setdefault(checksum, index))
    return np.array(originals)


def split_for_validation(
    samples: Samples, share: float, rng: np.random.Generator, originals: np.ndarray | None = None
) -> tuple[Subset, Subset | None]:
    """Return the samples to train on, and `share` of each class to validate on, if that comes to any.

    `originals` is from `find_originals`. A copy goes where its original does, since a model that only
    remembers would otherwise pass the validation.
    """
    indices = np.arange(len(samples.targets))
    if originals is None:
        originals = indices
    is_original = originals == indices
    # A patch of several pixels counts as the highest class in it.
    classes = samples.targets.reshape(len(indices), -1).max(1)

    is_held_out = np.zeros(len(indices), bool)
    for class_number in np.unique(classes):
        members = rng.permutation(np.flatnonzero((classes == class_number) & is_original))
        count = min(len(members) - 1, round(share * len(members)))  # At least one is left to train on.
        is_held_out[members[:count]] = True
    is_held_out = is_held_out[originals]

    training = Subset(samples, indices[~is_held_out])
    validation = Subset(samples, indices[is_held_out]) if is_held_out.any() else None
    return training, validation
