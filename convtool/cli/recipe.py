"""From parsed options to a run's recipe. Options that do not go together are refused here."""

import os
import sys

from convtool.batch.destination import choose_destination
from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.recipe import Recipe, choose_stages
from convtool.cli.building import loading_of, style_of
from convtool.cli.options import Options
from convtool.errors import ConvtoolError
from convtool.files.encoders.table import Ranking
from convtool.network.model import Model
from convtool.terms import DEFAULT_GAP, GRID_FORMATS, Strongest


def recipe_of(command: str, model: Model, options: Options) -> Recipe:
    layers, figure, top = (
        options["outputs"] if "outputs" in options else model.network.resolve(options.get("layers") or ()),
        bool(options.get("figure")),
        options.get("top"),
    )
    last = layers[-1] if layers else model.network.output
    flat, inputs = command not in ("apply", "heatmap") and model.network.is_flat(last), options["inputs"]
    several = len(inputs) != 1 or bool(options["files_from"]) or os.path.isdir(inputs[0])
    destination = choose_destination(
        command, options["output"], options["format"], flat and len(layers) < 2, figure, several
    )
    if top and not flat:
        raise ConvtoolError(f"--top ranks a flat result, and {last} is maps; add `flatten`, or drop --top")
    shows_stages = figure or destination.format == "html"
    if flat and len(layers) < 2 and not shows_stages and (options.get("maps") or options.get("overlay")):
        raise ConvtoolError(
            f"--maps and --overlay are for maps, and {last} is flat; choose a stage with --layer"
        )
    style = style_of(options)
    if command == "heatmap" and destination.format in GRID_FORMATS:
        style = style._replace(overlay=True, scale=(0, 1))
    recipe = Recipe(
        model,
        loading_of(options, model),
        style,
        destination,
        choose_stages(model, layers, destination, shows_stages),
        ranking=Ranking(top, model.class_names(last), model.network.gives_probabilities(last))
        if top
        else None,
        statistics=options["json"],
        split=bool(options.get("split")),
        figure=figure,
        only=tuple(layers) if figure and "all" not in (options.get("layers") or ()) else (),
        keep_metadata=bool(options.get("keep_metadata")),
        overwrite=options["overwrite"],
        skip_existing=options["skip_existing"],
        heatmap=options.get("heatmap"),
    )
    if problem := _clash(recipe, options):
        raise ConvtoolError(problem)
    return recipe


def _clash(recipe: Recipe, options: Options) -> str | None:
    destination, style = recipe.destination, recipe.style
    to_stdout = destination.path == STANDARD_STREAM and not (
        destination.is_table and destination.format == "csv"
    )
    if recipe.overwrite and recipe.skip_existing:
        return "--overwrite and --skip-existing exclude each other"
    if recipe.split and recipe.shows_stages:
        return "--split writes a file for each map, and --figure or a page one for all; choose one"
    if recipe.shows_stages and (style.tile_size != "auto" or style.gap != DEFAULT_GAP):
        return "--tile-size and --gap are for grids; a figure or a page sizes its own tiles"
    if destination.format == "html" and style.columns:
        return "--columns is for grids and figures; a page fits its tiles to the screen"
    if recipe.ranking and not (
        recipe.shows_stages or (destination.format == "csv" and len(recipe.wanted) == 1)
    ):
        return "--top gives a table of one layer; write CSV, or add --figure"
    if style.overlay and (recipe.shows_stages or destination.format not in GRID_FORMATS):
        return "--overlay draws a grid, as .png, .jpg or .webp"
    if destination.is_table and recipe.split:
        return "--split writes a file for each map, and a table has them all; choose one"
    if destination.is_table and len(recipe.wanted) > 1:
        return "a table holds one layer; name one, or put {stem} in -o"
    if destination.is_table and isinstance(style.maps, Strongest):
        return "the strongest maps differ from input to input, and a table's columns cannot; number them"
    if recipe.statistics and destination.path == STANDARD_STREAM:
        return "--json and -o - both need standard output; name an output file"
    if options["cluster"] and to_stdout and not destination.is_table:
        return "workers on a cluster cannot write to standard output; name a folder"
    if to_stdout and sys.stdout.isatty():
        return "standard output is a terminal; pipe it on, or name a file with -o"
    return None
