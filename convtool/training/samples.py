"""What the learning layers are trained on, in memory: images as they were stored, or fixed layers' maps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.channels import Channels, Form
from convtool.engine.applying import apply_all
from convtool.engine.maps import STRIP_BYTES, byte_count, from_array
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.files.preparing import Loading
from convtool.models.network import Network
from convtool.terms import dimensions
from convtool.training.data import Data, Group, Reading, form_of

UNMARKED = -1
SMALLER = "try a smaller --resize, or fewer images"


class Samples(NamedTuple):
    values: np.ndarray  # (N, C, H, W) or (N, K), of any type
    labels: np.ndarray  # (N,), or (N, h, w) with UNMARKED pixels
    unit: float = 1  # what a value of 1 stands for

    def floats(self, items: np.ndarray | slice) -> np.ndarray:
        return np.asarray(np.multiply(self.values[items], self.unit, dtype=np.float32))


class _Piece(NamedTuple):
    samples: Samples  # of equal planes, only one
    form: Form
    name: str
    not_finite: Sequence[str] = ()


def load_samples(data: Data, reading: Reading, workers: Workers) -> tuple[Samples, Form]:
    """Where every image is grey, there is one channel."""
    pieces, size = list[_Piece](), 0
    for piece in data.map(lambda group: _prepared(group, reading.loading), workers):
        for name in piece.not_finite:
            reading.leave_out(name, "it has missing pixels")
        pieces.append(piece)
        if piece.form.shape != (first := pieces[0]).form.shape:
            sizes_differ = piece.form.shape[1:] != first.form.shape[1:]
            one, other = (dimensions(each.form.shape[sizes_differ:]) for each in (first, piece))
            cure = "pass --resize, as in --resize 64" if sizes_differ else "all must have the same channels"
            raise ConvtoolError(f"{first.name} is {one}, but {piece.name} is {other}; {cure}")
        size += piece.samples.values.nbytes
        limits.check("the size of the samples in bytes", size, limits.SAMPLE_BYTES, SMALLER)
    if not size:
        raise ConvtoolError(f"{data.path} has no image that can be used")
    form = max((piece.form for piece in pieces), key=lambda form: not form.channels.equal_planes)
    if form.channels.equal_planes:
        form = Form((1, *form.shape[1:]), Channels())
    parts = [piece.samples for piece in pieces]
    pieces.clear()
    return joined(parts), form


def _prepared(group: Group, how: Loading) -> _Piece:
    picture = group.picture
    stored = form_of(picture)
    form = how.form_after(stored)
    planes = slice(1 if form.channels.equal_planes else None)
    keeps_range = picture.samples.dtype.char in "BH" and picture.ranges is None and how.normalize is None
    keeps_range &= how.white == 1 and how.divide_by is None and (stored.shape[0] in (1, 3) or not how.gray)
    unit = 1 / picture.full_scale
    if keeps_range and _is_as_stored(picture, how):
        return _Piece(Samples(picture.samples[:, planes], group.labels, unit), form, group.names[0])
    keeps_range &= picture.full_scale >= 255  # fewer levels cannot hold what resizing blends
    parts, not_finite = [], []
    for part in group.cut(1 + STRIP_BYTES // byte_count(form.shape)):
        values = to_maps(part.picture, how, SERIAL).to_array()[:, planes]
        finite = np.isfinite(values).all((1, 2, 3))
        not_finite += [part.names[at] for at in np.flatnonzero(~finite).tolist()]
        values, labels = values[finite], part.labels[finite]
        if keeps_range:
            levels = np.rint(values.clip(0, 1) * picture.full_scale).astype(picture.samples.dtype)
        parts.append(Samples(levels, labels, unit) if keeps_range else Samples(values, labels))
    return _Piece(joined(parts), form, group.names[0], not_finite)


def _is_as_stored(picture: Picture, how: Loading) -> bool:
    changes = how._replace(
        max_megapixels=limits.MEGAPIXELS, gray=how.gray and not picture.channels.equal_planes
    )
    return changes in (Loading(), Loading(resize=picture.samples.shape[2:])) and all(
        part is None for part in (picture.alpha, picture.missing, picture.channels.nodata)
    )


def joined(parts: list[Samples]) -> Samples:
    """It empties the list as it goes, so that the samples are never held twice."""
    labels = np.concatenate([part.labels for part in parts])
    alike = len({(part.values.dtype, part.unit) for part in parts}) == 1
    dtype, unit = (parts[0].values.dtype, parts[0].unit) if alike else (np.dtype(np.float32), 1)
    shape = (len(labels), *max(part.values.shape[1:] for part in parts))
    limits.check(
        "the size of the samples in bytes", math.prod(shape) * dtype.itemsize, limits.SAMPLE_BYTES, SMALLER
    )
    values, stop = np.empty(shape, dtype), len(labels)
    while parts:
        part = parts.pop()
        values[stop - len(part.labels) : stop] = part.values if alike else part.floats(slice(None))
        stop -= len(part.labels)
    return Samples(values, labels, unit)


def through(front: Network, samples: Samples, channels: Channels, workers: Workers) -> Samples:
    """What the fixed layers make of them."""
    if not front:
        return samples
    shapes = [stage.shape for stage in front.stages(samples.values.shape[1:])]
    size, cure = len(samples.labels) * byte_count(shapes[-1]), f"put a pool after {front.names[-1]}"
    limits.check(f"the size in bytes of the maps of {front.names[-1]}", size, limits.SAMPLE_BYTES, cure)
    values = np.empty((len(samples.labels), *shapes[-1]), np.float32)
    step = 1 + STRIP_BYTES // max(map(byte_count, shapes))

    def work(first: int) -> None:
        items = slice(first, first + step)
        maps = apply_all(front, from_array(samples.floats(items), SERIAL, channels))
        values[items] = maps.to_array().reshape(-1, *shapes[-1])

    workers.run(work, range(0, len(values), step))
    return Samples(values, samples.labels)
