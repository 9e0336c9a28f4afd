"""The product that writes stages of a model: as grids, arrays, tables, figures or pages."""

import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, BinaryIO, Self

from convtool.arithmetic.scores import require_rankable
from convtool.batch.outcome import Outcome, details_of
from convtool.batch.product import Product, Slices
from convtool.batch.recipe import Origin, OutputStage, Recipe
from convtool.batch.writing import OutputFiles
from convtool.drawing.choosing import chosen
from convtool.drawing.output import write_result
from convtool.drawing.scale import resolve_rule
from convtool.drawing.style import Style
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.engine.workers import Workers
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.files.preparing import Loading

if TYPE_CHECKING:
    from convtool.batch.stacks import InputStacks


class FeatureMaps(Product):
    """The maps, or the flat vectors, that a model gives at the recipe's stages."""

    def results(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        """Give these stages of some prepared images, in turn."""
        return self.model.results(source, names)

    def note_on_result(self, result: Result) -> str | None:
        """Return a line for the user, if the result would mislead without one."""
        return None

    def stage_over_input(self, result: Result) -> Result | None:
        """Return what a page adds to the model's own stages and lays over the input, if anything."""
        return None

    def fitted_to(self, slices: Slices, loading: Loading, workers: Workers) -> Self:
        fitted = copy(self)
        fitted.model = self.model.for_volume(lambda: (to_maps(each, loading, workers) for each in slices()))
        return fitted

    def write_frame(self, files: OutputFiles, picture: Picture, workers: Workers) -> Outcome:
        recipe = files.recipe
        source = to_maps(picture, recipe.loading, workers)
        backdrop = cache(lambda: to_maps(picture, Loading(nodata=recipe.loading.nodata), workers))
        stages = [stage for stage, _ in files.outputs]
        results = self.results(source, [stage.name for stage in stages])
        for (stage, paths), all_maps in zip(files.outputs, results, strict=True):
            result = all_maps if recipe.shows_stages else chosen(all_maps, recipe.style.maps)
            if recipe.reports_statistics and stage is stages[-1]:
                result.measure_parts()  # The statistics are then gathered as the result is written.
            if note := self.note_on_result(all_maps):
                files.notes.append(f"{files.origin}: {note}")
            if recipe.shows_stages:
                self._write_overview(files, stage, paths[0], source, result)
            else:
                _write_stage(files, stage, paths, result, backdrop)
        if not recipe.reports_statistics:
            return files.outcome(result.shape)
        return files.outcome(result.shape, details_of(result.statistics(), map_names(result)))

    def write_stacks(self, files: OutputFiles, stacks: "InputStacks") -> Outcome:
        from convtool.batch.map_stacks import MapStackWriter  # tifffile is slow to import.

        return MapStackWriter(self, files, stacks).write()

    def table_outcomes(
        self, recipe: Recipe, origins: Sequence[Origin], batch: Picture, workers: Workers
    ) -> list[Outcome]:
        from convtool.batch.tables import outcomes_with_rows

        (result,) = self.results(to_maps(batch, recipe.loading, workers), [recipe.stages[0].name])
        result = chosen(result, recipe.style.maps)
        return outcomes_with_rows(recipe, origins, result, map_names(result), self.note_on_result(result))

    def _write_overview(
        self, files: OutputFiles, last: OutputStage, path: str, source: Maps, result: Result
    ) -> None:
        """Write a page or a figure of the stages from the input to `last`, whose result is given."""
        if files.is_done(last, path):
            return
        recipe = files.recipe
        title = os.path.basename(str(files.origin))
        top = recipe.ranking.top if recipe.ranking else None
        subject = self.model, source, last.name, recipe.style, recipe.loading
        with files.open(last, path, 0, result.shape) as out:
            if top:
                require_rankable(result.whole().to_array())
            if last.format == "html":
                from convtool.drawing.page.writing import write_page

                write_page(out, title, *subject, top, self.stage_over_input(result))
            else:
                from convtool.drawing.figures.figure import write_figure
                from convtool.drawing.figures.panels import panels_for

                panels, note = panels_for(*subject, top, recipe.figure_stages)
                if note:
                    title = f"{title} ({note})"
                write_figure(out, last.format, title, panels, recipe.style.quality)


def map_names(result: Result) -> Sequence[str]:
    """Return the name of each map. A flat vector has none."""
    return () if len(result.shape) == 1 else result.channels.labels(result.map_count)


def _write_stage(
    files: OutputFiles, stage: OutputStage, paths: Sequence[str], result: Result, backdrop: Callable[[], Maps]
) -> None:
    """Write one stage to its file, or with `--split` to a file for each map."""
    recipe, style = files.recipe, files.recipe.style
    is_split = recipe.splits(stage)
    if is_split and style.scale == "shared":  # The scale is that of all the maps, not of each file's one.
        style = style._replace(scale=resolve_rule(result, style.scale))
    parts = result.singles() if is_split else [result]
    for index, (path, part) in enumerate(zip(paths, parts, strict=True)):
        if files.is_done(stage, path):
            continue
        with files.open(stage, path, index, part.shape) as out:
            if stage.format == "csv":
                from convtool.batch.tables import write_table_of_one

                write_table_of_one(out, files.origin, part, recipe.ranking)
            elif note := _write_grid_or_array(out, recipe, stage, part, style, backdrop):
                files.notes.append(f"{path}: {note}")


def _write_grid_or_array(
    out: BinaryIO,
    recipe: Recipe,
    stage: OutputStage,
    result: Result,
    style: Style,
    backdrop: Callable[[], Maps],
) -> str | None:
    """Write one file, and return any note for the user. `backdrop` gives the picture under an overlay."""
    if style.overlay:
        from convtool.drawing.grids.overlay import overlaid

        result, style = overlaid(result, backdrop(), style)
    return write_result(out, result, stage.format, style, recipe.text(stage.name))
