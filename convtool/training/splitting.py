"""Which samples are held out for validation."""

import numpy as np
from isal import isal_zlib


def originals(values: np.ndarray) -> np.ndarray:
    """For each sample, return the number of the first sample that has the same values.

    Two samples that share a checksum by chance merely stay on the same side of the split.
    """
    first: dict[int, int] = {}
    checksums = (isal_zlib.crc32(np.ascontiguousarray(sample).data) for sample in values)
    return np.array([first.setdefault(checksum, at) for at, checksum in enumerate(checksums)])


def split(
    labels: np.ndarray, original_of: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples to train on, and `share` of each class to validate on.

    A copy goes where its original does. Otherwise a model that only remembers would pass the validation.
    """
    classes, is_held = labels.reshape(len(labels), -1).max(1), np.zeros(len(labels), bool)
    is_original = original_of == np.arange(len(labels))
    for each in np.unique(classes):
        members = rng.permutation(np.flatnonzero((classes == each) & is_original))
        is_held[members[: min(len(members) - 1, round(share * len(members)))]] = True
    return np.flatnonzero(~is_held[original_of]), np.flatnonzero(is_held[original_of])
