"""The page: the template, with its style, its scripts and the network's numbers inside."""

import base64
import html
import io
import json
from importlib.resources import files
from string import Template
from typing import BinaryIO

from PIL import Image

from convtool.drawing.colours import DIVERGING, MISSING, photo_of
from convtool.drawing.page.content import MAX_ARITHMETIC_SIDE, shares_scale
from convtool.drawing.page.network_content import HEAT_CMAP, heat_content, network_content
from convtool.drawing.page.packing import Json, encoded
from convtool.drawing.style import Style, palette
from convtool.drawing.views import view_of
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.files.preparing import Loading
from convtool.network.model import Model

SCRIPTS = ("numbers.js", "drawing.js", "arithmetic.js", "page.js")

MAX_PHOTO_VALUES = 3 * 1_000_000
MAX_PHOTO_CHANNELS = 16  # An input that is no picture is shown as the mean of this many channels at most.
MAX_PNG_PIXELS = 256 * 256
MAX_JPEG_SIDE = 60_000  # The format allows little more.
JPEG_QUALITY = 88


def write_page(
    out: BinaryIO,
    title: str,
    model: Model,
    source: Maps,
    last: str,
    style: Style,
    loading: Loading,
    top: int | None = None,
    heat: Result | None = None,
) -> None:
    """Write the page of the stages from the input to `last`.

    `heat` is one more stage, of one map, which the page opens on and lays over the input.
    """
    content: Json = {"photo": _photo_url(source, loading), "missing": MISSING}
    content |= network_content(model, source, last, style, top)
    if heat:
        content["stages"].append(heat_content(heat, source))
    cmaps = {"gray", DIVERGING, HEAT_CMAP, *(stage["palette"] for stage in content["stages"])}
    content |= {
        "palettes": {name: encoded(palette(name), "<u1") for name in sorted(cmaps)},
        "shared": _opens_on_shared_scale(source, style),
        "diverging": DIVERGING,
        "heat": HEAT_CMAP,
    }
    out.write(_filled_template(title, content).encode(errors="replace"))


def _opens_on_shared_scale(source: Maps, style: Style) -> bool:
    if style.scale == "auto":
        return max(source.shape[1:]) <= MAX_ARITHMETIC_SIDE
    return shares_scale(style)


def _filled_template(title: str, content: Json) -> str:
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        style=_asset("page.css"),
        script="\n".join(map(_asset, SCRIPTS)),
        # With no `<`, no name can close the element that holds the content.
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _photo_url(source: Maps, loading: Loading) -> str:
    """Return the input as a picture in a data URL."""
    view = view_of(Result(source), MAX_PHOTO_CHANNELS, MAX_PHOTO_VALUES, colour=source.channels.is_picture)
    picture = Image.fromarray(photo_of(view, loading))
    is_small = picture.width * picture.height <= MAX_PNG_PIXELS
    kind = "png" if is_small or max(picture.size) > MAX_JPEG_SIDE else "jpeg"
    file = io.BytesIO()
    picture.save(file, kind, quality=JPEG_QUALITY)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
