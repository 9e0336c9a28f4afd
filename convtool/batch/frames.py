"""One frame's results, written as maps, figures or the picture itself."""

import os
from collections.abc import Callable
from functools import cache
from typing import BinaryIO

from convtool.arithmetic.scores import require_rankable
from convtool.batch.open_input import OpenInput
from convtool.batch.outcome import Outcome, details_of
from convtool.batch.recipe import Wanted
from convtool.batch.writing import Files
from convtool.drawing.choosing import chosen
from convtool.drawing.grids.overlay import overlaid
from convtool.drawing.output import write_result
from convtool.drawing.scale import resolve_rule
from convtool.drawing.style import Style
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.engine.workers import Workers
from convtool.files import loading
from convtool.files.encoders import table
from convtool.files.picture import Picture
from convtool.files.preparing import Loading


def write_picture(files: Files, source: OpenInput, frame: int, picture: Picture, workers: Workers) -> Outcome:
    from convtool.files.encoders.photos import write_photo  # Only `apply` needs these.
    from convtool.pictures.storage import Target, loses_digits

    ((wanted, (path,)),), recipe = files.outputs, files.recipe
    is_rounded = loses_digits(loading.with_nodata(picture, recipe.loading))
    target = Target(wanted.format, recipe.keep_metadata, loses_digits=is_rounded)
    picture = source.filtered(frame, picture, target, workers)
    with files.open(wanted, path, 0, picture.samples.shape) as out:
        write_photo(out, wanted.format, picture, recipe.style.quality, workers)
    return files.outcome(picture.samples.shape[1:], None)


def write_maps(files: Files, picture: Picture, workers: Workers) -> Outcome:
    recipe, details = files.recipe, None
    source = loading.to_maps(picture, recipe.loading, workers)
    as_seen = cache(lambda: loading.to_maps(picture, Loading(nodata=recipe.loading.nodata), workers))
    results = recipe.results(source, [wanted.name for wanted, _ in files.outputs])
    for (wanted, paths), everything in zip(files.outputs, results, strict=True):
        result, style = (
            everything if recipe.shows_stages else chosen(everything, recipe.style.maps),
            recipe.style,
        )
        if is_reported := recipe.statistics and wanted is files.outputs[-1][0]:
            result.measure_parts()
        if remark := recipe.remark_on(everything):
            files.notes.append(f"{files.origin}: {remark}")
        splits = recipe.split and wanted.format != "csv"
        if splits and style.scale == "shared":
            style = style._replace(scale=resolve_rule(result, style.scale))
        for index, (path, part) in enumerate(
            zip(paths, result.singles() if splits else [result], strict=True)
        ):
            if files.is_done(wanted, path):
                continue
            with files.open(wanted, path, index, part.shape) as out:
                if recipe.shows_stages:
                    _write_stages(out, files, source, wanted, result)
                elif note := _write_stage(out, files, part, wanted, style, as_seen):
                    files.notes.append(f"{path}: {note}")
        if is_reported:
            names = result.channels.labels(result.map_count) if len(result.shape) == 3 else ()
            details = details_of(result.statistics(), names)
    return files.outcome(result.shape, details)


def _write_stage(
    out: BinaryIO, files: Files, result: Result, wanted: Wanted, style: Style, picture: Callable[[], Maps]
) -> str | None:
    recipe, name = files.recipe, str(files.origin)
    if wanted.format != "csv":
        result, style = overlaid(result, picture(), style) if style.overlay else (result, style)
        return write_result(out, result, wanted.format, style, recipe.text(wanted.name))
    (values,) = result.whole().to_array()
    if len(result.shape) == 1:
        out.write(table.header(values.size, recipe.ranking) + table.row(name, values.ravel(), recipe.ranking))
    else:
        out.write(table.map_header(result.channels.labels(len(values))))
        out.writelines(table.map_rows(name, values))
    return None


def _write_stages(out: BinaryIO, files: Files, source: Maps, wanted: Wanted, result: Result) -> None:
    recipe, title = files.recipe, os.path.basename(str(files.origin))
    heat = result if recipe.heatmap else None
    subject = recipe.model, source, wanted.name, recipe.style, recipe.loading
    top = recipe.ranking.top if recipe.ranking else None
    if top:
        require_rankable(result.whole().to_array())
    if wanted.format == "html":
        from convtool.drawing.page.writing import write_page

        write_page(out, title, *subject, top, heat)
        return
    from convtool.drawing.figures.figure import write_figure
    from convtool.drawing.figures.panels import panels_for

    panels, note = panels_for(*subject, top, recipe.only)
    write_figure(out, wanted.format, f"{title} ({note})" if note else title, panels, recipe.style.quality)
