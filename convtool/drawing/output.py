"""Writing a result as an array, a TIFF or a grid."""

from typing import BinaryIO

from convtool.drawing.grids.grid import write_lossy_grid, write_png_grid
from convtool.drawing.style import MAX_GRID_PIXELS, Style
from convtool.engine.maps import byte_count
from convtool.engine.result import Result
from convtool.files.encoders.npy import write_npy
from convtool.files.stack import Stack
from convtool.layers.channels import Take
from convtool.terms import as_maps, dimensions


def write_result(
    out: BinaryIO, result: Result, kind: str, style: Style, recipe: str, dialect: str = "imagej"
) -> str | None:
    """Write a result in the format `kind`, and return a note for the user if its tiles had to be shrunk.

    `kind` is npy, tif, png, jpg or webp. `recipe` is recorded in a PNG grid, and `dialect` applies to a TIFF.
    """
    if kind == "npy":
        write_npy(out, (1, *result.shape), result.blocks())
        return None
    if kind == "tif":
        _write_tiff(out, result, dialect)
        return None
    layout = style.layout(result.shape, result.channels, recipe)
    if kind == "png":
        write_png_grid(out, result, style, layout)
    else:
        write_lossy_grid(out, result, style, layout, kind)
    if layout.shrunk and style.tile_size == "auto":
        return (
            f"tiles shrunk from {dimensions(layout.shape[1:])} to {dimensions(layout.tile)} to keep the "
            f"grid under {MAX_GRID_PIXELS // 10**6} megapixels; --tile-size full keeps every pixel"
        )
    return None


def _write_tiff(out: BinaryIO, result: Result, dialect: str) -> None:
    from convtool.files.encoders.tiff import tiff_output

    planes = distinct_planes(result)
    with tiff_output(out, dialect, byte_count(planes.shape)) as output:
        output.write_maps(Stack([0]), as_maps(planes.shape), result.channels, planes.blocks())


def distinct_planes(result: Result) -> Result:
    """Return the result without repeated planes. A grey picture is held as three equal ones."""
    if result.channels.kind != "grey":
        return result
    return result.then([Take(range(0, result.map_count, 3))])
