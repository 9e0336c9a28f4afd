"""The Python API: the command line's road, on NumPy arrays of shape (N, C, H, W)."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from convtool import grammar, limits
from convtool.banks.bank import from_array as bank_from_array
from convtool.channels import Channels
from convtool.cores import usable_cores
from convtool.drawing.output import write_result
from convtool.drawing.style import Style
from convtool.engine.maps import STRIP_BYTES, byte_count, from_array
from convtool.engine.result import Result
from convtool.engine.session import as_guest
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, about
from convtool.files import loading
from convtool.files.array_reading import form_of, images_of
from convtool.files.atomic import atomic_write
from convtool.files.formats import InputFile, open_decoder
from convtool.files.nodata_text import typed_nodata
from convtool.files.picture import Picture, from_bare_array, require_real
from convtool.files.preparing import Loading
from convtool.files.sidecars import remove_outdated
from convtool.network.choice import choose_model
from convtool.network.model import Model
from convtool.network.node import Node, described
from convtool.terms import (
    ALPHA_RULES,
    DEFAULT_GAP,
    DEFAULT_QUALITY,
    DEFAULT_SEED,
    FITS,
    FORMAT_OF,
    PICTURE_FORMATS,
    RESAMPLINGS,
    as_maps,
    is_ome_name,
)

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
    alpha: str = "white",
    invert: bool = False,
    bgr: bool = False,
    fit: str = "stretch",
    resample: str = "bilinear",
    max_megapixels: float = limits.MEGAPIXELS,
) -> np.ndarray:
    """An image as float32 (1, 3, H, W); an array, a text matrix or a grid as its maps. Missing is NaN."""
    how = Loading(
        gray=bool(gray),
        divide_by=_optional("divide_by", grammar.positive, divide_by),
        resize=_optional("resize", grammar.size, resize),
        normalize=_optional("normalize", grammar.normalization, normalize, ","),
        max_megapixels=max_megapixels,
        nodata=_optional("nodata", typed_nodata, nodata),
        alpha=grammar.one_of("alpha rule", ALPHA_RULES)(alpha),
        invert=bool(invert),
        bgr=bool(bgr),
        fit=grammar.one_of("fit", FITS)(fit),
        resample=grammar.one_of("resampling", RESAMPLINGS)(resample),
    )
    frame = _read("frame", lambda text: grammar.whole(text, 0), frame)
    with _workers() as workers, about(os.fspath(path)), open_decoder(InputFile(os.fspath(path))) as decoder:
        loading.loaded_form(decoder, frame, how)
        maps = loading.to_maps(loading.decode(decoder, frame), how, workers)
        return maps.to_array(np.empty((1, *maps.shape), np.float32))


def run(
    x: ArrayLike,
    net: Path | None = None,
    *,
    model: Path | None = None,
    layer: str | None = None,
    weights: Path | None = None,
    seed: int = DEFAULT_SEED,
) -> np.ndarray:
    """What `convtool run` writes to .npy, for each item: (N, C, h, w), or (N, K) once flat. A model reads
    the array as it would an .npy file: give it pixels as `load` does by default, or as it was trained."""
    net, model, weights = (None if each is None else os.fspath(each) for each in (net, model, weights))
    chosen = choose_model(net, model, weights, _read("seed", grammar.seed, seed))
    return _run(chosen, _real(x), chosen.network.node(layer).name if layer else None)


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
    """(N, C, H, W) to (N, F, h, w). Weights are (F, C, kh, kw). Those of (kh, kw) or (F, kh, kw) see the luma
    of three channels, and filter any other number one by one."""
    bank = bank_from_array(_real(weights), correlate, None if bias is None else _real(bias))
    convolution = described(
        "conv",
        kernels=[bank],
        mode=mode,
        stride=_read("stride", grammar.size, stride),
        dilation=_read("dilation", grammar.size, dilation),
        padding=_optional("padding", grammar.padding, padding),
        border=border,
        per_channel=bool(per_channel),
        unit_sum=bool(unit_sum),
    )
    return _apply(convolution, _as_images(x))


def pool(
    x: ArrayLike,
    size: Size | str = 2,
    *,
    stride: Size | None = None,
    method: str = "max",
    ceil: bool = False,
    mode: str = "valid",
) -> np.ndarray:
    """(N, C, H, W) to (N, C, h, w). The size may be "global"."""
    window, steps = _read("size", grammar.window, size), _optional("stride", grammar.size, stride)
    return _apply(
        described("pool", size=window, stride=steps, method=method, ceil=ceil, mode=mode), _as_images(x)
    )


def threshold(
    x: ArrayLike, at: float | str = "mean", *, binary: bool = False, below: bool = False
) -> np.ndarray:
    """Zero what lies below the level, or below each map's own "mean" or "otsu" level. Keeps the shape."""
    values, level = _real(x), _read("at", grammar.level, at)
    maps = _as_images(values) if isinstance(level, str) else _as_one_map(values)
    return _apply(described("threshold", at=level, binary=binary, below=below), maps).reshape(values.shape)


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
    maps = _as_images(values if values.ndim > 2 else values[..., None, None])
    return _apply(described("softmax"), maps).reshape(values.shape)


def save(
    path: Path,
    maps: ArrayLike,
    *,
    scale: str | tuple[float, float] = "auto",
    columns: int | None = None,
    gap: int = DEFAULT_GAP,
    cmap: str | None = None,
    tile_size: str | int = "auto",
    quality: int = DEFAULT_QUALITY,
    colour: bool = False,
    overwrite: bool = False,
) -> None:
    """One item's maps as a grid, .npy or .tif. With `colour`, each three maps make an RGB tile."""
    path, values = os.fspath(path), _as_images(maps).astype(np.float32, copy=False)
    kind = FORMAT_OF.get(os.path.splitext(path)[1].lower(), "")
    if kind not in PICTURE_FORMATS:
        raise ConvtoolError(f"cannot tell a format from {path}; end it in .png, .jpg, .webp, .npy or .tif")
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
        _optional("columns", grammar.whole, columns),
        _read("gap", grammar.gap, gap),
        cmap,
        _read("tile_size", grammar.tile_size, tile_size),
        quality=_read("quality", lambda text: grammar.whole(text, 1, 100), quality),
    )
    with _workers() as workers, atomic_write(path, overwrite) as out:
        source = from_array(values, workers, Channels("colour" if colour else "maps"))
        write_result(
            out, Result(source), kind, style, recipe="", dialect="ome" if is_ome_name(path) else "imagej"
        )
    if kind == "tif" and overwrite:
        remove_outdated(path)


def _read(name: str, reader: Callable[[str], Value], value: Any, separator: str = "x") -> Value:
    """Check an argument by the command line's own rule."""
    with about(name):
        return reader(separator.join(map(str, np.ravel(np.array(value, object)).tolist())))


def _optional(name: str, reader: Callable[[str], Value], value: Any, separator: str = "x") -> Value | None:
    return None if value is None else _read(name, reader, value, separator)


def _real(values: ArrayLike) -> np.ndarray:
    try:
        array = values if isinstance(values, np.ndarray) else np.ma.asarray(values)
    except ValueError:
        raise ConvtoolError("the list is ragged: its rows are not all of one length") from None
    require_real(array.dtype)
    if np.any(getattr(array, "mask", False)):
        return np.asarray(np.ma.filled(array.astype(np.float32), np.nan))
    return np.asarray(array)


def _as_images(x: ArrayLike) -> np.ndarray:
    values = _real(x)
    if values.ndim > 4 or not values.size:
        raise ConvtoolError(f"an array of shape {values.shape} is not (N,C,H,W)")
    # No one would mean H channels that are three pixels wide.
    if values.ndim == 3 and values.shape[2] in (1, 3, 4) and min(values.shape[:2]) > 4:
        raise ConvtoolError(
            f"an array of shape {values.shape} looks like (H,W,C), with its channels last; pass "
            "x.transpose(2, 0, 1), or x[None] if it is (C,H,W)"
        )
    return values[(None,) * (4 - values.ndim)]


def _as_one_map(values: np.ndarray) -> np.ndarray:
    return _as_images(values.reshape(-1, values.shape[-1]) if values.size and values.ndim else values)


def _activate(name: str, x: ArrayLike) -> np.ndarray:
    values = _real(x)
    return _apply(described(name), _as_one_map(values)).reshape(values.shape)


def _apply(layer: Node, images: np.ndarray) -> np.ndarray:
    return _run(Model.of([layer]), images)


def _run(model: Model, images: np.ndarray, layer: str | None = None) -> np.ndarray:
    how, name = model.adapt(Loading(max_megapixels=math.inf)), layer or model.network.output
    batch = _as_batch(images, how)
    images = batch.samples
    pictures = [
        loading.with_equal_planes_noted(images_of(batch, slice(at, at + 1))) for at in range(len(images))
    ]
    form = how.form_after(form_of(pictures[0]))
    shape = model.stages(form, name)[-1].shape
    limits.check("the number of values in the result", len(images) * math.prod(shape), limits.RESULT_VALUES)
    out = np.empty((len(images), *as_maps(shape)), np.float32)

    def compute(items: slice, workers: Workers) -> None:
        picture = images_of(batch, items)._replace(channels=pictures[items.start].channels)
        result = model.result(loading.to_maps(picture, how, workers), name)
        for maps, part in result.parts():
            part.to_array(out[items, maps.start : maps.stop])

    # Small items go through together, in enough groups to keep the cores busy.
    together = STRIP_BYTES // max(model.largest_stage_bytes(form), byte_count(images.shape[1:]))
    groups = list(_groups(pictures, max(1, min(together, math.ceil(len(images) / 8)))))
    with _workers() as workers:
        if together and len(groups) > 1:
            workers.run(lambda items: compute(items, SERIAL), groups)
        else:
            for items in groups:
                compute(items, workers)
    return out.reshape(len(images), *shape)


def _as_batch(values: np.ndarray, how: Loading) -> Picture:
    if how.arrays is not None and values.ndim <= 4 and values.size:
        return how.arrays.read(np.atleast_2d(values))
    images = _as_images(values)
    if how.white != 1 and np.nanmax(images) <= 1:  # as `load` gives them, and not yet on the model's scale
        images = images * np.float32(how.white)
    return from_bare_array(images)


def _groups(pictures: list[Picture], most: int) -> Iterator[slice]:
    stop = 0
    for _, alike in groupby(pictures, lambda picture: picture.channels):
        start, stop = stop, stop + len(list(alike))
        yield from (slice(first, min(first + most, stop)) for first in range(start, stop, most))


@contextmanager
def _workers() -> Iterator[Workers]:
    with as_guest():
        yield Workers(usable_cores())
