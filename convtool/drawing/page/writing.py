"""The page: the template, with its style, its script and the network's numbers inside."""

import base64
import html
import io
import json
import math
from importlib.resources import files
from string import Template
from typing import BinaryIO

from PIL import Image

from convtool.channels import Placement
from convtool.drawing.classes import Classes, classes_of
from convtool.drawing.page.content import (
    WORKED_SIDE,
    is_shared,
    kernel_content,
    omissions,
    stage_content,
    working_content,
)
from convtool.drawing.page.packing import Json, allowances, encoded
from convtool.drawing.stages import ShownStage, representative_stages, shown_stages, stages_of
from convtool.drawing.style import Style, palette
from convtool.drawing.views import DIVERGING, MISSING, photo_of, view_of
from convtool.engine import storing
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.files.preparing import Loading
from convtool.layers.stage import Stage
from convtool.network.model import Model
from convtool.terms import Shape, as_maps

MOST_STAGES, MOST_LARGE_STAGES = 200, 16  # a large stage is computed anew from the last small one
MOST_MAPS, MOST_MAPS_IN_ALL, MAP_VALUES = 512, 24_000, 500_000
KERNEL_BYTES, WORKING_BYTES = 1_200_000, 1_200_000
PHOTO_VALUES, LARGEST_PNG = 3 * 1_000_000, 256 * 256
HEAT, SHOWN_CLASSES = "inferno", 5
SCRIPTS = ("numbers.js", "drawing.js", "working.js", "page.js")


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
    """`heat` is one more stage, of one map, which the page opens on and lays over the input."""
    content: Json = {"photo": _photo(source, loading), "missing": MISSING}
    content |= _network(model, source, last, style, top)
    if heat:
        content["stages"].append(_heat_stage(heat, source))
    names = sorted({"gray", DIVERGING, HEAT, *(stage["palette"] for stage in content["stages"])})
    content["palettes"] = {name: encoded(palette(name), "<u1") for name in names}
    is_small = max(source.shape[1:]) <= WORKED_SIDE
    content["shared"] = is_small if style.scale == "auto" else is_shared(style)
    content |= {"diverging": DIVERGING, "heat": HEAT}
    page = Template(_asset("page.html")).substitute(
        title=html.escape(title),
        style=_asset("page.css"),
        script="\n".join(map(_asset, SCRIPTS)),
        # With no `<`, no name can close the element that holds them.
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
    out.write(page.encode(errors="replace"))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _network(model: Model, source: Maps, last: str, style: Style, top: int | None) -> Json:
    stages = stages_of(model, source, last)
    is_small = all(storing.is_small(stage.shape) for stage in stages)
    visited = representative_stages(stages, MOST_STAGES if is_small else MOST_LARGE_STAGES)
    shapes = [source.shape, *(stage.shape for stage in visited)]
    is_crowded = sum(min(MOST_MAPS, as_maps(shape)[0]) for shape in shapes) > MOST_MAPS_IN_ALL
    most = MOST_MAPS_IN_ALL // len(shapes) if is_crowded else MOST_MAPS
    kernel_room = KERNEL_BYTES // max(1, sum(stage.cost.weights_per_filter > 0 for stage in visited))
    working_room, contents = WORKING_BYTES, list[Json]()
    allowed = allowances([_value_count(shape, most) for shape in shapes])
    for stop, (values, width) in zip(shown_stages(model, source, visited), allowed, strict=True):
        is_input = bool(stages) and not contents
        view = view_of(stop.result, most, values, None if is_input else style.maps)
        content = stage_content(stop, view, width, Style() if is_input else style, source.shape)
        content["kernels"] = kernel_content(stop, view.numbers, kernel_room)
        content["omissions"] = omissions(stop, view, content)
        if (working := working_content(stop, view.numbers)) and (size := len(str(working))) <= working_room:
            content["working"], working_room = working, working_room - size
        contents.append(content)
    classes = classes_of(model, stop)
    if classes and len(classes.names) == stop.stage.shape[0]:
        contents[-1]["units"] = classes.names
    return {"stages": contents, "stageCount": len(stages), "classes": classes and _best(classes, top)}


def _value_count(shape: Shape, most_maps: int) -> int:
    count, *size = as_maps(shape)
    return min(count, most_maps) * min(math.prod(size), MAP_VALUES)


def _best(classes: Classes, top: int | None) -> Json:
    best = classes.best(min(top or SHOWN_CLASSES, 100))
    return {
        "note": classes.note,
        "best": [[classes.names[at], float(classes.probabilities[at])] for at in best],
    }


def _heat_stage(heat: Result, source: Maps) -> Json:
    # Both are placed on the picture as it was stored, and the page shows it as it was prepared.
    (top, left), (down, across) = source.channels.placement
    placement = Placement((-top / down, -left / across), (1 / down, 1 / across)).then(heat.channels.placement)
    stage = Stage("heat map", source.shape, heat.shape, placement=placement)
    stop = ShownStage(stage, heat, settings=f"for {heat.channels.labels(1)[0]}")
    view = view_of(stop.result, 1, MAP_VALUES // 4)
    content = stage_content(stop, view, 4, Style(cmap=HEAT), source.shape) | {"kernels": None}
    return content | {"omissions": omissions(stop, view, content), "isHeat": True}


def _photo(source: Maps, loading: Loading) -> str:
    view = view_of(Result(source), 16, PHOTO_VALUES, colour=source.channels.is_picture)
    picture, file = Image.fromarray(photo_of(view, loading)), io.BytesIO()
    kind = "png" if picture.width * picture.height <= LARGEST_PNG or max(picture.size) > 60_000 else "jpeg"
    picture.save(file, kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
