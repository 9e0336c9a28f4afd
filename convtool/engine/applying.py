"""Apply a layer to maps. Its rows are computed only when they are read, unless it needs whole maps."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from convtool.channels import Channels, Form, side_by_side
from convtool.engine import storing
from convtool.engine.borders import padded_reader
from convtool.engine.maps import STRIP_BYTES, Maps, byte_count, from_array, rows_within
from convtool.layers.channels import layers_to_take
from convtool.layers.layer import Layer, Prepared
from convtool.layers.window import PIXEL, Window
from convtool.terms import Shape

LARGEST_STRIP_BYTES = 24 << 20  # A strip may grow to this size, to spare work on its margins.
ROWS_PER_MARGIN_ROW = 6  # Where it can, a strip is this many times as tall as its margin.
MAX_DEPTH = 63  # The reads of so many layers can call each other within Python's limit on recursion.
SMALL_RESULT_BYTES = 16 << 20  # Up to this size, preparing a layer takes long enough to be worth caching.


def apply(layer: Layer, *sources: Maps) -> Maps:
    """Apply a layer to one stage, or to several side by side."""
    form, passes = _plan(layer, *(source.form for source in sources))
    if len(sources) > 1:
        # Side by side, the maps are more, so their strips are shorter and would repeat more of any margin.
        sources = tuple(
            storing.stored(each) if each.margin and storing.is_small(each.shape) else each for each in sources
        )
    maps = concatenate(sources)
    if maps.depth >= MAX_DEPTH:
        maps = storing.stored(maps)
    # The plan already has the channels that come out, so the passes need not track them.
    maps = maps._replace(channels=Channels(), depth=maps.depth + 1)
    for index, one_pass in enumerate(passes):
        maps = _apply_pass(one_pass, maps, is_later_pass=index > 0)
    made_one_of_equal_planes = maps.shape != form.shape
    if made_one_of_equal_planes:
        maps = _tripled(maps, form.shape)
    return maps._replace(channels=form.channels)


def apply_all(layers: Iterable[Layer], maps: Maps) -> Maps:
    """Apply these layers one after another."""
    for layer in layers:
        maps = apply(layer, maps)
    return maps


def select(source: Maps, maps: Sequence[int]) -> Maps:
    """Keep only these maps."""
    return apply_all(layers_to_take(maps, source.map_count), source)._replace(is_stored=source.is_stored)


def concatenate(sources: Sequence[Maps]) -> Maps:
    """Put the maps of several stages of one size one after another."""
    if len(sources) == 1:
        return sources[0]
    shape, channels = side_by_side([source.form for source in sources])
    axis = 3 if len(shape) == 1 else 1  # A flat vector is held as one row.

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        return np.concatenate([source.read(start, stop) for source in sources], axis)

    return sources[-1]._replace(
        shape=shape,
        channels=channels,
        reader=read,
        # The stage with the widest margin has the strips that waste the least on it.
        strip_rows=max(sources, key=lambda source: (source.margin, -source.strip_rows)).strip_rows,
        margin=max(source.margin for source in sources),
        depth=max(source.depth for source in sources),
        is_stored=all(source.is_stored for source in sources),
        is_repeated=any(source.is_repeated for source in sources),
    )


def form_after(layer: Layer, form: Form) -> Form:
    """Do `Layer.output_form`, but only once for all the inputs of a batch that are alike."""
    return _plan(layer, form)[0]


def clear_caches() -> None:
    """Let go of the layers that have been applied, and of what was prepared for them."""
    _plan.cache_clear()
    _prepared_once.cache_clear()


@lru_cache(32)
def _plan(layer: Layer, *inputs: Form) -> tuple[Form, list[Layer]]:
    """Return the form that comes out, and the passes to run. Of three equal planes, they make only one."""
    output = layer.output_form(*inputs)
    form = side_by_side(inputs)
    layers = [layer]
    if output.channels.equal_planes and (part := layer.part(range(0, output.shape[0], 3), form.shape)):
        layers = [*layers_to_take(part.inputs, form.shape[0]), *part.layers]
    passes: list[Layer] = []
    while layers:
        first, *layers = layers
        passes += first.passes(*form)
        if layers:
            form = first.output_form(form)
    return output, passes


@lru_cache(32)
def _prepared_once(layer: Layer, shape: Shape, max_rows: int) -> Prepared:
    return layer.prepare(shape, max_rows)


def _tripled(planes: Maps, shape: Shape) -> Maps:
    """Give each map three times, as red, green and blue."""

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        strip = planes.read(start, stop)
        if shape[0] > 3:
            return strip.repeat(3, 1)
        return np.broadcast_to(strip, (len(strip), 3, *strip.shape[2:]))

    return planes._replace(shape=shape, reader=read)


def _apply_pass(layer: Layer, source: Maps, is_later_pass: bool) -> Maps:
    shape = layer.output_shape(source.shape)
    window = layer.window(source.shape)
    if window is None or len(shape) == 1:
        whole = source.read(0, source.height) if source.height <= source.strip_rows else source.to_array()
        result = layer.forward(whole.reshape(source.items, *source.shape))
        return from_array(np.asarray(result, np.float32), source.workers)
    if layer.needs_statistics():
        source = storing.for_two_passes(source)
        layer = layer.with_statistics(lambda measure: list(source.each_strip(measure)))
    if window.extent[0] > 1:
        source = _stored_if_reread(window, source, is_later_pass)
    return _in_strips(layer, window, source, shape)


def _stored_if_reread(window: Window, source: Maps, is_later_pass: bool) -> Maps:
    """Store what neighbouring strips would both compute, if it is cheap to store or costly to repeat."""
    if source.height <= source.strip_rows or source.is_stored:
        return source
    if source.margin and (storing.is_small(source.shape) or source.margin > source.strip_rows):
        return storing.stored(source)
    if not is_later_pass or window.extent[0] <= source.strip_rows // 2:
        return source
    if storing.fits(source.shape):
        return storing.stored(source)

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        # However tall this window is, the earlier pass still takes one strip at a time.
        return np.concatenate([source.read(*rows) for rows in source.strips(start, stop)], 2)

    return source._replace(reader=read)


def _in_strips(layer: Layer, window: Window, source: Maps, shape: Shape) -> Maps:
    stride = window.stride[0]
    overlap = max(0, window.extent[0] - stride)
    margin = math.ceil((source.margin + overlap) / stride)
    max_rows = min(
        rows_within(LARGEST_STRIP_BYTES, shape), rows_within(LARGEST_STRIP_BYTES, source.shape) // stride + 1
    )
    if byte_count(shape) <= SMALL_RESULT_BYTES:
        compute, row_unit = _prepared_once(layer, source.shape, max_rows)
    else:
        compute, row_unit = layer.prepare(source.shape, max_rows)

    rows = _rows_in_cache(source, shape, stride)
    # A strip that is short beside its margin repeats much work. A layer that adds no margin of its own needs
    # no taller strips than its source has.
    fewest_rows = min(ROWS_PER_MARGIN_ROW * margin, max_rows)
    rows = max(rows, fewest_rows if overlap else min(fewest_rows, source.strip_rows // stride))
    if rows < shape[1]:
        rows = max(row_unit, rows // row_unit * row_unit)

    read_padded = padded_reader(source, window)
    may_work_in_place = window == PIXEL and shape == source.shape

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        if may_work_in_place:
            return compute(source.reader(start, stop, out), (start, stop), None)
        return compute(read_padded(*layer.input_rows(source.shape, start, stop)), (start, stop), out)

    return source._replace(shape=shape, reader=read, strip_rows=rows, margin=margin, is_stored=False)


def _rows_in_cache(source: Maps, shape: Shape, stride: int) -> int:
    """Return how many output rows make a strip that stays in cache, along with the input rows behind it."""
    if source.height <= source.strip_rows:  # A small input needs only one strip, even where it grows.
        return min(shape[1], rows_within(STRIP_BYTES, shape))
    rows = max(1, source.strip_rows // stride)
    grows = shape[0] * shape[2] > stride * source.map_count * source.width
    return min(rows, rows_within(STRIP_BYTES, shape)) if grows else rows
