"""Pooling: down each window's rows, then across its columns."""

import math
from dataclasses import dataclass

import numpy as np

from convtool import grammar
from convtool.engine import keeping
from convtool.engine.maps import LARGEST_STRIP_BYTES, STRIP_BYTES, Maps, Traits, read_only, rows_within
from convtool.engine.rounding import EPSILON, Rounding
from convtool.errors import ConvtoolError
from convtool.layers.layer import Layer, Window, require_maps, same_padding
from convtool.terms import POOL_METHODS, Pair, Shape, dimensions

COMBINE: dict[str, tuple[np.ufunc, float]] = {
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    "mean": (np.add, 0),
}
FEW = 12  # up to this many taps, combining shifted views beats a reduction


@dataclass(frozen=True, eq=False, repr=False)
class Pooling(Layer):
    """(C, H, W) to (C, h, w). A size of None is the whole map.

    `ceil` keeps a ragged edge, as in PyTorch; `same` centres the windows, as in Keras. Either way the
    pixels that are missing take no part.
    """

    size: Pair | None = (2, 2)
    stride: Pair | None = None
    method: str = "max"
    ceil: bool = False
    same: bool = False

    def __post_init__(self) -> None:
        grammar.one_of("pooling method", POOL_METHODS)(self.method)

    def window(self, shape: Shape) -> Window:
        size = self.size or (shape[1], shape[2])
        return Window(size, self.stride or size)

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        down, across = self._axes(shape)
        if min(down.outputs, across.outputs) < 1:
            raise ConvtoolError(
                f"the {dimensions(self.window(shape).extent)} pooling window is larger than the "
                f"{dimensions(shape[1:])} input; try a smaller window, `global` or --ceil"
            )
        return shape[0], down.outputs, across.outputs

    def _axes(self, shape: Shape) -> list["_Axis"]:
        axes = []
        for length, size, stride in zip(shape[1:], *self.window(shape), strict=True):
            starts, before = -(-length // stride), 0
            outputs = (length - size) // stride + 1
            if self.same:
                outputs, before = starts, same_padding(length, size, stride, extra_after=True)[0]
            elif self.ceil:
                outputs = min(starts, max(1, -(-(length - size) // stride) + 1))
            taps = 1 if self.method == "sample" else min(size, length + before)
            axes.append(_Axis(self.method, length, taps, stride, before, outputs))
        return axes

    def output_traits(self, traits: Traits, shape: Shape) -> Traits:
        return traits

    def apply(self, source: Maps) -> Maps:
        shape, inherited = self.output_shape(source.shape), source.rounding
        down, across = self._axes(source.shape)
        tall = down.size > max(FEW, source.strip // 2) and source.height > source.strip
        rows, grey = source, source.traits.grey
        if tall:
            rows = keeping.narrowed(
                source, across.outputs, lambda strip: across.pool(strip, 3, 0, across.outputs)
            )

        def read(start: int, stop: int) -> np.ndarray:
            top, bottom = down.inputs(start, stop)
            strip = rows.read(top, bottom)
            planes = strip[:, :1] if grey else strip
            if tall:
                pooled = np.empty((*planes.shape[:2], stop - start, across.outputs), np.float32)
                step = max(64, STRIP_BYTES // planes[..., 0].nbytes)
                for left in range(0, across.outputs, step):
                    pooled[..., left : left + step] = down.pool(
                        planes[..., left : left + step], 2, start, stop
                    )
            else:
                pooled = across.pool(down.pool(planes, 2, start, stop), 3, 0, across.outputs)
            return np.broadcast_to(pooled, (*strip.shape[:2], *pooled.shape[2:])) if grey else pooled

        def rounding() -> Rounding:
            peak, noise = inherited()
            return Rounding(peak, noise + 8 * EPSILON * peak * (self.method == "mean"))

        overlap = max(0, down.size - down.stride)
        strip = max(
            1,
            rows.strip // down.stride,
            min(3 * overlap // down.stride, rows_within(LARGEST_STRIP_BYTES, shape)),
        )
        margin = -(-rows.margin // down.stride)
        return source.derive(read, shape=shape, strip=strip, margin=margin, rounding=rounding)


class _Axis:
    """The windows along one axis. The first starts `before` pixels outside it."""

    def __init__(self, method: str, length: int, size: int, stride: int, before: int, outputs: int) -> None:
        self.method, self.length, self.size = method, length, size
        self.stride, self.before, self.outputs = stride, before, outputs

    def _span(self, start: int, stop: int) -> Pair:
        return start * self.stride - self.before, (stop - 1) * self.stride + self.size - self.before

    def inputs(self, start: int, stop: int) -> Pair:
        first, last = self._span(start, stop)
        return max(first, 0), min(last, self.length)

    def pool(self, strip: np.ndarray, axis: int, start: int, stop: int) -> np.ndarray:
        """Outputs start to stop, from a strip that begins at their first input."""
        lines = strip.swapaxes(0, axis)
        if self.size == 1:
            picked = lines[:: self.stride][: stop - start].swapaxes(0, axis)
            return picked if strip.flags.writeable else read_only(picked)
        combine, neutral = COMBINE[self.method]
        first, last = self._span(start, stop)
        ragged = first < 0 or last > self.length
        if ragged:
            widths = [(0, 0)] * 4
            widths[axis] = (max(0, -first), max(0, last - self.length))
            lines = np.pad(strip, widths, constant_values=neutral).swapaxes(0, axis)
        pooled = _combine_windows(combine, lines[: last - first], self.size, self.stride)
        if self.method == "mean":
            starts = np.arange(first, last - self.size + 1, self.stride)
            counts = np.minimum(starts + self.size, self.length) - np.maximum(starts, 0)
            pooled /= counts.astype(np.float32)[:, None, None, None] if ragged else self.size
        return pooled.astype(np.float32, copy=False).swapaxes(0, axis)


def _combine_windows(combine: np.ufunc, lines: np.ndarray, size: int, stride: int) -> np.ndarray:
    """A new array of the windows along the first axis, which `lines` holds exactly."""
    starts = len(lines) - size + 1
    if size <= FEW:
        out: np.ndarray = combine(lines[:starts:stride], lines[1 : starts + 1 : stride])
        for tap in range(2, size):
            combine(out, lines[tap : starts + tap : stride], out=out)
        return out
    if min(size / stride, math.ceil(starts / stride)) <= 3:
        windows = np.lib.stride_tricks.sliding_window_view(lines, size, 0)[::stride]
        # NumPy sums pairwise only along memory; across it, a long float32 sum would drift.
        drifts = combine is np.add and size > 64 and lines.strides[0] != lines.itemsize
        return np.asarray(combine.reduce(windows, -1, np.float64 if drifts else None))
    # Overlapping windows share work: join runs of 1, 2, 4... lines, and take those in the size's binary form.
    pieces, run = [], 1
    while run <= size:
        if size & run:
            pieces.append(lines[size % run :][:starts:stride])
        if 2 * run <= size:
            lines = combine(lines[:-run], lines[run:])
        run *= 2
    out = pieces.pop()
    for piece in pieces:
        combine(out, piece, out=out)
    return out
