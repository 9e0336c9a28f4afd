"""Cross-entropy, with each class weighed so that all count alike."""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import softmax

LEAST_CHANCE = 1e-12  # smaller gradients would become subnormal, which is slow


class Score(NamedTuple):
    """Sums over some samples."""

    loss: float
    weight: float
    right: int
    marked: int


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """They average 1 for a sample. One more, of 0, stands last, where an unmarked pixel's label points."""
    counts = np.bincount(labels[labels >= 0], minlength=classes)
    return np.append(len(labels) / classes / np.maximum(counts, 1), 0).astype(np.float32)


def cross_entropy(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[Score, np.ndarray]:
    """Of scores before softmax, (N, K) or (N, K, h, w). Also gives the summed loss's gradient at them."""
    if scores.shape[1] == 1:  # a sigmoid is a softmax against 0
        score, gradient = cross_entropy(np.concatenate([np.zeros_like(scores), scores], 1), labels, weights)
        return score, gradient[:, 1:]
    is_true = labels[:, None] == np.arange(scores.shape[1]).reshape(-1, *[1] * (labels.ndim - 1))
    shifted, weight = scores - scores.max(1, keepdims=True), weights[labels]
    losses = np.log(np.exp(shifted).sum(1)) - (shifted * is_true).sum(1)
    gradient = (softmax(shifted).clip(LEAST_CHANCE) - is_true) * weight[:, None]
    right, count = (np.count_nonzero(each) for each in (scores.argmax(1) == labels, weight))
    return Score(float((losses * weight).sum()), float(weight.sum()), int(right), int(count)), gradient


def means(scores: list[Score]) -> tuple[float, float]:
    """The loss and the accuracy."""
    total = Score(*map(sum, zip(*scores, strict=True)))
    return total.loss / total.weight, total.right / total.marked
