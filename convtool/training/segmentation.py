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
from convtool.files.preparing import Loading
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.running import output_of
from convtool.terms import Shape
from convtool.training.mask_classes import choose_classes
from convtool.training.mask_files import MaskedImage, MaskedImages
from convtool.training.masks import Mask, MaskOptions
from convtool.training.network_parts import NetworkParts, learned_names, split_network
from convtool.training.patches import PatchGeometry, cut_patches, patch_geometry
from convtool.training.sample_loading import Storage
from convtool.training.samples import UNMARKED, Samples, concatenate_samples
from convtool.training.schedule import Settings
from convtool.training.splitting import split_for_validation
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
    options = MaskOptions(clear_is_unmarked=unmarked != "none", output_count=_expected_output_count(model))
    images = _distinct_images(files, options)
    if not images:
        raise files.nothing_marked()
    loading = files.reading.loading
    if all(loading.form_after(form_of(image.picture)).channels.equal_planes for image in images):
        loading = loading._replace(gray=True)
    forms = [loading.form_after(form_of(image.picture)) for image in images]
    output_count = model.stages(forms[0])[-1].shape[0]
    classes = choose_classes([image.mask for image in images], output_count, unmarked)
    labels = classes.reading.labels
    if not labels:
        raise files.nothing_marked()
    rng = np.random.default_rng([settings.seed, WEIGHTS_STREAM])
    parts = split_network(model, forms[0], classes.names, for_masks=True, rng=rng)

    geometry = patch_geometry(parts.trained, _smallest_features(parts, images, forms))
    samples = _all_patches(images, labels, loading, parts.front, geometry, settings.seed, workers)
    require_every_class(samples, classes.names)
    loading = loading_as_trained(loading, forms[0], {Storage.of(image.picture) for image in images})
    training, held_out = split_for_validation(samples, validation, rng)
    return TrainingJob(parts, classes.names, forms[0], loading, training, held_out, settings, classes)


def _smallest_features(parts: NetworkParts, images: Sequence[MaskedImage], forms: Sequence[Form]) -> Shape:
    """Check that the network takes every image, and return the smallest (C, H, W) that its front gives."""
    shapes = []
    for image, form in zip(images, forms, strict=True):
        if form.shape[0] != forms[0].shape[0]:
            raise ConvtoolError(
                f"{images[0].name} has {forms[0].shape[0]} channels, but {image.name} has {form.shape[0]}"
            )
        with about(image.name):
            parts.whole.build(form, seed=None)  # This checks that the image is large enough.
        shapes.append(parts.front.output_form(form).shape)
    return tuple(np.min(shapes, 0).tolist())


def _all_patches(
    images: Sequence[MaskedImage],
    labels: Sequence[int],
    loading: Loading,
    front: Network,
    geometry: PatchGeometry,
    seed: int,
    workers: Workers,
) -> Samples:
    """Cut patches from every image that has a class. Each class of each image may give an equal share."""
    marked = [image for image in images if np.isin(image.mask.labels, labels).any()]
    share = 1 / len(marked) / len(labels)
    rng = np.random.default_rng([seed, PATCHES_STREAM])
    patches = []
    for image in marked:
        features = output_of(front, to_maps(image.picture, loading, workers))
        patches.append(cut_patches(_class_numbers(image.mask, labels), features, geometry, share, rng))
    return concatenate_samples(patches)


def _expected_output_count(model: Model) -> int:
    """Count the maps of the last layer that learns, before any image is read. It is 0 if unknown."""
    layer = model.network.node(learned_names(model.network)[-1]).layer
    form = Form((1, limits.WHOLE_NUMBER, limits.WHOLE_NUMBER), PICTURE)
    with suppress(ConvtoolError):
        return layer.build([form], BlankInitialiser()).output_shape(form.shape)[0]
    return 0


def _distinct_images(files: MaskedImages, options: MaskOptions) -> Sequence[MaskedImage]:
    """Read the images and masks. A copy of both is dropped, or its pixels would be validated as new ones."""
    images: dict[tuple[str, str], MaskedImage] = {}
    size = 0
    for image in files.read(options):
        key = checksum(image.picture.samples), checksum(image.mask.labels, image.mask.ranks)
        if key not in images:
            images[key] = image
            size += image.picture.samples.nbytes + image.mask.ranks.nbytes
            limits.check(
                "the size of the images and masks in bytes", size, limits.DATASET_BYTES, "try fewer images"
            )
    return list(images.values())


def _class_numbers(mask: Mask, labels: Sequence[int]) -> np.ndarray:
    """Return the (H, W) number of each pixel's class, or UNMARKED."""
    numbers = np.where(np.isin(mask.labels, labels), np.searchsorted(labels, mask.labels), UNMARKED)
    return mask.per_pixel(numbers, UNMARKED, np.dtype(np.int32))
