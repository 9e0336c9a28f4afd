"""The Python API: the command line's engine, on NumPy arrays of shape (N, C, H, W)."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from convtool import grammar, limits
from convtool.banks.bank import from_array as bank_from_array
from convtool.cores import usable_cores
from convtool.engine import pages
from convtool.engine.maps import STRIP_BYTES, Maps, arithmetic, byte_count, from_array
from convtool.errors import ConvtoolError, about
from convtool.files import loading
from convtool.files.atomic import atomic_write
from convtool.files.formats import InputFile, open_decoder
from convtool.files.nodata_text import typed_nodata
from convtool.files.picture import Picture, require_real
from convtool.layers.activation import Activation, Softmax
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.pooling import Pooling
from convtool.layers.sliding import Sliding
from convtool.layers.threshold import Threshold
from convtool.models.result import Result
from convtool.render.output import write_result
from convtool.render.style import Style
from convtool.terms import DEFAULT_GAP, FORMAT_OF
from convtool.workers import SERIAL, Workers, single_threaded_blas

Path = str | os.PathLike[str]
Size = int | Sequence[int]
Value = TypeVar("Value")


def load(
    path: Path,
    *,
    gray: bool = False,
    divide_by: float | None = None,
    resize: Size | None = None,
    normalize: str | Sequence[Any] | None = None,
    frame: int = 0,
    nodata: float | str | None = None,
    max_megapixels: float = limits.MEGAPIXELS,
) -> np.ndarray:
    """An image as float32 (1, 3, H, W); an array, a text matrix or a grid as its maps. Missing is NaN."""
    options = loading.Loading(
        gray,
        None if divide_by is None else _read("divide_by", grammar.positive, divide_by),
        None if resize is None else _read("resize", grammar.size, resize),
        None if normalize is None else _read("normalize", grammar.normalization, normalize, ","),
        max_megapixels,
        nodata=None if nodata is None else _read("nodata", typed_nodata, nodata),
    )
    frame = _read("frame", lambda text: grammar.whole(text, 0), frame)
    with _engine() as workers, about(os.fspath(path)), open_decoder(InputFile(os.fspath(path))) as decoder:
        options.shape_after(loading.stored_shape(decoder, frame, options))
        return loading.to_maps(loading.decode(decoder, frame), options, workers).to_array()


def convolve(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    mode: str | None = None,
    stride: Size = 1,
    dilation: Size = 1,
    padding: Size | None = None,
    border: str = "zero",
    correlate: bool = False,
    per_channel: bool = False,
    unit_sum: bool = False,
) -> np.ndarray:
    """(N, C, H, W) to (N, F, h, w). Weights are (F, C, kh, kw); (kh, kw) and (F, kh, kw) see the luma."""
    bank = bank_from_array(_real(weights), correlate, None if bias is None else _real(bias))
    bank = bank.with_unit_sums(per_channel) if unit_sum else bank
    sliding = Sliding(
        mode,
        _read("stride", grammar.size, stride),
        _read("dilation", grammar.size, dilation),
        None if padding is None else _read("padding", grammar.padding, padding),
        border,
        correlate,
        per_channel,
    )
    return _apply(Convolution(bank.weights, bank.bias, sliding), x)


def pool(
    x: ArrayLike, size: Size | str = 2, *, stride: Size | None = None, method: str = "max", ceil: bool = False
) -> np.ndarray:
    """(N, C, H, W) to (N, C, h, w). The size may be "global"."""
    steps = None if stride is None else _read("stride", grammar.size, stride)
    return _apply(Pooling(_read("size", grammar.window, size), steps, method, ceil), x)


def threshold(x: ArrayLike, at: float | str = "mean", *, binary: bool = False) -> np.ndarray:
    """Zero what lies below the level, or below each map's own mean. Keeps the shape."""
    return _apply(Threshold(_read("at", grammar.level, at), binary), x).reshape(np.shape(x))


def sigmoid(x: ArrayLike) -> np.ndarray:
    return _activate("sigmoid", x)


def relu(x: ArrayLike) -> np.ndarray:
    return _activate("relu", x)


def tanh(x: ArrayLike) -> np.ndarray:
    return _activate("tanh", x)


def absolute(x: ArrayLike) -> np.ndarray:
    return _activate("abs", x)


def softmax(x: ArrayLike) -> np.ndarray:
    """Over the channels of (N, C, H, W), or the last axis of (N, K) or (K,)."""
    values = _real(x)
    return _apply(Softmax(), values if values.ndim > 2 else values[..., None, None]).reshape(values.shape)


def save(
    path: Path,
    maps: ArrayLike,
    *,
    scale: str | tuple[float, float] = "auto",
    columns: int | None = None,
    gap: int = DEFAULT_GAP,
    cmap: str | None = None,
    tile_size: str | int = "auto",
    colour: bool = False,
    overwrite: bool = False,
) -> None:
    """One item's maps as a .png grid, .npy or .tif. With `colour`, each three maps make an RGB tile."""
    path, values = os.fspath(path), _as_batch(maps).astype(np.float32, copy=False)
    kind = FORMAT_OF.get(os.path.splitext(path)[1].lower())
    if kind not in ("png", "npy", "tif"):
        raise ConvtoolError(f"cannot tell a format from {path}; end it in .png, .npy or .tif")
    if len(values) > 1:
        raise ConvtoolError(
            f"a file holds one item's maps, and there are {len(values)}; save maps[0], and so on"
        )
    if colour and values.shape[1] % 3:
        raise ConvtoolError(f"colour needs maps in threes, and there are {values.shape[1]}")
    if os.path.isfile(path) and not overwrite:
        raise ConvtoolError(f"{path} already exists; pass overwrite=True to replace it")
    style = Style(
        _read("scale", grammar.scale, scale, ":"),
        None if columns is None else _read("columns", grammar.whole, columns),
        _read("gap", grammar.gap, gap),
        cmap,
        _read("tile_size", grammar.tile_size, tile_size),
    )
    with _engine() as workers, atomic_write(path, overwrite) as out:
        source = from_array(values, workers)
        source = source._replace(traits=source.traits._replace(colour=colour))
        write_result(out, Result(source), kind, style, recipe="")


def _read(name: str, reader: Callable[[str], Value], value: Any, separator: str = "x") -> Value:
    """Check an argument by the command line's own rule."""
    with about(name):
        return reader(separator.join(map(str, np.ravel(value).tolist())))


def _real(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    require_real(array.dtype)
    return array


def _as_batch(x: ArrayLike) -> np.ndarray:
    values = _real(x)
    if values.ndim > 4 or not values.size:
        raise ConvtoolError(f"an array of shape {values.shape} is not (N,C,H,W)")
    return values[(None,) * (4 - values.ndim)]


def _activate(name: str, x: ArrayLike) -> np.ndarray:
    values = _real(x)
    return _apply(Activation(name), values.reshape(1, 1, -1, values.shape[-1] if values.ndim else 1)).reshape(
        values.shape
    )


def _apply(layer: Layer, x: ArrayLike) -> np.ndarray:
    values = _as_batch(x)
    shape = layer.output_shape(values.shape[1:])
    limits.check(
        "the number of values in the result", len(values) * byte_count(shape) // 4, limits.RESULT_VALUES
    )
    out = pages.empty((len(values), *shape))
    together = STRIP_BYTES // max(byte_count(shape), byte_count(values.shape[1:]))

    def run(items: slice, workers: Workers) -> None:
        source: Maps = loading.to_maps(Picture(values[items]), loading.Loading(), workers)
        layer.apply(source).to_array(out[items])

    with _engine() as workers:
        if together and len(values) > 1:
            together = min(together, -(-len(values) // 8))
            workers.run(
                lambda first: run(slice(first, first + together), SERIAL), range(0, len(values), together)
            )
        else:
            for item in range(len(values)):
                run(slice(item, item + 1), workers)
    return out


@cache
def _workers(process: int) -> Workers:
    """By process, since a fork inherits no threads."""
    pages.retain_freed_strips()
    return Workers(usable_cores())


@contextmanager
def _engine() -> Iterator[Workers]:
    with single_threaded_blas(), arithmetic():
        yield _workers(os.getpid())
