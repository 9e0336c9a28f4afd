"""Read a dataset into memory as samples, and take them through the fixed front of a network."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.channels import Channels, Form
from convtool.engine.maps import STRIP_BYTES, byte_count, from_array
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError
from convtool.files.array_reading import form_of
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.files.preparing import Loading
from convtool.network.network import Network
from convtool.network.running import output_of
from convtool.terms import dimensions
from convtool.training.datasets import Batch, Dataset, ImageReader
from convtool.training.samples import Samples, check_sample_bytes, concatenate_samples

SMALL_INTEGER_TYPES = "BbHh"  # These are NumPy's codes for integers of 8 and 16 bits.


class Storage(NamedTuple):
    """How a training image was stored. The model reads later arrays as more images of this kind."""

    channels: int
    full_scale: float

    @classmethod
    def of(cls, picture: Picture) -> "Storage":
        """Return how a decoded picture was stored."""
        return cls(picture.samples.shape[1], picture.full_scale)


class LoadedImages(NamedTuple):
    """The images of a dataset, prepared for a network."""

    samples: Samples
    form: Form
    """The form of one prepared image."""
    storages: set[Storage]


class _PreparedBatch(NamedTuple):
    samples: Samples
    """If an image's planes are equal, only one of them is held."""
    form: Form
    first_name: str
    storage: Storage
    left_out: Sequence[str] = ()
    """The names of the images that have missing pixels."""


def load_images(dataset: Dataset, reading: ImageReader, workers: Workers) -> LoadedImages:
    """Read and prepare every image. Where all are grey, there is one channel."""
    images_seen = 0

    def prepare(batch: Batch) -> _PreparedBatch:
        nonlocal images_seen
        images_seen += len(batch.targets)  # Stacks make this larger than the dataset's own count.
        return _prepare_batch(batch, reading.loading, max(images_seen, dataset.image_count))

    batches: list[_PreparedBatch] = []
    total_bytes = 0
    for batch in dataset.map(prepare, reading, workers):
        for name in batch.left_out:
            reading.leave_out(name, "it has missing pixels")
        batches.append(batch)
        _require_same_shape(batches[0], batch)
        total_bytes += batch.samples.values.nbytes
        check_sample_bytes(total_bytes)
    if not total_bytes:
        raise ConvtoolError(f"{dataset.path} has no image that can be used")

    form = _common_form([batch.form for batch in batches])
    storages = {batch.storage for batch in batches}
    parts = [batch.samples for batch in batches]
    batches.clear()  # Each part can then be freed as soon as it has been copied.
    return LoadedImages(concatenate_samples(parts), form, storages)


def _require_same_shape(first: _PreparedBatch, other: _PreparedBatch) -> None:
    first_shape, other_shape = first.form.shape, other.form.shape
    if first_shape == other_shape:
        return
    if first_shape[1:] == other_shape[1:]:
        advice = "all must have the same channels"
    else:
        first_shape, other_shape = first_shape[1:], other_shape[1:]
        advice = "pass --resize, as in --resize 64"
    raise ConvtoolError(
        f"{first.first_name} is {dimensions(first_shape)}, "
        f"but {other.first_name} is {dimensions(other_shape)}; {advice}"
    )


def _common_form(forms: Sequence[Form]) -> Form:
    """Return the first form whose planes differ, or a form of one channel if all the images are grey."""
    for form in forms:
        if not form.channels.equal_planes:
            return form
    return Form((1, *forms[0].shape[1:]), Channels())


def _prepare_batch(batch: Batch, loading: Loading, image_count: int) -> _PreparedBatch:
    """Prepare a batch as `run` would, unless `image_count` such images would be too many to hold."""
    picture = batch.picture
    form = loading.form_after(form_of(picture))
    planes = 1 if form.channels.equal_planes else form.shape[0]
    is_held_as_stored = _is_only_divided(picture, loading)
    if loading.resize:  # Without it, images of mixed sizes have a better error of their own.
        value_bytes = picture.samples.itemsize if is_held_as_stored else np.dtype(np.float32).itemsize
        check_sample_bytes(image_count * planes * math.prod(form.shape[1:]) * value_bytes)
    if is_held_as_stored:
        samples = Samples(picture.samples[:, :planes], batch.targets, picture.full_scale)
        return _PreparedBatch(samples, form, batch.names[0], Storage.of(picture))

    parts = []
    left_out = []
    for part in batch.split(1 + STRIP_BYTES // byte_count(form.shape)):
        values = to_maps(part.picture, loading, SERIAL).to_array()[:, :planes]
        is_finite = np.isfinite(values).all((1, 2, 3))
        left_out += [part.names[index] for index in np.flatnonzero(~is_finite).tolist()]
        parts.append(Samples(values[is_finite], part.targets[is_finite]))
    return _PreparedBatch(concatenate_samples(parts), form, batch.names[0], Storage.of(picture), left_out)


def _is_only_divided(picture: Picture, loading: Loading) -> bool:
    """Tell whether `to_maps` would only divide small integers by their full scale.

    Such samples are held as they are, in a fraction of the memory, and divided batch by batch.
    """
    extras = picture.alpha, picture.missing, picture.ranges, picture.channels.nodata
    adjustments = loading.divide_by, loading.nodata, loading.normalize
    return (
        picture.samples.dtype.char in SMALL_INTEGER_TYPES
        and all(extra is None for extra in extras)
        and all(adjustment is None for adjustment in adjustments)
        and not (loading.invert or loading.bgr or loading.alpha == "channel")
        and loading.resize in (None, picture.samples.shape[2:])
        and (picture.channels.equal_planes or not loading.gray)
    )


def extract_features(front: Network, samples: Samples, channels: Channels, workers: Workers) -> Samples:
    """Take (N, C, H, W) images through the fixed front of a network, and return its outputs as samples."""
    if not front.nodes:
        return samples
    count = len(samples.targets)
    stage_shapes = [stage.shape for stage in front.stages(samples.values.shape[1:])]
    output_shape = stage_shapes[-1]
    limits.check(
        f"the size in bytes of the maps of {front.output}",
        count * byte_count(output_shape),
        limits.DATASET_BYTES,
        f"put a pool after {front.output}",
    )
    features = np.empty((count, *output_shape), np.float32)
    images_per_task = 1 + STRIP_BYTES // max(map(byte_count, stage_shapes))

    def extract(start: int) -> None:
        part = slice(start, start + images_per_task)
        maps = output_of(front, from_array(samples.floats(part), SERIAL, channels))
        features[part] = maps.to_array().reshape(-1, *output_shape)

    workers.run(extract, range(0, count, images_per_task))
    return Samples(features, samples.targets)
