"""Prepare to learn a class for each pixel."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from convtool import limits
from convtool.banks.bank import checksum
from convtool.banks.random import BlankInitialiser
from convtool.channels import PICTURE, Form
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, about
from convtool.files.array_reading import form_of
from convtool.files.loading import to_maps
from convtool.network.model import Model
from convtool.network.running import output_of
from convtool.training.mask_classes import choose_classes
from convtool.training.mask_files import MaskedImage, MaskedImages
from convtool.training.masks import Mask, MaskStyle
from convtool.training.network_parts import learned_names, split_network
from convtool.training.patches import patches_of, patching_for
from convtool.training.samples import UNMARKED, Stored, joined
from convtool.training.schedule import Settings
from convtool.training.splitting import split
from convtool.training.trainer import PATCHES_STREAM, WEIGHTS_STREAM
from convtool.training.training_job import TrainingJob, loading_as_trained, require_every_class


def segmentation_job(
    model: Model,
    files: MaskedImages,
    unmarked: str | None,
    validation: float,
    settings: Settings,
    workers: Workers,
) -> TrainingJob:
    """Read the images and masks, and cut patches from them. `unmarked` is the option of that name."""
    style = MaskStyle(clear_is_unmarked=unmarked != "none", outputs=_expected_outputs(model))
    images = _distinct_images(files, style)
    if not images:
        raise files.nothing_marked()
    loading = files.reading.loading
    if all(loading.form_after(form_of(image.picture)).channels.equal_planes for image in images):
        loading = loading._replace(gray=True)
    forms = [loading.form_after(form_of(image.picture)) for image in images]
    outputs = model.stages(forms[0])[-1].shape[0]
    classes = choose_classes([image.mask for image in images], outputs, unmarked)
    labels = classes.reading.labels
    if not labels:
        raise files.nothing_marked()
    rng = np.random.default_rng([settings.seed, WEIGHTS_STREAM])
    parts = split_network(model, forms[0], classes.names, for_masks=True, rng=rng)

    feature_shapes = []
    for image, form in zip(images, forms, strict=True):
        if form.shape[0] != forms[0].shape[0]:
            raise ConvtoolError(
                f"{images[0].name} has {forms[0].shape[0]} channels, but {image.name} has {form.shape[0]}"
            )
        with about(image.name):
            parts.whole.build(form, seed=None)  # This checks that the image is large enough.
        feature_shapes.append(parts.front.output_form(form).shape)
    patching = patching_for(parts.trained, tuple(np.min(feature_shapes, 0).tolist()))

    marked = [image for image in images if np.isin(image.mask.labels, labels).any()]
    share = 1 / len(marked) / len(labels)
    patch_rng = np.random.default_rng([settings.seed, PATCHES_STREAM])
    patches = []
    for image in marked:
        features = output_of(parts.front, to_maps(image.picture, loading, workers))
        patches.append(patches_of(_class_numbers(image.mask, labels), features, patching, share, patch_rng))
    samples = joined(patches)
    require_every_class(samples, classes.names)
    loading = loading_as_trained(loading, forms[0], {Stored.of(image.picture) for image in images})
    training, held_out = split(samples, validation, rng)
    return TrainingJob(parts, classes.names, forms[0], loading, training, held_out, settings, classes)


def _expected_outputs(model: Model) -> int:
    """Count the maps of the last layer that learns, before any image is read. It is 0 if unknown."""
    layer = model.network.node(learned_names(model.network)[-1]).layer
    form = Form((1, limits.WHOLE_NUMBER, limits.WHOLE_NUMBER), PICTURE)
    with suppress(ConvtoolError):
        return layer.build([form], BlankInitialiser()).output_shape(form.shape)[0]
    return 0


def _distinct_images(files: MaskedImages, style: MaskStyle) -> Sequence[MaskedImage]:
    """Read the images and masks. A copy of both is dropped, or its pixels would be validated as new ones."""
    images: dict[tuple[str, str], MaskedImage] = {}
    size = 0
    for image in files.read(style):
        key = checksum(image.picture.samples), checksum(image.mask.labels, image.mask.places)
        if key not in images:
            images[key] = image
            size += image.picture.samples.nbytes + image.mask.places.nbytes
            limits.check(
                "the size of the images and masks in bytes", size, limits.DATASET_BYTES, "try fewer images"
            )
    return list(images.values())


def _class_numbers(mask: Mask, labels: Sequence[int]) -> np.ndarray:
    """Return the (H, W) number of each pixel's class, or UNMARKED."""
    numbers = np.where(np.isin(mask.labels, labels), np.searchsorted(labels, mask.labels), UNMARKED)
    return np.asarray(np.r_[UNMARKED, numbers].astype(np.int32)[mask.places])
