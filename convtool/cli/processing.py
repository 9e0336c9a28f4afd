"""The one code path of the commands that take images: check the options, plan, run, report."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext

from convtool.batch import plan
from convtool.batch.destination import choose_destination
from convtool.batch.inputs import STANDARD_STREAM, gather, listed_names
from convtool.batch.recipe import Job, Recipe, choose_stages
from convtool.batch.running import Executor, OneAtATime, ThreadedExecutor, run_jobs, suits_processes
from convtool.channels import Channels
from convtool.cli.building import loading_of, style_of
from convtool.cli.messages import InputFailed, as_failure, complain
from convtool.cli.options import Options
from convtool.cli.reporting import print_plan, report
from convtool.cores import usable_cores
from convtool.engine import memory
from convtool.errors import ConvtoolError, about, needing_extra
from convtool.models.blueprint import Blueprint
from convtool.models.model import Model
from convtool.terms import Shape


def process(command: str, model: Model, options: Options, also_read: Sequence[str] = ()) -> int:
    logging.disable()  # tifffile and Dask log what convtool reports in its own words
    memory.retain_freed_strips()
    recipe = _recipe(command, model, options)
    listing = options["files_from"] or (
        STANDARD_STREAM if options["null"] and not options["inputs"] else None
    )
    inputs = gather(_names(options, listing), options["recursive"], sys.stdin.buffer)
    jobs, leftovers = plan.plan(inputs, recipe, options["frame"], [*also_read, *filter(None, [listing])])
    if not jobs and listing is None:
        raise InputFailed(
            f"no images in {', '.join(options['inputs'])}"
            + "; -r takes subfolders too" * (not options["recursive"])
        )
    if options.get("net") is not None:
        _require_a_fit(model.check, recipe, jobs)
    elif options.get("kernels") and isinstance(model, Blueprint):
        _require_a_fit(model.check_weights, recipe, jobs)
    for path in () if options["quiet"] else leftovers:
        complain(
            f"{path} is named like this run's outputs, but is none of them; an earlier run may have left it"
        )
    if options["dry_run"]:
        return print_plan(recipe, jobs, options["json"])
    starting = _executor(recipe, jobs, options)
    with as_failure(), starting as executor:
        return report(run_jobs(executor, jobs, options["fail_fast"]), recipe, jobs, options)


def _recipe(command: str, model: Model, options: Options) -> Recipe:
    layer, top, figure = options.get("layer"), options.get("top"), options["figure"]
    layer = layer if layer in (None, "all") else model.resolve(layer)
    last = model.final_name() if layer in (None, "all") else layer
    flat = model.is_flat(last) and layer != "all"
    destination = choose_destination(command, options["output"], options["format"], flat, figure)
    to_stdout = destination.path == STANDARD_STREAM and not destination.is_table
    if options["overwrite"] and options["skip_existing"]:
        raise ConvtoolError("--overwrite and --skip-existing exclude each other")
    if options["split"] and figure:
        raise ConvtoolError("--split writes a file for each map, and --figure one for all; choose one")
    if top and not model.is_flat(last):
        raise ConvtoolError(f"--top ranks a flat result, and {last} is maps; add `flatten`, or drop --top")
    if top and not (destination.format == "csv" or figure):
        raise ConvtoolError("--top gives a table of one layer; write CSV, or add --figure")
    if options["split"] and destination.is_table:
        raise ConvtoolError("--split is for maps, and a table has none")
    if options["json"] and destination.path == STANDARD_STREAM:
        raise ConvtoolError("--json and -o - both need standard output; name an output file")
    if options["cluster"] and to_stdout:
        raise ConvtoolError("workers on a cluster cannot write to standard output; name a folder")
    if to_stdout and sys.stdout.isatty():
        raise ConvtoolError("standard output is a terminal; pipe it on, or name a file with -o")
    wanted = choose_stages(model, layer, destination, figure)
    switches = {key: options[key] for key in ("split", "figure", "overwrite", "skip_existing")}
    loading, style = loading_of(options, model), style_of(options)
    return Recipe(model, loading, style, destination, wanted, top=top, statistics=options["json"], **switches)


def _names(options: Options, listing: str | None) -> list[str]:
    names = list(options["inputs"])
    if not names and listing is None:
        raise ConvtoolError("no input; name an image, a folder, or - for standard input")
    if [*names, listing].count(STANDARD_STREAM) > 1:
        raise ConvtoolError("standard input can be read only once")
    if listing is not None:
        with (
            about(listing),
            nullcontext(sys.stdin.buffer) if listing == STANDARD_STREAM else open(listing, "rb") as stream,
        ):
            names += listed_names(stream.read(), options["null"])
    return names


def _require_a_fit(check: Callable[[Shape, Channels], object], recipe: Recipe, jobs: Sequence[Job]) -> None:
    """A network or a bank that fits none of the inputs is a mistake in the command, to be named once."""
    mistake = None
    for job in jobs:
        try:
            form = plan.input_form(job.file, job.frames[0], recipe)
        except (ConvtoolError, OSError):
            continue
        try:
            check(*form)
        except ConvtoolError as error:
            mistake = mistake or error
        else:
            return
    if mistake:
        raise mistake


def _executor(recipe: Recipe, jobs: Sequence[Job], options: Options) -> AbstractContextManager[Executor]:
    workers = options["jobs"] or usable_cores()
    if options["cluster"] is not None:
        with about("--cluster"), needing_extra("cluster"):
            from convtool.batch.cluster import connect

        return connect(options["cluster"], recipe)
    # To stop at the first failure, no later input may have started.
    if len(jobs) == 1 or workers == 1 or options["fail_fast"]:
        return nullcontext(OneAtATime(recipe, workers))
    if suits_processes(jobs, workers):
        from convtool.batch.forked import fork_workers

        return fork_workers(recipe, workers)
    return closing(ThreadedExecutor(recipe, workers))
