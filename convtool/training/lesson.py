"""From data and a description to a training that is ready to run, and from that to a model."""

from collections.abc import Sequence

import numpy as np

from convtool import limits
from convtool.channels import Form
from convtool.engine.applying import apply_all
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, about, listing
from convtool.files.loading import to_maps
from convtool.files.preparing import Loading
from convtool.layers.convolution import Convolution
from convtool.models.blueprint import Blueprint
from convtool.models.network import Network
from convtool.models.saved import SavedModel
from convtool.render.learning import Course
from convtool.terms import dimensions
from convtool.training.data import Data, Reading, form_of
from convtool.training.design import Design, design_for
from convtool.training.loop import Part, Training
from convtool.training.optimiser import initialised
from convtool.training.pace import Settings
from convtool.training.patches import patches_of, patching_for
from convtool.training.samples import Samples, joined, load_samples, through
from convtool.training.standardising import standard_of
from convtool.training.strokes import Marked, Strokes, class_name


class Lesson:
    def __init__(
        self,
        design: Design,
        form: Form,
        loading: Loading,
        samples: Samples,
        validation: Samples | float,
        settings: Settings,
    ) -> None:
        self.design, self.form, self.loading = design, form, loading
        chance = np.random.default_rng([settings.seed, 0])
        counts = np.bincount(samples.labels[samples.labels >= 0], minlength=len(design.classes))
        if lacking := [name for name, count in zip(design.classes, counts, strict=True) if not count]:
            raise ConvtoolError(f"nothing that can be used is left of class {listing(lacking)}")
        network = initialised(design.trained, design.learned, chance)
        if isinstance(validation, Samples):
            parts = [Part(each, np.arange(len(each.labels))) for each in (samples, validation)]
        else:
            parts = [
                Part(samples, items) for items in _split(samples.labels, validation, chance) if len(items)
            ]
        self.standard = standard_of(*parts[0])

        # Standardising folds into the first weights, but zeros of padding must mean the same there and here.
        first, self.normalizes = network[network.names.index(design.learned[0])], False
        if isinstance(first, Convolution):
            pads = first.window(samples.values.shape[1:]).pads
            if first.sliding.per_channel:  # one bias serves every channel, so it cannot hold their means
                self.standard = self.standard._replace(
                    mean=0 * self.standard.mean, deviation=np.hypot(*self.standard)
                )
            elif first.sliding.border == "zero" and np.any(pads):
                self.normalizes = not design.front and loading.normalize is None
                if not self.normalizes:
                    network, parts = _padded_beforehand(network, first, parts)
        self.training = Training(
            network, design.learned, self.standard, parts[0], [*parts, None][1], settings
        )

    def model(self) -> SavedModel:
        """With the weights that the training kept."""
        assert self.training.kept is not None
        network, loading = self.design.trained.with_parameters(self.training.kept[1]), self.loading
        layers, first = dict(zip(network.names, network.layers, strict=True)), self.design.learned[0]
        if self.normalizes:
            mean, deviation = (tuple(each.tolist()) for each in self.standard)
            loading = loading._replace(normalize=(mean, deviation))
        else:
            layers[first] = self.standard.folded_into(layers[first])
        return SavedModel(self.design.finished(layers), self.form.shape[0], loading, self.design.classes)

    def course(self) -> Course:
        """A dense layer's weights take the shape of the maps that it weighs."""
        training, shape = self.training, self.training.training.samples.values.shape[1:]
        snapshots = [
            (at, each.reshape(-1, *shape) if each.ndim == 2 else each) for at, each in training.snapshots
        ]
        return Course(self.design.learned[0], snapshots, np.array(training.history, float)[:, 1:])


def _split(labels: np.ndarray, share: float, chance: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Those to train on, and that share of each class to validate on."""
    classes, is_held = labels.reshape(len(labels), -1).max(1), np.zeros(len(labels), bool)
    for each in np.unique(classes):
        members = chance.permutation(np.flatnonzero(classes == each))
        is_held[members[: min(len(members) - 1, round(share * len(members)))]] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _padded_beforehand(network: Network, first: Convolution, parts: list[Part]) -> tuple[Network, list[Part]]:
    pads = [(0, 0), (0, 0), *first.window(parts[0].samples.values.shape[1:]).pads]
    padded = {id(each): each._replace(values=np.pad(each.values, pads)) for each, _ in parts}
    bare = first.replace(sliding=first.sliding._replace(mode=None, padding=None))
    layers = tuple(bare if layer is first else layer for layer in network)
    return Network(layers, network.names), [Part(padded[id(each)], items) for each, items in parts]


def from_classes(
    blueprint: Blueprint,
    data: Data,
    validation: Data | float,
    reading: Reading,
    settings: Settings,
    workers: Workers,
) -> Lesson:
    reading = reading._replace(loading=reading.loading._replace(white=data.white))
    samples, form = load_samples(data, reading, workers)
    design = design_for(blueprint, form, data.classes, for_strokes=False)
    loading = _as_trained(reading.loading, form)._replace(resize=(form.shape[1], form.shape[2]))

    def featured(samples: Samples) -> Samples:
        values = np.broadcast_to(samples.values, (len(samples.labels), *form.shape))
        return through(design.front, samples._replace(values=values), form.channels, workers)

    if isinstance(validation, Data):
        if strangers := sorted(set(validation.classes) - set(data.classes)):
            raise ConvtoolError(
                f"{validation.path} has classes that are not trained on: {listing(strangers)}"
            )
        held, held_form = load_samples(validation, reading._replace(loading=loading), workers)
        if held_form.shape != form.shape and not (held_form.shape[0] == 1 and form.shape[0] == 3):
            raise ConvtoolError(
                f"{validation.path} has images of {dimensions(held_form.shape)}, not {dimensions(form.shape)}"
            )
        numbers = np.array([data.classes.index(name) for name in validation.classes])
        held = featured(held._replace(labels=numbers[held.labels]))
        return Lesson(design, form, loading, featured(samples), held, settings)
    return Lesson(design, form, loading, featured(samples), validation, settings)


def from_strokes(
    blueprint: Blueprint, strokes: Strokes, validation: float, settings: Settings, workers: Workers
) -> Lesson:
    images, loading = _held(strokes), strokes.reading.loading
    if all(loading.form_after(form_of(each.picture)).channels.equal_planes for each in images):
        loading = loading._replace(gray=True)
    forms = [loading.form_after(form_of(each.picture)) for each in images]
    codes = np.unique(np.concatenate([each.codes for each in images]))
    design = design_for(blueprint, forms[0], [class_name(code) for code in codes.tolist()], for_strokes=True)
    shapes = []
    for image, (shape, _) in zip(images, forms, strict=True):
        if shape[0] != forms[0].shape[0]:
            raise ConvtoolError(
                f"{images[0].name} has {forms[0].shape[0]} channels, but {image.name} has {shape[0]}"
            )
        with about(image.name):
            shapes.append([stage.input for stage in design.whole.stages(shape)][len(design.front)])
    patching = patching_for(design.trained, tuple(np.min(shapes, 0).tolist()))
    chance, parts = np.random.default_rng([settings.seed, 3]), []
    for image in images:
        maps = apply_all(design.front, to_maps(image.picture, loading, workers))
        parts.append(patches_of(image, codes, maps, patching, 1 / len(images), chance))
    return Lesson(design, forms[0], _as_trained(loading, forms[0]), joined(parts), validation, settings)


def _held(strokes: Strokes) -> Sequence[Marked]:
    images, size = [], 0
    for image in strokes.marked():
        images.append(image)
        size += image.picture.samples.nbytes + image.places.nbytes
        limits.check(
            "the size of the images and masks in bytes", size, limits.SAMPLE_BYTES, "try fewer images"
        )
    return images


def _as_trained(loading: Loading, form: Form) -> Loading:
    return loading._replace(gray=loading.gray or form.shape[0] == 1, max_megapixels=limits.MEGAPIXELS)
