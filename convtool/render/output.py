"""A result in the format that was asked for."""

from typing import BinaryIO

from convtool.engine.maps import as_maps
from convtool.files.array_output import write_npy, write_tiff
from convtool.models.result import Result
from convtool.render.grid import write_grid
from convtool.render.style import MOST_PIXELS, Style
from convtool.terms import dimensions


def write_result(out: BinaryIO, result: Result, kind: str, style: Style, recipe: str) -> str | None:
    """Returns a note, if there is something that the user should know."""
    if kind == "npy":
        write_npy(out, result.shape, result.blocks())
    elif kind == "tif":
        write_tiff(out, as_maps(result.shape), result.blocks())
    elif (layout := write_grid(out, result, style, recipe)).shrunk and style.tile_size == "auto":
        return (
            f"tiles shrunk from {dimensions(layout.shape[1:])} to {dimensions(layout.tile)} to keep the "
            f"grid under {MOST_PIXELS // 10**6} megapixels; --tile-size full keeps every pixel"
        )
    return None
