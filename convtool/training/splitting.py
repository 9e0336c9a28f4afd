"""Which samples are held out for validation."""

import numpy as np
from isal import isal_zlib

from convtool.training.samples import Samples, Subset


def originals(values: np.ndarray) -> np.ndarray:
    """For each sample, return the number of the first sample that has the same values.

    Two samples that share a checksum by chance merely stay on the same side of the split.
    """
    first: dict[int, int] = {}
    checksums = (isal_zlib.crc32(np.ascontiguousarray(sample).data) for sample in values)
    return np.array([first.setdefault(checksum, at) for at, checksum in enumerate(checksums)])


def split(
    samples: Samples, share: float, rng: np.random.Generator, original_of: np.ndarray | None = None
) -> tuple[Subset, Subset | None]:
    """Return the samples to train on, and `share` of each class to validate on, if that comes to any.

    A copy goes where its original does. Otherwise a model that only remembers would pass the validation.
    """
    indices = np.arange(len(samples.labels))
    original_of = indices if original_of is None else original_of
    classes = samples.labels.reshape(len(indices), -1).max(1)
    is_held = np.zeros(len(indices), bool)
    for number in np.unique(classes):
        members = rng.permutation(np.flatnonzero((classes == number) & (original_of == indices)))
        is_held[members[: min(len(members) - 1, round(share * len(members)))]] = True
    is_held = is_held[original_of]
    return Subset(samples, indices[~is_held]), Subset(samples, indices[is_held]) if is_held.any() else None
