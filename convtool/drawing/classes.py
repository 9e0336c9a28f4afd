"""A network's last stage as the probabilities of named classes."""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import softmax
from convtool.arithmetic.scores import score_per_class
from convtool.drawing.stages import ShownStage
from convtool.network.model import Model

MOST_CLASSES = 100_000


class Classes(NamedTuple):
    names: list[str]
    probabilities: np.ndarray
    note: str

    def best(self, count: int) -> list[int]:
        return [int(at) for at in np.argsort(-self.probabilities, kind="stable")[:count]]


def classes_of(model: Model, stop: ShownStage) -> Classes | None:
    """None where the stage is anything else, such as a vector of features."""
    stage, labels = stop.stage, model.class_names(stop.stage.name)
    if len(stage.shape) != 1 or stage.shape[0] > MOST_CLASSES or stage.name != model.network.output:
        return None
    scores = stop.result.whole().to_array().reshape(-1)
    squashes = model.network.scores_name() != stage.name
    if not (squashes or stage.cost.weights_per_filter or labels) or not np.isfinite(scores).all():
        return None
    note = "probabilities"
    if len(scores) == 1:
        is_probability = model.network.gives_probabilities(stage.name)
        scores = score_per_class(scores, is_probability)
        note = note if is_probability else "sigmoid of the score"
    elif scores.min() < 0 or scores.max() > 1 or not squashes:
        scores, note = softmax(scores[None].copy())[0], "softmax of the scores"
    names = labels if len(labels) == len(scores) else map(str, range(len(scores)))
    return Classes(list(names), scores, note)
