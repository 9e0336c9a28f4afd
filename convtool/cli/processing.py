"""The one code path of the commands that take images: check the options, plan, run, report."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress

import numpy as np

from convtool.batch import plan
from convtool.batch.inputs import STANDARD_STREAM, gather, listed_names
from convtool.batch.recipe import Job, Recipe
from convtool.batch.running import Executor, OneAtATime, ThreadedExecutor, run_jobs, suits_processes
from convtool.channels import Form
from convtool.cli.messages import InputFailed, as_failure, complain
from convtool.cli.options import Options
from convtool.cli.recipe import recipe_of
from convtool.cli.reporting import print_plan, report
from convtool.cores import usable_cores
from convtool.engine import memory
from convtool.errors import ConvtoolError, about, needing_extra
from convtool.network.model import Model


def process(
    command: str, model: Model, options: Options, also_read: Sequence[str] = (), hint: str = ""
) -> int:
    """`hint` is for someone at a terminal whose first input is a photo."""
    memory.retain_freed_strips()
    recipe = recipe_of(command, model, options)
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
    if command in ("apply", "heatmap") or any(
        options.get(key) is not None for key in ("net", "then", "maps")
    ):
        _require_a_fit(recipe.check, recipe, jobs)
    elif options.get("kernels"):
        _require_a_fit(model.check_first_layer, recipe, jobs)
    if options.get("labels") and (ranking := recipe.ranking):
        last = recipe.wanted[-1].name
        _require_a_fit(
            lambda form: ranking.scores(np.zeros(model.stages(form, last)[-1].shape)), recipe, jobs
        )
    if hint and sys.stderr.isatty() and not options["quiet"]:
        with suppress(ConvtoolError, OSError, IndexError):
            if plan.input_form(jobs[0].file, 0, recipe).channels.is_picture:
                complain(hint)
    for path in () if options["quiet"] else leftovers:
        complain(
            f"{path} is named like this run's outputs, but is none of them; an earlier run may have left it"
        )
    if options["dry_run"]:
        return print_plan(recipe, jobs, options["json"])
    starting = _executor(recipe, jobs, options)
    with as_failure(), starting as executor:
        return report(run_jobs(executor, jobs, options["fail_fast"]), recipe, jobs, options)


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


def _require_a_fit(check: Callable[[Form], object], recipe: Recipe, jobs: Sequence[Job]) -> None:
    """A network or a bank that fits none of the inputs is a mistake in the command, to be named once."""
    mistake = None
    for job in jobs:
        try:
            form = plan.input_form(job.file, job.frames[0], recipe)
        except (ConvtoolError, OSError):
            continue
        try:
            check(form)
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

        import logging

        logging.disable()  # Dask logs what convtool reports in its own words
        return connect(options["cluster"], recipe)
    # To stop at the first failure, no later input may have started.
    if len(jobs) == 1 or workers == 1 or options["fail_fast"]:
        return nullcontext(OneAtATime(recipe, workers))
    if suits_processes(jobs, workers):
        from convtool.batch.forked import fork_workers

        return fork_workers(recipe, workers)
    return closing(ThreadedExecutor(recipe, workers))
