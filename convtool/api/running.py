"""Run a model on an array that is in memory, with all the cores."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import numpy as np

from convtool import limits
from convtool.api.arguments import as_images
from convtool.channels import Channels
from convtool.cores import usable_cores
from convtool.engine.maps import STRIP_BYTES, byte_count
from convtool.engine.session import as_guest
from convtool.engine.workers import SERIAL, Workers
from convtool.files.array_reading import form_of, images_of
from convtool.files.loading import to_maps, with_equal_planes_noted
from convtool.files.picture import Picture, from_bare_array
from convtool.files.preparing import Loading
from convtool.network.model import Model
from convtool.terms import as_maps

WANTED_GROUPS = 8  # A batch of small images is split into about this many groups, to keep the cores busy.


@contextmanager
def workers_for_call() -> Iterator[Workers]:
    """Provide the workers for one public call, and restore the caller's settings afterwards."""
    with as_guest():
        yield Workers(usable_cores())


def run_model(model: Model, values: np.ndarray, stage: str | None = None) -> np.ndarray:
    """Return one stage for each image, as float32 (N, C, h, w) or (N, K). By default it is the output.

    `values` is (N, C, H, W), or has any other layout that a trained model accepts.
    """
    stage = stage or model.network.output
    loading = model.adapt(Loading(max_megapixels=math.inf))
    batch = _as_batch(values, loading)
    count = len(batch.samples)
    # A grey image among colour ones must give the very numbers that it gives alone.
    pictures = [with_equal_planes_noted(images_of(batch, slice(index, index + 1))) for index in range(count)]
    channels_by_image = [picture.channels for picture in pictures]

    form = loading.form_after(form_of(pictures[0]))
    shape = model.stages(form, stage)[-1].shape
    limits.check("the number of values in the result", count * math.prod(shape), limits.RESULT_VALUES)
    out = np.empty((count, *as_maps(shape)), np.float32)

    def compute(group: slice, workers: Workers) -> None:
        picture = images_of(batch, group)._replace(channels=channels_by_image[group.start])
        result = model.result(to_maps(picture, loading, workers), stage)
        for maps, part in result.parts():
            part.to_array(out[group, maps.start : maps.stop])

    # Small images go through together, with a core for each group. A large image has all the cores.
    bytes_per_image = max(model.largest_stage_bytes(form), byte_count(batch.samples.shape[1:]))
    images_per_strip = STRIP_BYTES // bytes_per_image
    group_size = max(1, min(images_per_strip, math.ceil(count / WANTED_GROUPS)))
    groups = list(_groups(channels_by_image, group_size))
    with workers_for_call() as workers:
        if images_per_strip > 0 and len(groups) > 1:
            workers.run(lambda group: compute(group, SERIAL), groups)
        else:
            for group in groups:
                compute(group, workers)
    return out.reshape(count, *shape)


def _as_batch(values: np.ndarray, loading: Loading) -> Picture:
    """Wrap the values as a picture whose samples are (N, C, H, W), by the model's rule if it has one."""
    if loading.arrays is not None and values.ndim <= 4 and values.size:
        return loading.arrays.read(np.atleast_2d(values))
    images = as_images(values)
    # Values of up to 1 are as `load` gives them, and not yet on the model's scale.
    if loading.white != 1 and np.nanmax(images) <= 1:
        images = images * np.float32(loading.white)
    return from_bare_array(images)


def _groups(channels_by_image: Sequence[Channels], group_size: int) -> Iterator[slice]:
    """Split a batch into runs of up to `group_size` neighbouring images whose channels are alike."""
    start = 0
    for _, alike in groupby(channels_by_image):
        stop = start + len(list(alike))
        for first in range(start, stop, group_size):
            yield slice(first, min(first + group_size, stop))
        start = stop
