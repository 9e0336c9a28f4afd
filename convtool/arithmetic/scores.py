"""A classifier's scores, read in the same way by tables, figures and heat maps."""

from collections.abc import Sized

import numpy as np

from convtool.errors import ConvtoolError


def score_per_class(scores: np.ndarray, is_probability: bool) -> np.ndarray:
    """Return one score for each class, along the last axis.

    Several scores are returned as they are. A single score stands for two classes, and becomes their
    probabilities, 1 - p and p. If `is_probability`, the score is p itself; otherwise p is its sigmoid.

    >>> score_per_class(np.array([0.25]), is_probability=True).tolist()
    [0.75, 0.25]
    >>> score_per_class(np.array([0.0]), is_probability=False).tolist()
    [0.5, 0.5]
    """
    if scores.shape[-1] != 1:
        return scores
    if is_probability:
        return np.concatenate([1 - scores, scores], -1)
    # This form of the sigmoid cannot overflow, and keeps the digits of a probability near 0.
    return np.asarray(np.exp(-np.logaddexp(0, np.concatenate([scores, -scores], -1))))


def require_rankable(scores: np.ndarray) -> None:
    """Refuse scores that have no best class. Minus infinity is allowed, as the logarithm of 0."""
    if np.isnan(scores).any():
        raise ConvtoolError(
            "its scores are NaN, so no class is best; look for NaN or missing pixels in the input"
        )
    if np.isposinf(scores).any():
        raise ConvtoolError("its scores are not finite, so no class is best; check the scale of the input")


def require_label_for_each_class(labels: Sized, class_count: int) -> None:
    """Raise an error unless there are as many labels as classes."""
    if len(labels) != class_count:
        raise ConvtoolError(f"there are {len(labels)} labels for {class_count} classes")
