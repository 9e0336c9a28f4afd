"""Build a run's recipe from a command's options, and refuse options that do not go together."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from convtool.batch.destination import FOR_FIGURES, FOR_MAPS, Formats, choose_destination
from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.product import Product
from convtool.batch.recipe import Recipe, choose_stages
from convtool.cli.building import loading_for, style_of
from convtool.cli.options import BatchOptions, DrawingOptions, LoadingOptions
from convtool.errors import ConvtoolError
from convtool.terms import DEFAULT_GAP, GRID_FORMATS, Strongest

if TYPE_CHECKING:
    from convtool.files.encoders.table import Ranking


def build_recipe(
    product: Product,
    suffix: str,
    batch: BatchOptions,
    loading: LoadingOptions,
    drawing: DrawingOptions,
    *,
    formats: Formats = FOR_MAPS,
    stages: Sequence[str] = (),
    figure_stages: Sequence[str] = (),
    is_flat: bool = False,
    ranking: "Ranking | None" = None,
) -> Recipe:
    """Return the recipe that writes a product to files named `{stem}_{suffix}`, or as `-o` says.

    `stages` are those to write, in the model's order, if not its output. `is_flat` says that the last of them
    is a flat vector, whose best classes `ranking` may list. A figure shows `figure_stages`, or else all.
    """
    network = product.model.network
    is_one_vector = is_flat and len(stages) < 2
    destination = choose_destination(
        batch.output,
        batch.format,
        suffix,
        FOR_FIGURES if drawing.figure else formats,
        is_one_vector,
        _may_have_several_inputs(batch),
    )
    last = stages[-1] if stages else network.output
    shows_stages = drawing.figure or destination.format == "html"
    if ranking and not is_flat:
        raise ConvtoolError(f"--top ranks a flat result, and {last} is maps; add `flatten`, or drop --top")
    if is_one_vector and not shows_stages and (drawing.maps or drawing.overlay):
        raise ConvtoolError(
            f"--maps and --overlay are for maps, and {last} is flat; choose a stage with --layer"
        )
    recipe = Recipe(
        product,
        style=style_of(drawing, batch.quality),
        loading=loading_for(product.model, loading),
        destination=destination,
        stages=choose_stages(network, stages, destination, in_one_file=shows_stages),
        frame=loading.frame,
        split=drawing.split,
        figure=drawing.figure,
        figure_stages=tuple(figure_stages) if drawing.figure else (),
        ranking=ranking,
        reports_statistics=batch.json,
        overwrite=batch.overwrite,
        skip_existing=batch.skip_existing,
    )
    if conflict := _first_conflict(recipe, on_cluster=bool(batch.cluster)):
        raise ConvtoolError(conflict)
    return recipe


def _may_have_several_inputs(batch: BatchOptions) -> bool:
    return len(batch.inputs) != 1 or bool(batch.files_from) or os.path.isdir(batch.inputs[0])


def _first_conflict(recipe: Recipe, on_cluster: bool) -> str | None:
    destination, style = recipe.destination, recipe.style
    is_csv = destination.format == "csv"
    is_binary_on_stdout = destination.path == STANDARD_STREAM and not (destination.is_table and is_csv)
    if recipe.overwrite and recipe.skip_existing:
        return "--overwrite and --skip-existing exclude each other"
    if recipe.split and recipe.shows_stages:
        return "--split writes a file for each map, and --figure or a page one for all; choose one"
    if recipe.shows_stages and (style.tile_size != "auto" or style.gap != DEFAULT_GAP):
        return "--tile-size and --gap are for grids; a figure or a page sizes its own tiles"
    if destination.format == "html" and style.columns:
        return "--columns is for grids and figures; a page fits its tiles to the screen"
    if recipe.ranking and not (recipe.shows_stages or (is_csv and len(recipe.stages) == 1)):
        return "--top gives a table of one layer; write CSV, or add --figure"
    if style.overlay and (recipe.shows_stages or destination.format not in GRID_FORMATS):
        return "--overlay draws a grid, as .png, .jpg or .webp"
    if destination.is_table and recipe.split:
        return "--split writes a file for each map, and a table has them all; choose one"
    if destination.is_table and len(recipe.stages) > 1:
        return "a table holds one layer; name one, or put {stem} in -o"
    if destination.is_table and isinstance(style.maps, Strongest):
        return "the strongest maps differ from input to input, and a table's columns cannot; number them"
    if recipe.reports_statistics and destination.path == STANDARD_STREAM:
        return "--json and -o - both need standard output; name an output file"
    if on_cluster and is_binary_on_stdout and not destination.is_table:
        return "workers on a cluster cannot write to standard output; name a folder"
    if is_binary_on_stdout and sys.stdout.isatty():
        return "standard output is a terminal; pipe it on, or name a file with -o"
    return None
