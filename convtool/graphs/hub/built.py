"""A model as timm or transformers builds it, in the one form that the conversion works with."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from convtool.graphs.hub.matching import Processor
from convtool.graphs.preparation import Preparation


class BuiltModel(NamedTuple):
    """A PyTorch module, with what must be known to export it and to check the export."""

    module: Any
    predict: Callable[[Any], Any]
    """Take a batch of prepared pixels through the module, to its probabilities, depths or embedding."""
    preparation: Preparation
    processor: Processor | None
    """The library's own preparation, or None if the library has none for the size that the user chose."""
    labels: Sequence[str] = ()
    gives_hidden_state: bool = False
    """Whether the result may be the last layer's tokens or maps, in the order that the model keeps them."""


def probabilities(logits: Any, problem_type: str | None) -> Any:
    """Return what a classifier's (N, K, ...) scores mean, by the `problem_type` in its config.json."""
    if problem_type == "regression":
        return logits
    if problem_type == "multi_label_classification" or logits.shape[1] == 1:
        return logits.sigmoid()
    return logits.softmax(1)


def real_names(labels: Sequence[str]) -> Sequence[str]:
    """Return the class names, unless they are the placeholders that transformers makes up."""
    return () if labels and labels[0] == "LABEL_0" else labels
