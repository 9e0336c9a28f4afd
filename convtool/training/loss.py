"""What training minimises."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from convtool.arithmetic.pointwise import softmax
from convtool.layers.channels import along_channels

LEAST_PROBABILITY = 1e-12  # Smaller gradients would become subnormal, which is slow.


class Totals(NamedTuple):
    """Sums over some samples, from which their mean loss and their accuracy follow."""

    loss: float
    weight: float
    right: int
    marked: int


class Loss(Protocol):
    """A measure of how far a network's outputs are from their targets."""

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[Totals, np.ndarray]:
        """Judge a network's outputs. Also return the gradient of the summed loss at them."""


class CrossEntropy(NamedTuple):
    """The loss of scores before their softmax, (N, K) or (N, K, h, w), against the numbers of the classes."""

    class_weights: np.ndarray
    """A weight for each class, and then a 0. An unmarked pixel's target is -1, and so picks that 0."""

    @classmethod
    def balanced(cls, targets: np.ndarray, class_count: int) -> "CrossEntropy":
        """Weigh the classes so that all count alike. The weight of a sample is 1 on average."""
        counts = np.bincount(targets[targets >= 0], minlength=class_count)
        weights = len(targets) / class_count / np.maximum(counts, 1)
        return cls(np.append(weights, 0).astype(np.float32))

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[Totals, np.ndarray]:
        if outputs.shape[1] == 1:  # A sigmoid is a softmax against a score of 0.
            totals, gradient = self(np.concatenate([np.zeros_like(outputs), outputs], 1), targets)
            return totals, gradient[:, 1:]
        is_target = targets[:, None] == along_channels(np.arange(outputs.shape[1]), outputs.shape[1:])
        weights = self.class_weights[targets]
        shifted = outputs - outputs.max(1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(1)) - (shifted * is_target).sum(1)
        gradient = (softmax(shifted).clip(LEAST_PROBABILITY) - is_target) * weights[:, None]
        right = int(np.count_nonzero(outputs.argmax(1) == targets))
        marked = int(np.count_nonzero(weights))
        return Totals(float((losses * weights).sum()), float(weights.sum()), right, marked), gradient


def loss_and_accuracy(parts: Sequence[Totals]) -> tuple[float, float]:
    """Return the mean loss and the accuracy over all these parts."""
    totals = Totals(*map(sum, zip(*parts, strict=True)))
    return totals.loss / totals.weight, totals.right / totals.marked
