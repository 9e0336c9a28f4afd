"""One input's results, written; and what is reported of them."""

import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.recipe import Job, Origin, Recipe, Wanted
from convtool.batch.resume import compared_with
from convtool.engine.maps import Maps, byte_count
from convtool.errors import ConvtoolError
from convtool.files import table
from convtool.files.atomic import atomic_write
from convtool.files.stamp import PLACES, stamped
from convtool.render.output import write_result
from convtool.render.scale import settled_rule
from convtool.terms import Shape

MOST_HELD_BYTES = 64 << 20  # a pipe's result waits in memory for its stamp; a larger one goes without


class Outcome(NamedTuple):
    origin: Origin
    outputs: Sequence[str] = ()
    error: str | None = None
    skipped: bool = False
    shape: Shape = ()
    details: dict[str, Any] | None = None  # for --json
    row: bytes = b""
    notes: Sequence[str] = ()


def open_output(path: str, overwrite: bool, folder: str = "") -> AbstractContextManager[BinaryIO]:
    if path == STANDARD_STREAM:
        return nullcontext(sys.stdout.buffer)
    return atomic_write(os.path.join(folder, path), overwrite)


def table_outcomes(recipe: Recipe, origins: Sequence[Origin], source: Maps) -> list[Outcome]:
    (result,) = recipe.model.evaluate(source, [recipe.wanted[0].name])
    vectors = result.whole().to_array().reshape(len(origins), -1)
    outcomes = []
    for origin, values in zip(origins, vectors, strict=True):
        details = None
        if recipe.statistics:
            details = _details(Statistics.of(values[None, None, None], means=True))
            if recipe.top:
                best = table.best(values, recipe.top)
                details["top"] = [{"class": index, "score": _plain(values[index])} for index in best]
            elif recipe.destination.table_path == STANDARD_STREAM:  # the JSON takes the table's place
                details["values"] = list(map(_plain, values))
        outcomes.append(
            Outcome(
                origin, shape=values.shape, details=details, row=table.row(str(origin), values, recipe.top)
            )
        )
    return outcomes


def write_outputs(recipe: Recipe, job: Job, frame: int, source: Maps, made_from: int) -> Outcome:
    written: list[str] = []
    try:
        return _write_each(recipe, job, frame, source, made_from, written)
    except ConvtoolError as error:
        return Outcome(job.origin(frame), written, error=str(error))


def _write_each(
    recipe: Recipe, job: Job, frame: int, source: Maps, made_from: int, written: list[str]
) -> Outcome:
    origin, outputs = job.origin(frame), list(recipe.outputs(job, frame, source.form))
    results = recipe.model.evaluate(source, [wanted.name for wanted, _ in outputs])
    notes, shape, details = [], source.shape, None
    for (wanted, paths), result in zip(outputs, results, strict=True):
        if recipe.statistics and wanted is outputs[-1][0]:
            result.measure_parts()
        splits, style = recipe.split and wanted.format != "csv", recipe.style
        if splits and style.scale == "shared":
            style = style._replace(scale=settled_rule(result, style.scale))
        too_large = byte_count(result.shape) > MOST_HELD_BYTES and recipe.destination.is_stream
        for index, (path, part) in enumerate(
            zip(paths, result.singles() if splits else [result], strict=True)
        ):
            if path not in job.existing:
                opening = open_output(path, recipe.overwrite, recipe.folder)
            elif wanted.format not in PLACES:
                opening = compared_with(path, recipe.folder)
            else:
                continue
            stamp = None if too_large else recipe.stamp(wanted, made_from, index)
            with opening as stream, stamped(stream, wanted.format, stamp) as out:
                if recipe.figure:
                    _write_figure(out, recipe, origin, source, wanted)
                elif wanted.format == "csv":
                    values = part.whole().to_array().reshape(-1)
                    out.write(
                        table.header(len(values), recipe.top) + table.row(str(origin), values, recipe.top)
                    )
                elif note := write_result(out, part, wanted.format, style, recipe.text(wanted.name)):
                    notes.append(f"{path}: {note}")
            if path not in job.existing:
                written.append(path)
        shape = result.shape
        if recipe.statistics and wanted is outputs[-1][0]:
            details = _details(result.statistics())
    if not written:
        return Outcome(origin, [path for _, paths in outputs for path in paths], skipped=True)
    return Outcome(origin, written, shape=shape, details=details, notes=notes)


def _write_figure(out: BinaryIO, recipe: Recipe, origin: Origin, source: Maps, wanted: Wanted) -> None:
    from convtool.render.figure import write_figure
    from convtool.render.panels import panels_for

    panels = panels_for(recipe.model, source, wanted.name, recipe.style)
    write_figure(out, wanted.format, os.path.basename(str(origin)), panels, recipe.top)


def _details(statistics: Statistics) -> dict[str, Any]:
    maps = zip(statistics.low[0], statistics.mean[0], statistics.high[0], strict=True)
    return {"maps": [dict(zip(("min", "mean", "max"), map(_plain, each), strict=True)) for each in maps]}


def _plain(value: np.floating) -> float | None:
    """The shortest number that gives the same float32. JSON has no NaN."""
    return float(str(np.float32(value))) if np.isfinite(value) else None
