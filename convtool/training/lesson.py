"""From data and a description to a training that is ready to run, and from that to a model."""

from collections.abc import Collection, Sequence

import numpy as np

from convtool import limits
from convtool.banks.bank import checksum
from convtool.channels import Form
from convtool.drawing.figures.learning import Course
from convtool.engine.applying import apply_all
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, about, listing
from convtool.files.array_reading import ArrayReading, form_of
from convtool.files.loading import to_maps
from convtool.files.preparing import Loading
from convtool.layers.convolution import Convolution
from convtool.network.blueprint import Blueprint
from convtool.network.network import Network
from convtool.network.saved import SavedModel
from convtool.terms import dimensions
from convtool.training.archives import Archive
from convtool.training.data import Data, Reading
from convtool.training.design import Design, design_for, last_filter_count
from convtool.training.loop import Part, Training
from convtool.training.mask_classes import MaskClasses, choose_classes
from convtool.training.mask_files import MaskedImage, MaskedImages
from convtool.training.masks import Mask, MaskStyle
from convtool.training.optimiser import initialised
from convtool.training.pace import Settings
from convtool.training.patches import patches_of, patching_for
from convtool.training.samples import UNMARKED, Samples, Stored, joined, load_samples, through
from convtool.training.splitting import originals, split
from convtool.training.standardising import standard_of

# The files of a training are read one by one, so all must get one scale before the range of any is known.
TRAINING_ARRAYS = ArrayReading(integer_scale=255)


class Lesson:
    def __init__(
        self,
        design: Design,
        form: Form,
        loading: Loading,
        samples: Samples,
        validation: Samples | float,
        settings: Settings,
        original_of: np.ndarray | None = None,
        masks: MaskClasses | None = None,
    ) -> None:
        """`original_of` says which samples are copies, as `splitting.originals` does. By default none is."""
        self.design, self.form, self.loading, self.masks = design, form, loading, masks
        chance = np.random.default_rng([settings.seed, 0])
        counts = np.bincount(samples.labels[samples.labels >= 0], minlength=len(design.classes))
        if lacking := [name for name, count in zip(design.classes, counts, strict=True) if not count]:
            raise ConvtoolError(f"nothing that can be used is left of class {listing(lacking)}")
        network = initialised(design.trained, design.learned, chance)
        if isinstance(validation, Samples):
            parts = [Part(each, np.arange(len(each.labels))) for each in (samples, validation)]
        else:
            original_of = np.arange(len(samples.labels)) if original_of is None else original_of
            sides = split(samples.labels, original_of, validation, chance)
            parts = [Part(samples, items) for items in sides if len(items)]
        self.standard = standard_of(*parts[0])

        # Standardising folds into the first weights, but zeros of padding must mean the same there and here.
        first, self.normalizes = network[network.names.index(design.learned[0])], False
        if isinstance(first, Convolution):
            pads = first.window(samples.values.shape[1:]).pads
            # The means cannot be folded into a bias that is missing, or that serves every channel.
            if first.sliding.per_channel or first.bias is None:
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
        masks = self.masks.reading if self.masks else None
        return SavedModel(
            self.design.finished(layers), self.form.shape[0], loading, self.design.classes, masks
        )

    def course(self) -> Course:
        """A dense layer's weights take the shape of the maps that it weighs."""
        training, shape = self.training, self.training.training.samples.values.shape[1:]
        snapshots = [
            (at, each.reshape(-1, *shape) if each.ndim == 2 else each) for at, each in training.snapshots
        ]
        return Course(self.design.learned[0], snapshots, np.array(training.history, float)[:, 1:])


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
    reading = reading.with_arrays(data.reading_to_train()) if isinstance(data, Archive) else reading
    samples, form, stored = load_samples(data, reading, workers)
    design = design_for(blueprint, form, data.classes, for_masks=False)
    loading = _as_trained(reading.loading, form, stored)._replace(resize=(form.shape[1], form.shape[2]))

    def featured(samples: Samples) -> Samples:
        values = np.broadcast_to(samples.values, (len(samples.labels), *form.shape))
        return through(design.front, samples._replace(values=values), form.channels, workers)

    if isinstance(validation, Data):
        if strangers := sorted(set(validation.classes) - set(data.classes)):
            raise ConvtoolError(
                f"{validation.path} has classes that are not trained on: {listing(strangers)}"
            )
        held, held_form, _ = load_samples(validation, reading._replace(loading=loading), workers)
        if held_form.shape != form.shape and not (held_form.shape[0] == 1 and form.shape[0] == 3):
            raise ConvtoolError(
                f"{validation.path} has images of {dimensions(held_form.shape)}, not {dimensions(form.shape)}"
            )
        numbers = np.array([data.classes.index(name) for name in validation.classes])
        held = featured(held._replace(labels=numbers[held.labels]))
        return Lesson(design, form, loading, featured(samples), held, settings)
    original_of = originals(samples.values) if validation else None
    return Lesson(design, form, loading, featured(samples), validation, settings, original_of)


def from_masks(
    blueprint: Blueprint,
    files: MaskedImages,
    unmarked: str | None,
    validation: float,
    settings: Settings,
    workers: Workers,
) -> Lesson:
    """Prepare to learn a class for each pixel. `unmarked` is the option of that name."""
    style = MaskStyle(clear_is_unmarked=unmarked != "none", outputs=last_filter_count(blueprint))
    images, loading = _held(files, style), files.reading.loading
    if not images:
        raise files.nothing_marked()
    if all(loading.form_after(form_of(each.picture)).channels.equal_planes for each in images):
        loading = loading._replace(gray=True)
    forms = [loading.form_after(form_of(each.picture)) for each in images]
    outputs = blueprint.stages(*forms[0])[-1].shape[0]
    classes = choose_classes([each.mask for each in images], outputs, unmarked)
    if not (labels := classes.reading.labels):
        raise files.nothing_marked()
    design = design_for(blueprint, forms[0], classes.names, for_masks=True)
    shapes = []
    for image, (shape, _) in zip(images, forms, strict=True):
        if shape[0] != forms[0].shape[0]:
            raise ConvtoolError(
                f"{images[0].name} has {forms[0].shape[0]} channels, but {image.name} has {shape[0]}"
            )
        with about(image.name):
            shapes.append([stage.input for stage in design.whole.stages(shape)][len(design.front)])
    patching = patching_for(design.trained, tuple(np.min(shapes, 0).tolist()))
    marked = [each for each in images if np.isin(each.mask.labels, labels).any()]
    rng, share, parts = np.random.default_rng([settings.seed, 3]), 1 / len(marked) / len(labels), []
    for image in marked:
        maps = apply_all(design.front, to_maps(image.picture, loading, workers))
        parts.append(patches_of(_class_numbers(image.mask, labels), maps, patching, share, rng))
    loading = _as_trained(loading, forms[0], {Stored.of(each.picture) for each in images})
    return Lesson(design, forms[0], loading, joined(parts), validation, settings, masks=classes)


def _held(files: MaskedImages, style: MaskStyle) -> Sequence[MaskedImage]:
    """Read the images and masks. A copy of both is dropped, or its pixels would be validated as new ones."""
    images: dict[tuple[str, str], MaskedImage] = {}
    size = 0
    for image in files.read(style):
        key = checksum(image.picture.samples), checksum(image.mask.labels, image.mask.places)
        if images.setdefault(key, image) is image:
            size += image.picture.samples.nbytes + image.mask.places.nbytes
            limits.check(
                "the size of the images and masks in bytes", size, limits.SAMPLE_BYTES, "try fewer images"
            )
    return list(images.values())


def _class_numbers(mask: Mask, labels: Sequence[int]) -> np.ndarray:
    """Return the (H, W) number of each pixel's class, or UNMARKED."""
    numbers = np.where(np.isin(mask.labels, labels), np.searchsorted(labels, mask.labels), UNMARKED)
    return np.asarray(np.r_[UNMARKED, numbers].astype(np.int32)[mask.places])


def _as_trained(loading: Loading, form: Form, stored: Collection[Stored]) -> Loading:
    """Complete the settings that the model records with what the training images showed."""
    arrays = loading.arrays or TRAINING_ARRAYS
    if arrays.channels is None:
        arrays = arrays._replace(channels=max(each.channels for each in stored))
        if len(scales := {each.full_scale for each in stored}) == 1:
            (scale,) = scales
            arrays = arrays._replace(float_scale=scale, integer_scale=scale)
    gray = loading.gray or form.shape[0] == 1
    return loading._replace(gray=gray, arrays=arrays, max_megapixels=limits.MEGAPIXELS)
