"""A network's parts in training: the fixed front, the layers that are trained, and the closing softmax."""

from collections.abc import Sequence
from typing import NamedTuple

from convtool.channels import Form
from convtool.errors import ConvtoolError, listing
from convtool.layers.activation import Dropout, Softmax
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Flatten
from convtool.layers.layer import Layer
from convtool.network.blueprint import Blueprint
from convtool.network.network import Network
from convtool.network.pending import Pending, PendingConvolution
from convtool.terms import dimensions


def learned_names(blueprint: Blueprint) -> list[str]:
    """Or an error, if the description alone shows that it cannot learn."""
    learned: list[str] = []
    for name, (_, layer) in blueprint.steps.items():
        if isinstance(layer, Pending):
            learned += [name] * layer.is_random
        elif learned and not layer.has_backward():
            raise ConvtoolError(
                f"{name} ({blueprint.steps[name].text}) passes no gradient back, "
                f"so {learned[0]} cannot learn; put it before {learned[0]}, or leave it out"
            )
    if not learned:
        raise ConvtoolError("no layer can learn; add one with random weights, such as conv:8,3 or dense:10")
    return learned


def last_filter_count(blueprint: Blueprint) -> int:
    """Give the number of filters in the last layer that learns, which is known before any input is."""
    last = blueprint.steps[learned_names(blueprint)[-1]].layer
    return last.choice.filters if isinstance(last, PendingConvolution) else 0


class Design(NamedTuple):
    blueprint: Blueprint
    learned: list[str]
    whole: Network
    front: Network  # runs once
    trained: Network  # ends in the scores
    classes: Sequence[str]

    def finished(self, new: dict[str, Layer]) -> list[tuple[str, Layer]]:
        """Every layer with its kind, and these in place of their namesakes. It ends in probabilities."""
        layers = dict(zip(self.whole.names, self.whole.layers, strict=True)) | new
        last = layers[self.learned[-1]]
        if isinstance(last, Convolution) and len(last.weight) == len(self.classes):
            layers[self.learned[-1]] = last.replace(labels=tuple(self.classes))
        closing = [("softmax", Softmax())] * (self.trained.names[-1] == self.whole.names[-1])
        return [(self.blueprint.steps[name].kind, layer) for name, layer in layers.items()] + closing


def design_for(blueprint: Blueprint, form: Form, classes: Sequence[str], for_masks: bool) -> Design:
    learned, whole = learned_names(blueprint), blueprint.network(*form)
    kinds = [each.kind for each in blueprint.steps.values()]
    shape, count = list(whole.stages(form.shape))[-1].shape, len(classes)
    named = f"{count} classes ({listing(list(classes))})"
    cure = f"conv:{count},1" if for_masks else f"{'flatten ' * (len(shape) > 1)}dense:{count}"
    if count < 2:
        raise ConvtoolError(f"there is only one class, {classes[0]}; it takes two or more to learn")
    if (len(shape) > 1) != for_masks:
        ending = "a flat vector" if for_masks else f"{dimensions(shape)} maps"
        wanted = "a map" if for_masks else "a score"
        raise ConvtoolError(
            f"the network ends in {ending}, not in {wanted} for each of the {named}; end it in `{cure}`"
        )
    is_either_or = shape == (1,) and count == 2 and kinds[-1] == "sigmoid"
    if shape[0] != count and not is_either_or:
        raise ConvtoolError(
            f"{learned[-1]} gives {shape[0]} output{'s' * (shape[0] > 1)}, "
            f"but there are {named}; end the network in `{cure}`"
        )
    if kinds[-1] in ("sigmoid", "tanh") and not is_either_or:
        raise ConvtoolError(
            f"{whole.names[-1]} squashes the classes' scores; leave it out, or put softmax there"
        )
    # Learned filters slide as written, as PyTorch's do.
    layers = [
        layer.replace(sliding=layer.sliding._replace(correlate=True))
        if name in learned and isinstance(layer, Convolution)
        else layer
        for name, layer in zip(whole.names, whole.layers, strict=True)
    ]
    # The front stops short of a last flatten, so that maps are standardised whole. Its dropout comes later.
    end = whole.names.index(learned[0])
    while end and isinstance(layers[end - 1], Flatten | Dropout):
        end -= 1
    stop = len(layers) - (kinds[-1] == "softmax" or is_either_or)
    trained = [at for at in range(stop) if at >= end or isinstance(layers[at], Dropout)]
    network = Network(tuple(layers[at] for at in trained), tuple(whole.names[at] for at in trained))
    return Design(blueprint, learned, whole, whole[:end], network, classes)
