"""The samples that training holds in memory: images as they were stored, or feature maps of fixed layers."""

import math
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.terms import Shape

UNMARKED = -1
"""The target of a pixel that has no class."""


class Samples(NamedTuple):
    """N inputs to the layers that are trained, with the answers that those should learn."""

    values: np.ndarray
    """They have the shape (N, C, H, W) or (N, K), and any type."""
    targets: np.ndarray
    """The numbers of the classes: (N,) for images, or (N, h, w) for pixels, which may be UNMARKED."""
    divisor: float = 1
    """The stored value that stands for 1."""

    def floats(self, indices: np.ndarray | slice) -> np.ndarray:
        """Return some of the samples as the float32 values that a network takes."""
        return np.asarray(np.divide(self.values[indices], self.divisor, dtype=np.float32))


class Subset(NamedTuple):
    """Some of the samples, without a copy of them."""

    samples: Samples
    items: np.ndarray
    """The indices of the samples that belong to it."""

    @classmethod
    def all_of(cls, samples: Samples) -> "Subset":
        """Return the subset that has every sample."""
        return cls(samples, np.arange(len(samples.targets)))

    @property
    def sample_shape(self) -> Shape:
        """The shape of one sample."""
        return self.samples.values.shape[1:]


def check_sample_bytes(size: int) -> None:
    """Raise an error if samples of so many bytes are too large to hold."""
    advice = "try a smaller --resize, or fewer images"
    limits.check("the size of the samples in bytes", size, limits.DATASET_BYTES, advice)


def concatenate_samples(parts: list[Samples]) -> Samples:
    """Join samples into one array. The list is emptied on the way, so that they are never held twice.

    Parts that differ in type or scale become float32. Beside colour, a grey part's plane is repeated.
    """
    targets = np.concatenate([part.targets for part in parts])
    are_stored_alike = len({(part.values.dtype, part.divisor) for part in parts}) == 1
    dtype = parts[0].values.dtype if are_stored_alike else np.dtype(np.float32)
    divisor = parts[0].divisor if are_stored_alike else 1
    shape = (len(targets), *max(part.values.shape[1:] for part in parts))
    check_sample_bytes(math.prod(shape) * dtype.itemsize)

    values = np.empty(shape, dtype)
    stop = len(targets)
    while parts:
        part = parts.pop()
        start = stop - len(part.targets)
        values[start:stop] = part.values if are_stored_alike else part.floats(slice(None))
        stop = start
    return Samples(values, targets, divisor)
