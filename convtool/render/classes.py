"""A network's last stage as the probabilities of named classes."""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import softmax
from convtool.models.model import Model
from convtool.render.tour import Stop

MOST_CLASSES = 100_000


class Classes(NamedTuple):
    names: list[str]
    probabilities: np.ndarray
    note: str

    def best(self, count: int) -> list[int]:
        return [int(at) for at in np.argsort(-self.probabilities, kind="stable")[:count]]


def classes_of(model: Model, stop: Stop) -> Classes | None:
    """None where the stage is anything else, such as a vector of features."""
    stage, labels = stop.stage, model.class_names(stop.stage.name)
    if len(stage.shape) != 1 or stage.shape[0] > MOST_CLASSES or stage.name != model.final_name():
        return None
    scores = stop.result.whole().to_array().reshape(-1)
    squashes = model.scores_name() != stage.name
    if not (squashes or stage.cost.weights_per_filter or labels) or not np.isfinite(scores).all():
        return None
    note = "probabilities"
    if scores.min() < 0 or scores.max() > 1 or not squashes:
        if len(scores) == 1:
            return None
        scores, note = softmax(scores[None].copy())[0], "softmax of the scores"
    elif len(scores) == 1:
        scores = np.array([1 - scores[0], scores[0]])
    names = labels if len(labels) == len(scores) else map(str, range(len(scores)))
    return Classes(list(names), scores, note)
