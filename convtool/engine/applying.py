"""A layer on maps. Its rows are computed when they are read, unless it needs whole maps."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from convtool.channels import Channels, Form
from convtool.engine import storing
from convtool.engine.borders import padded_reader
from convtool.engine.maps import STRIP_BYTES, Maps, byte_count, from_array, rows_within
from convtool.layers.channels import taking
from convtool.layers.layer import PIXEL, Layer, Prepared, Window, pass_on
from convtool.terms import Shape

LARGEST_STRIP_BYTES = 24 << 20  # how far a strip may grow to spare work on its margins
LONGEST_CHAIN = 64  # layers whose reads call each other, within Python's limit on recursion
REMEMBERED_BYTES = 16 << 20  # for results up to this size, preparing takes long enough to be worth sparing


def apply_all(layers: Iterable[Layer], maps: Maps) -> Maps:
    for number, layer in enumerate(layers, 1):
        maps = apply(layer, maps if number % LONGEST_CHAIN else storing.stored(maps))
    return maps


def select(source: Maps, maps: Sequence[int]) -> Maps:
    return apply_all(taking(maps, source.map_count), source)._replace(is_stored=source.is_stored)


def beside(first: Maps, second: Maps) -> Maps:
    """The maps of both, which are of one size."""

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        return np.concatenate([first.read(start, stop), second.read(start, stop)], 1)

    shape = (first.map_count + second.map_count, *first.shape[1:])
    return first._replace(
        shape=shape,
        reader=read,
        channels=first.channels.as_maps(),
        is_stored=first.is_stored and second.is_stored,
    )


def apply(layer: Layer, source: Maps) -> Maps:
    shape, channels, passes = _plan(layer, source.shape, source.channels)
    maps = source._replace(channels=Channels())
    for number, each in enumerate(passes):
        maps = _apply_pass(each, maps, follows_a_pass=number > 0)
    if maps.shape != shape:
        maps = _tripled(maps, shape)
    return maps._replace(channels=channels)


def form_after(layer: Layer, form: Form) -> Form:
    return Form(*_plan(layer, *form)[:2])


def forget() -> None:
    _plan.cache_clear()
    _remembered.cache_clear()


@lru_cache(32)
def _plan(layer: Layer, shape: Shape, channels: Channels) -> tuple[Shape, Channels, list[Layer]]:
    """The shape and channels that come out, and the passes to run. Of equal planes, only one is made."""
    shape_after, channels_after = layer.output_shape(shape), pass_on(layer, channels, shape)
    part = layer.part(range(0, shape_after[0], 3), shape) if channels_after.equal_planes else None
    passes: list[Layer] = []
    for each in [*taking(part.inputs, shape[0]), *part.layers] if part else [layer]:
        passes += each.passes(shape, channels)
        shape, channels = each.output_shape(shape), pass_on(each, channels, shape)
    return shape_after, channels_after, passes


@lru_cache(32)
def _remembered(layer: Layer, shape: Shape, most_rows: int) -> Prepared:
    return layer.prepare(shape, most_rows)


def _tripled(planes: Maps, shape: Shape) -> Maps:
    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        strip = planes.read(start, stop)
        if shape[0] > 3:
            return strip.repeat(3, 1)
        return np.broadcast_to(strip, (len(strip), 3, *strip.shape[2:]))

    return planes._replace(shape=shape, reader=read)


def _apply_pass(layer: Layer, source: Maps, follows_a_pass: bool) -> Maps:
    shape, window = layer.output_shape(source.shape), layer.window(source.shape)
    if window is None or len(shape) == 1:
        whole = source.read(0, source.height) if source.height <= source.strip_rows else source.to_array()
        result = layer.forward(whole.reshape(source.items, *source.shape))
        return from_array(np.asarray(result, np.float32), source.workers)
    if layer.surveys():
        source = storing.for_two_passes(source)
        layer = layer.fitted(lambda measure: list(source.each_strip(measure)))
    if window.extent[0] > 1:
        source = _ready_for(window, source, follows_a_pass)
    return _in_strips(layer, window, source, shape)


def _ready_for(window: Window, source: Maps, follows_a_pass: bool) -> Maps:
    """Store what neighbouring strips would both compute, if it is cheap to store or dear to repeat."""
    if source.height <= source.strip_rows or source.is_stored:
        return source
    if source.margin and (storing.is_small(source.shape) or source.margin > source.strip_rows):
        return storing.stored(source)
    if not follows_a_pass or window.extent[0] <= source.strip_rows // 2:
        return source
    if storing.fits(source.shape):
        return storing.stored(source)

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        return np.concatenate([source.read(*rows) for rows in source.strips(start, stop)], 2)

    return source._replace(reader=read)  # the earlier pass still takes a strip at a time


def _in_strips(layer: Layer, window: Window, source: Maps, shape: Shape) -> Maps:
    down, overlap = window.stride[0], max(0, window.extent[0] - window.stride[0])
    most_rows = min(
        rows_within(LARGEST_STRIP_BYTES, shape), rows_within(LARGEST_STRIP_BYTES, source.shape) // down + 1
    )
    is_quick = byte_count(shape) <= REMEMBERED_BYTES
    compute, row_unit = (_remembered if is_quick else type(layer).prepare)(layer, source.shape, most_rows)
    margin, rows = math.ceil((source.margin + overlap) / down), max(1, source.strip_rows // down)
    if source.height <= source.strip_rows:  # a small input needs one strip, even where it grows
        rows = min(shape[1], rows_within(STRIP_BYTES, shape))
    elif shape[0] * shape[2] > down * source.map_count * source.width:
        rows = min(rows, rows_within(STRIP_BYTES, shape))
    if overlap:
        rows = max(rows, min(6 * margin, most_rows))
    if rows < shape[1]:
        rows = max(row_unit, rows // row_unit * row_unit)
    read_padded, keeps_shape = padded_reader(source, window), window == PIXEL and shape == source.shape

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        if keeps_shape:  # the layer may then work in place
            return compute(source.reader(start, stop, out), (start, stop), None)
        return compute(read_padded(*layer.input_rows(source.shape, start, stop)), (start, stop), out)

    return source._replace(shape=shape, reader=read, strip_rows=rows, margin=margin, is_stored=False)
