"""What the learning layers are trained on, in memory: images as they were stored, or fixed layers' maps."""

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
from convtool.terms import Shape, dimensions
from convtool.training.data import Data, Group, Reading

UNMARKED = -1
SMALLER = "try a smaller --resize, or fewer images"


class Samples(NamedTuple):
    values: np.ndarray  # (N, C, H, W) or (N, K), of any type
    labels: np.ndarray  # (N,), or (N, h, w) with UNMARKED pixels
    divisor: float = 1  # the value that stands for 1

    def floats(self, items: np.ndarray | slice) -> np.ndarray:
        return np.asarray(np.divide(self.values[items], self.divisor, dtype=np.float32))


class Subset(NamedTuple):
    """Some of the samples, without a copy of them."""

    samples: Samples
    items: np.ndarray

    @classmethod
    def all_of(cls, samples: Samples) -> "Subset":
        return cls(samples, np.arange(len(samples.labels)))

    @property
    def sample_shape(self) -> Shape:
        return self.samples.values.shape[1:]


class Stored(NamedTuple):
    """How a training image was stored. The model reads later arrays as more images of this kind."""

    channels: int
    full_scale: float

    @classmethod
    def of(cls, picture: Picture) -> "Stored":
        return cls(picture.samples.shape[1], picture.full_scale)


class _Piece(NamedTuple):
    samples: Samples  # of equal planes, only one
    form: Form
    name: str
    stored: Stored
    not_finite: Sequence[str] = ()


def load_samples(data: Data, reading: Reading, workers: Workers) -> tuple[Samples, Form, set[Stored]]:
    """Read and prepare every image. Where all are grey, there is one channel."""
    seen = 0

    def prepare(group: Group) -> _Piece:
        nonlocal seen
        seen += len(group.labels)
        return _prepared(group, reading.loading, max(seen, data.count))

    pieces, size = list[_Piece](), 0
    for piece in data.map(prepare, reading, workers):
        for name in piece.not_finite:
            reading.leave_out(name, "it has missing pixels")
        pieces.append(piece)
        if piece.form.shape != (first := pieces[0]).form.shape:
            sizes_differ = piece.form.shape[1:] != first.form.shape[1:]
            one, other = (dimensions(each.form.shape[sizes_differ:]) for each in (first, piece))
            advice = "pass --resize, as in --resize 64" if sizes_differ else "all must have the same channels"
            raise ConvtoolError(f"{first.name} is {one}, but {piece.name} is {other}; {advice}")
        size += piece.samples.values.nbytes
        limits.check("the size of the samples in bytes", size, limits.DATASET_BYTES, SMALLER)
    if not size:
        raise ConvtoolError(f"{data.path} has no image that can be used")
    form = max((piece.form for piece in pieces), key=lambda form: not form.channels.equal_planes)
    if form.channels.equal_planes:
        form = Form((1, *form.shape[1:]), Channels())
    parts, stored = [piece.samples for piece in pieces], {piece.stored for piece in pieces}
    pieces.clear()
    return joined(parts), form, stored


def _prepared(group: Group, how: Loading, total: int) -> _Piece:
    """Prepare a group as `run` would, unless `total` such images would be too many to hold."""
    picture = group.picture
    form = how.form_after(form_of(picture))
    planes = 1 if form.channels.equal_planes else form.shape[0]
    is_compact = _is_only_divided(picture, how)
    if how.resize:  # Without it, images of mixed sizes have a better error of their own.
        size = total * planes * math.prod(form.shape[1:]) * (picture.samples.itemsize if is_compact else 4)
        limits.check("the size of the samples in bytes", size, limits.DATASET_BYTES, SMALLER)
    if is_compact:
        samples = Samples(picture.samples[:, :planes], group.labels, picture.full_scale)
        return _Piece(samples, form, group.names[0], Stored.of(picture))
    parts, not_finite = [], []
    for part in group.cut(1 + STRIP_BYTES // byte_count(form.shape)):
        values = to_maps(part.picture, how, SERIAL).to_array()[:, :planes]
        finite = np.isfinite(values).all((1, 2, 3))
        not_finite += [part.names[at] for at in np.flatnonzero(~finite).tolist()]
        parts.append(Samples(values[finite], part.labels[finite]))
    return _Piece(joined(parts), form, group.names[0], Stored.of(picture), not_finite)


def _is_only_divided(picture: Picture, how: Loading) -> bool:
    """Tell whether `to_maps` would only divide small integers by their full scale.

    Such samples are held as they are, in a fraction of the memory, and divided batch by batch.
    """
    extras = picture.alpha, picture.missing, picture.ranges, picture.channels.nodata
    changes = how.divide_by, how.nodata, how.normalize, how.invert, how.bgr, how.alpha == "channel"
    return (
        picture.samples.dtype.char in "BbHh"
        and all(each is None for each in extras)
        and all(each is None or each is False for each in changes)
        and how.resize in (None, picture.samples.shape[2:])
        and (picture.channels.equal_planes or not how.gray)
    )


def joined(parts: list[Samples]) -> Samples:
    """It empties the list as it goes, so that the samples are never held twice."""
    labels = np.concatenate([part.labels for part in parts])
    alike = len({(part.values.dtype, part.divisor) for part in parts}) == 1
    dtype, divisor = (parts[0].values.dtype, parts[0].divisor) if alike else (np.dtype(np.float32), 1)
    shape = (len(labels), *max(part.values.shape[1:] for part in parts))
    limits.check(
        "the size of the samples in bytes", math.prod(shape) * dtype.itemsize, limits.DATASET_BYTES, SMALLER
    )
    values, stop = np.empty(shape, dtype), len(labels)
    while parts:
        part = parts.pop()
        values[stop - len(part.labels) : stop] = part.values if alike else part.floats(slice(None))
        stop -= len(part.labels)
    return Samples(values, labels, divisor)


def through(front: Network, samples: Samples, channels: Channels, workers: Workers) -> Samples:
    """What the fixed layers make of them."""
    if not front.nodes:
        return samples
    shapes = [stage.shape for stage in front.stages(samples.values.shape[1:])]
    size, advice = len(samples.labels) * byte_count(shapes[-1]), f"put a pool after {front.output}"
    limits.check(f"the size in bytes of the maps of {front.output}", size, limits.DATASET_BYTES, advice)
    values = np.empty((len(samples.labels), *shapes[-1]), np.float32)
    step = 1 + STRIP_BYTES // max(map(byte_count, shapes))

    def work(first: int) -> None:
        items = slice(first, first + step)
        maps = output_of(front, from_array(samples.floats(items), SERIAL, channels))
        values[items] = maps.to_array().reshape(-1, *shapes[-1])

    workers.run(work, range(0, len(values), step))
    return Samples(values, samples.labels)
