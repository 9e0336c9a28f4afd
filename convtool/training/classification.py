"""Prepare to learn a class for each image."""

import numpy as np

from convtool.channels import Form
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, listing
from convtool.network.model import Model
from convtool.terms import dimensions
from convtool.training.archives import ArchiveDataset
from convtool.training.datasets import Dataset, ImageReader
from convtool.training.network_parts import split_network
from convtool.training.sample_loading import extract_features, load_images
from convtool.training.samples import Samples, Subset
from convtool.training.schedule import Settings
from convtool.training.splitting import find_originals, split_for_validation
from convtool.training.trainer import WEIGHTS_STREAM
from convtool.training.training_job import TrainingJob, loading_as_trained, require_every_class


def classification_job(
    model: Model,
    data: Dataset,
    validation: Dataset | float,
    reading: ImageReader,
    settings: Settings,
    workers: Workers,
) -> TrainingJob:
    """Read the images into memory. `validation` is a dataset of its own, or the share to hold out."""
    if isinstance(data, ArchiveDataset):
        reading = reading.with_arrays(data.arrays_for_training())
    images, form, storages = load_images(data, reading, workers)
    rng = np.random.default_rng([settings.seed, WEIGHTS_STREAM])
    parts = split_network(model, form, data.classes, for_masks=False, rng=rng)
    _, height, width = form.shape
    loading = loading_as_trained(reading.loading, form, storages)._replace(resize=(height, width))
    require_every_class(images, data.classes)

    def features_of(samples: Samples) -> Samples:
        # Grey validation images may stand beside colour training images.
        values = np.broadcast_to(samples.values, (len(samples.targets), *form.shape))
        return extract_features(parts.front, samples._replace(values=values), form.channels, workers)

    held_out: Subset | None
    if isinstance(validation, Dataset):
        as_trained = reading._replace(loading=loading)
        validation_images = _validation_samples(validation, data.classes, form, as_trained, workers)
        training = Subset.all_of(features_of(images))
        held_out = Subset.all_of(features_of(validation_images))
    else:
        originals = find_originals(images.values) if validation else None
        training, held_out = split_for_validation(features_of(images), validation, rng, originals)
    return TrainingJob(parts, data.classes, form, loading, training, held_out, settings)


def _validation_samples(
    validation: Dataset, classes: list[str], form: Form, reading: ImageReader, workers: Workers
) -> Samples:
    """Read a validation set, and number its classes as the training set does."""
    if unknown := sorted(set(validation.classes) - set(classes)):
        raise ConvtoolError(f"{validation.path} has classes that are not trained on: {listing(unknown)}")
    images = load_images(validation, reading, workers)
    shape = images.form.shape
    is_grey_beside_colour = shape[0] == 1 and form.shape[0] == 3
    if shape != form.shape and not is_grey_beside_colour:
        raise ConvtoolError(
            f"{validation.path} has images of {dimensions(shape)}, not {dimensions(form.shape)}"
        )
    numbers = np.array([classes.index(name) for name in validation.classes])
    return images.samples._replace(targets=numbers[images.samples.targets])
