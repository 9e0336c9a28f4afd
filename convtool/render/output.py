"""A result in the format that was asked for."""

from typing import BinaryIO

from convtool.engine.result import Result
from convtool.files.array_output import write_npy, write_tiff
from convtool.render.grid import write_png_grid
from convtool.render.style import MOST_PIXELS, Style
from convtool.terms import as_maps, dimensions


def write_result(out: BinaryIO, result: Result, kind: str, style: Style, recipe: str) -> str | None:
    """Returns a note, if there is something that the user should know."""
    if kind == "npy":
        write_npy(out, result.shape, result.blocks())
    elif kind == "tif":
        write_tiff(out, as_maps(result.shape), result.blocks())
    else:
        return _write_grid(out, result, style, recipe)
    return None


def _write_grid(out: BinaryIO, result: Result, style: Style, recipe: str) -> str | None:
    layout = style.layout(result.shape, result.channels, recipe)
    write_png_grid(out, result, style, layout)
    if layout.shrunk and style.tile_size == "auto":
        return (
            f"tiles shrunk from {dimensions(layout.shape[1:])} to {dimensions(layout.tile)} to keep the "
            f"grid under {MOST_PIXELS // 10**6} megapixels; --tile-size full keeps every pixel"
        )
    return None
