"""A network's last stage as the probabilities of named classes."""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import softmax
from convtool.arithmetic.scores import score_per_class
from convtool.drawing.stages import ShownStage
from convtool.network.model import Model

MAX_CLASSES = 100_000


class Classes(NamedTuple):
    """The name and the probability of each class."""

    names: list[str]
    probabilities: np.ndarray
    note: str
    """It says how the probabilities were got from the stage's values."""

    def likeliest(self, count: int) -> list[int]:
        """Return the indices of the most probable classes, starting with the most probable."""
        return [int(index) for index in np.argsort(-self.probabilities, kind="stable")[:count]]


def classes_of(model: Model, shown: ShownStage) -> Classes | None:
    """Return the classes that a stage scores, or None if it holds something else, such as features."""
    stage, network = shown.stage, model.network
    if len(stage.shape) != 1 or stage.shape[0] > MAX_CLASSES or stage.name != network.output:
        return None
    labels = model.class_names(stage.name)
    is_squashed = network.scores_name() != stage.name  # It comes from a softmax or a sigmoid.
    is_dense = stage.cost.weights_per_filter > 0
    if not (is_squashed or is_dense or labels):
        return None
    scores = shown.result.whole().to_array().reshape(-1)
    if not np.isfinite(scores).all():
        return None

    if len(scores) == 1:
        is_probability = network.gives_probabilities(stage.name)
        probabilities = score_per_class(scores, is_probability)
        note = "probabilities" if is_probability else "sigmoid of the score"
    elif is_squashed and scores.min() >= 0 and scores.max() <= 1:
        probabilities = scores
        note = "probabilities"
    else:
        probabilities = softmax(scores[None].copy())[0]
        note = "softmax of the scores"
    if len(labels) != len(probabilities):
        labels = [str(index) for index in range(len(probabilities))]
    return Classes(list(labels), probabilities, note)
