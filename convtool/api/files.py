"""The public functions that read and write files."""

# Without this, `help` spells out each `ArrayLike` in several lines.
from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convtool import grammar, limits
from convtool.api.arguments import Path, Size, as_images, read_argument, read_optional
from convtool.api.running import workers_for_call
from convtool.channels import Channels
from convtool.drawing.output import write_result
from convtool.drawing.style import Style
from convtool.engine.maps import from_array
from convtool.engine.result import Result
from convtool.errors import ConvtoolError, about
from convtool.files.atomic import atomic_write
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import decode, loaded_form, to_maps
from convtool.files.nodata_text import typed_nodata
from convtool.files.preparing import Loading
from convtool.files.sidecars import remove_outdated
from convtool.terms import (
    ALPHA_RULES,
    DEFAULT_GAP,
    DEFAULT_QUALITY,
    FITS,
    FORMAT_OF,
    PICTURE_FORMATS,
    RESAMPLINGS,
    is_ome_name,
)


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
    """Read an image, an array or a text matrix as a batch of one image.

    A picture comes as RGB, with its integer samples divided by their largest possible value, so that white
    is 1. A measurement keeps its own units. That is a TIFF that is georeferenced or has ImageJ or OME
    metadata, unless it is 8-bit RGB or RGBA. An .npy of maps, a text matrix, and a PNG grid or a TIFF of maps
    that convtool wrote come as their maps.

    The options apply in this order: `nodata`, `alpha`, `divide_by`, `invert`, `gray`, `resize`, `bgr` and
    `normalize`.

    Parameters
    ----------
    path : str or path-like
        A JPEG, PNG, TIFF, WebP, GIF, BMP, AVIF, HEIC, PNM or .npy file, or a matrix in a .txt, .csv, .tsv or
        .json file.
    gray : bool, default False
        Whether to make one channel: the luma of three (0.299, 0.587, 0.114), or the sum of any other number.
    divide_by : float, optional
        A number above 0 to divide the stored samples by, in place of the rules above. With 1, they come as
        stored, with no scale or offset.
    resize : int or (int, int), optional
        The side of a square to resize to, or the height and the width. By default the size is kept.
    normalize : "imagenet", (mean, std) or (three means, three stds), optional
        Subtract the mean from each channel, and then divide by the standard deviation, which must be above 0.
    frame : int, default 0
        The page of a TIFF, the frame of an animation or the item of an array, counted from 0.
    nodata : float or "none", optional
        The stored value that marks a missing pixel, in place of the file's own. With "none", the file's value
        and its masks are ignored.
    alpha : {"white", "black", "ignore", "channel"}, default "white"
        What to do with transparency: lay it over white or black, keep the colours under it, or add the
        opacity as a last channel, to opaque pictures too.
    invert : bool, default False
        Whether to take white minus each value.
    bgr : bool, default False
        Whether to put blue first and red third.
    fit : {"stretch", "crop", "pad"}, default "stretch"
        How `resize` meets other proportions: it stretches the image, keeps its middle, or adds black.
    resample : {"bilinear", "bicubic", "nearest"}, default "bilinear"
        How `resize` interpolates, as in Pillow. The first two are antialiased.
    max_megapixels : float, default 500
        The largest image to accept, or `math.inf` for any. Every four channels of an array count as one.

    Returns
    -------
    ndarray of float32
        An array of shape (1, C, H, W), in which missing pixels are NaN. C is 3 for a colour or a grey image,
        and otherwise the number of bands or maps. `gray` and `alpha="channel"` change it.

    Raises
    ------
    ConvtoolError
        If the file is missing, unreadable, damaged, of an unknown format or over `max_megapixels`, if it has
        no such frame, if `normalize` does not match its channels, or if an option has a value that is not
        allowed.

    Examples
    --------
    >>> from PIL import Image
    >>> import convtool
    >>> Image.new("RGB", (6, 4), (255, 51, 0)).save("orange.png")
    >>> x = convtool.load("orange.png")
    >>> x.shape
    (1, 3, 4, 6)
    >>> x[0, :, 0, 0]
    array([1. , 0.2, 0. ], dtype=float32)
    >>> convtool.load("orange.png", gray=True, resize=(2, 3)).shape
    (1, 1, 2, 3)
    """
    loading = Loading(
        gray=bool(gray),
        divide_by=read_optional("divide_by", grammar.positive, divide_by),
        resize=read_optional("resize", grammar.size, resize),
        normalize=read_optional("normalize", grammar.normalization, normalize, separator=","),
        max_megapixels=read_argument("max_megapixels", _megapixels, max_megapixels),
        nodata=read_optional("nodata", typed_nodata, nodata),
        alpha=grammar.one_of("alpha rule", ALPHA_RULES)(alpha),
        invert=bool(invert),
        bgr=bool(bgr),
        fit=grammar.one_of("fit", FITS)(fit),
        resample=grammar.one_of("resampling", RESAMPLINGS)(resample),
    )
    frame = read_argument("frame", lambda text: grammar.whole(text, minimum=0), frame)
    path = os.fspath(path)
    with workers_for_call() as workers, about(path), open_decoder(InputFile(path)) as decoder:
        loaded_form(decoder, frame, loading)  # This checks the frame and its size before any decoding.
        maps = to_maps(decode(decoder, frame), loading, workers)
        return maps.to_array(np.empty((1, *maps.shape), np.float32))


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
    """Write the feature maps of one image as a grid of tiles, or as their exact values.

    The file appears whole or not at all, and missing folders are made. `scale`, `columns`, `gap`, `cmap` and
    `tile_size` affect only a grid.

    Parameters
    ----------
    path : str or path-like
        The file to write, whose extension picks the format. A .png, .jpg or .webp is an 8-bit grid, and of
        these only the .png reads back as maps. An .npy holds float32 of shape (1, C, H, W). A .tif holds
        float32 maps as the channels of an ImageJ stack, or of an OME stack if it ends in .ome.tif.
    maps : array_like of shape (1, C, H, W)
        The feature maps. Leading axes may be left out, and masked values count as NaN, which is drawn black.
    scale : {"auto", "map", "shared", "signed"}, (float, float) or a percentage, default "auto"
        The values that are drawn as black and white. "auto" and "map" take each tile's minimum and maximum,
        "shared" takes those of all the maps, and "signed" takes minus and plus each tile's largest magnitude.
        A pair (low, high) gives the two values, and clips the rest. A percentage below 50, such as "2%",
        clips that share of each tile's values at either end.
    columns : int, optional
        The number of tiles in a row. By default it is the square root of their number, rounded up.
    gap : int, default 4
        The pixels between tiles, from 0 to 1,000.
    cmap : str, optional
        The name of a Matplotlib colour map, such as "viridis". By default the tiles are grey.
    tile_size : "auto", "full" or int, default "auto"
        The length of a tile's longer side, up to 16,384. "full" draws pixel for pixel. So does "auto", but it
        enlarges maps of under 32 pixels a side, and shrinks a grid of over 80 megapixels.
    quality : int, default 90
        The quality of a .jpg or a .webp, from 1 to 100.
    colour : bool, default False
        Whether each three maps are the red, green and blue of one tile. A `cmap` overrides it in a grid.
        With `scale=(0, 1)` and `tile_size="full"`, a picture from `load` is written as it was.
    overwrite : bool, default False
        Whether to replace a file that exists. For a .tif, the .aux.xml, .ovr and .msk files that described
        the earlier one are removed too.

    Raises
    ------
    ConvtoolError
        If the extension is none of these, if the file exists and `overwrite` is false, if it cannot be
        written, if `maps` is not the maps of one image, if `colour` is set and C is not a multiple of 3, or
        if an option has a value that is not allowed. A photo of shape (H, W, 3) must be transposed first.

    Examples
    --------
    Four maps of 40x50 pixels make a grid of two by two tiles, with 4 pixels between them:

    >>> import numpy as np
    >>> from PIL import Image
    >>> import convtool
    >>> maps = np.random.default_rng(0).random((1, 4, 40, 50), np.float32)
    >>> convtool.save("maps.png", maps)
    >>> with Image.open("maps.png") as grid:
    ...     grid.height, grid.width
    (84, 104)

    An .npy keeps the exact values:

    >>> convtool.save("maps.npy", maps)
    >>> np.array_equal(convtool.load("maps.npy"), maps)
    True
    """
    path = os.fspath(path)
    values = as_images(maps).astype(np.float32, copy=False)
    file_format = _format_of(path)
    _check_one_image(values, colour)
    if os.path.isfile(path) and not overwrite:
        raise ConvtoolError(f"{path} already exists; pass overwrite=True to replace it")
    style = Style(
        scale=read_argument("scale", grammar.scale, scale, separator=":"),
        columns=read_optional("columns", grammar.whole, columns),
        gap=read_argument("gap", grammar.gap, gap),
        cmap=cmap,
        tile_size=read_argument("tile_size", grammar.tile_size, tile_size),
        quality=read_argument("quality", lambda text: grammar.whole(text, minimum=1, maximum=100), quality),
    )
    channels = Channels("colour" if colour else "maps")
    tiff_dialect = "ome" if is_ome_name(path) else "imagej"
    with workers_for_call() as workers, atomic_write(path, overwrite) as out:
        result = Result(from_array(values, workers, channels))
        write_result(out, result, file_format, style, recipe="", dialect=tiff_dialect)
    if file_format == "tif" and overwrite:
        remove_outdated(path)


def _megapixels(text: str) -> float:
    return math.inf if text == "inf" else grammar.positive(text)


def _format_of(path: str) -> str:
    extension = os.path.splitext(path)[1].lower()
    file_format = FORMAT_OF.get(extension, "")
    if file_format not in PICTURE_FORMATS:
        raise ConvtoolError(f"cannot tell a format from {path}; end it in .png, .jpg, .webp, .npy or .tif")
    return file_format


def _check_one_image(values: np.ndarray, colour: bool) -> None:
    image_count, map_count = values.shape[:2]
    if image_count > 1:
        raise ConvtoolError(
            f"a file holds one item's maps, and there are {image_count}; save maps[0], and so on"
        )
    if colour and map_count % 3:
        raise ConvtoolError(f"colour needs maps in threes, and there are {map_count}")
