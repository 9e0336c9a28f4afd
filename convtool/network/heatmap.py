"""Find where in a picture a model saw a class."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.scores import require_rankable, score_per_class
from convtool.channels import Channels, Form, Placement
from convtool.engine.maps import Maps, from_array
from convtool.engine.result import Result
from convtool.errors import ConvtoolError, listing, unknown
from convtool.layers.stage import Stage
from convtool.network.grad_cam import grad_cam
from convtool.network.model import Model
from convtool.network.occlusion import occlusion
from convtool.terms import dimensions

# A transformer's attention has three axes too, but it is larger than the patches that it weighs. So a stage
# counts as maps only if its area is at most this many times that of the smallest stage before it.
MAX_GROWTH = 4


class HeatmapRequest(NamedTuple):
    method: str
    layer: str | None
    """The stage to look at. By default it is the last one that has maps."""
    target: int | None
    """The number of the class. By default it is each picture's best class."""

    @property
    def recipe(self) -> str:
        """Text that tells this request from any other."""
        return f"{self.method} class={self.target} layer={self.layer}"


def heatmap_request(model: Model, method: str, layer: str | None, target: str | None) -> HeatmapRequest:
    """Check the user's choices against a model. `target` is the name or the number of a class."""
    model.network.resolve([layer] if layer else [])
    if not model.network.is_flat(model.network.scores_name()):
        raise ConvtoolError(
            "a heat map is of a class's score, and this model gives maps; use `run --overlay`"
        )
    return HeatmapRequest(method, layer, None if target is None else _class_number(target, model.labels))


def check_heatmap(model: Model, form: Form, request: HeatmapRequest) -> None:
    """Raise an error unless such an input has the heat map that is asked for."""
    classes = max(2, model.stages(form, model.network.scores_name())[-1].shape[0])
    if (request.target or 0) >= classes:
        raise ConvtoolError(f"there is no class {request.target}; there are {classes}, counted from 0")
    _candidate_stages(model, form, request.layer)


def heatmaps(model: Model, source: Maps, request: HeatmapRequest) -> Result:
    """Return one map for each prepared image, at the size of the stage, with a maximum of 1 or 0."""
    stages = _candidate_stages(model, source.form, request.layer)
    images = (from_array(image[None], source.workers, source.channels) for image in source.to_array())
    heats, channels = zip(*(_heatmap(model, image, stages, request) for image in images), strict=True)
    return Result(from_array(np.stack(heats)[:, None], source.workers, channels[0]))


def note_if_empty(heat: Result) -> str | None:
    """Return a line for the user if a heat map is all zeros, which would otherwise look like a fault."""
    if heat.whole().to_array().any():
        return None
    (name,) = heat.channels.labels(1)
    subject = name if name.startswith("class ") else f"the class {name}"
    return f"nothing supports {subject}, so the heat map is empty; try another --class, --layer or --method"


def _candidate_stages(model: Model, form: Form, layer: str | None) -> list[Stage]:
    """Return the stage that was asked for, or else the last stages of maps, from the last one back."""
    stages = model.stages(form, layer or model.network.scores_name())
    if layer:
        shape = stages[-1].shape
        if len(shape) == 1:
            raise ConvtoolError(f"{layer} is a flat vector of {dimensions(shape)}; name a layer of maps")
        return stages[-1:]
    spatial: list[Stage] = []
    smallest = math.inf
    for stage in stages:
        area = math.prod(stage.shape[1:])
        if 1 < area <= MAX_GROWTH * smallest:
            spatial.insert(0, stage)
            smallest = min(smallest, area)
    if not spatial:
        raise ConvtoolError("this model has no layer of maps")
    return [stage for stage in spatial if stage.shape[1:] == spatial[0].shape[1:]]


def _heatmap(
    model: Model, image: Maps, stages: Sequence[Stage], request: HeatmapRequest
) -> tuple[np.ndarray, Channels]:
    """Return the (h, w) heat map of one image, and its name and place."""
    scores_name = model.network.scores_name()
    network = model.network_for(image.form)._replace(output=scores_name)
    features, result = model.results(image, [stages[0].name, scores_name])
    scores = result.whole().to_array().ravel()
    require_rankable(scores)
    target = request.target
    if target is None:
        target = int(score_per_class(scores, network.gives_probabilities(scores_name)).argmax())
    # The class's score is the product of this vector with the scores. A single score is that of class 1.
    selector = np.zeros(len(scores), np.float32)
    if len(scores) == 1:
        selector[0] = 1 if target else -1
    else:
        selector[target] = 1

    channels = features.channels
    if request.method == "occlusion":
        _, height, width = features.shape
        heat = occlusion(network, image, (height, width), selector)
        evenly = Placement(step=(image.height / height, image.width / width))
        channels = image.channels._replace(placement=image.channels.placement.then(evenly))
    else:
        heat = grad_cam(network, image, [stage.name for stage in stages], features, selector)
    heat = heat.clip(0)
    name = model.labels[target] if target < len(model.labels) else f"class {target}"
    return (heat / (heat.max() or 1)).astype(np.float32), channels.as_maps([name])._replace(rectified=True)


def _class_number(text: str, labels: Sequence[str]) -> int:
    """Find a class by its name, by any of the synonyms in its name, or by its number."""
    if labels.count(text) == 1:
        return labels.index(text)
    if text.isdecimal():
        return int(text)
    if not labels:
        raise ConvtoolError("this model has no class names; give a number, or --labels FILE")
    synonyms = [label.casefold().split(", ") for label in labels]
    wanted = text.casefold()
    matches = [index for index, label in enumerate(labels) if wanted in (label.casefold(), *synonyms[index])]
    if len(matches) > 1:
        choices = [f"{index} ({labels[index]})" for index in matches]
        raise ConvtoolError(f"{text!r} could be {listing(choices)}; give the number")
    if not matches:
        raise unknown("class", text, (name for names in synonyms for name in names))
    return matches[0]
