"""The one code path of the commands that take a batch of images: gather, plan, run and report."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext

from convtool.batch.inputs import STANDARD_STREAM, gather, listed_names
from convtool.batch.plan import Plan, plan
from convtool.batch.recipe import Job, Recipe
from convtool.batch.running import Executor, OneAtATime, ThreadedExecutor, run_jobs, suits_processes
from convtool.channels import Form
from convtool.cli.messages import InputFailed, as_failure, complain
from convtool.cli.options import BatchOptions
from convtool.cli.reporting import print_plan, report
from convtool.cores import usable_cores
from convtool.engine import memory
from convtool.errors import ConvtoolError, about, needing_extra

Check = Callable[[Form], object]
"""It raises an error unless an input of this form fits."""


def process(
    recipe: Recipe, batch: BatchOptions, checks: Sequence[Check] = (), photo_hint: str | None = None
) -> int:
    """Run a recipe on the inputs, and return the exit status.

    A check that no input passes shows a mistake in the command, which is then named once, before any work.
    `photo_hint` is printed for someone at a terminal whose first input is a photo.
    """
    memory.retain_freed_strips()
    jobs, leftovers = _plan(recipe, batch)
    if recipe.style.maps is not None:  # `--maps` may name a map that no input gives.
        checks = [recipe.check, *checks]
    for check in checks:
        _require_a_fit(check, recipe, jobs)
    if not batch.quiet:
        if photo_hint and sys.stderr.isatty() and _starts_with_photo(recipe, jobs):
            complain(photo_hint)
        for path in leftovers:
            complain(
                f"{path} is named like this run's outputs, but is none of them; "
                "an earlier run may have left it"
            )
    if batch.dry_run:
        return print_plan(recipe, jobs, batch.json)
    # This is outside `as_failure`, since a missing extra is a mistake of usage.
    starting = _executor(recipe, jobs, batch)
    with as_failure(), starting as executor:
        return report(run_jobs(executor, jobs, batch.fail_fast), recipe, jobs, batch)


def _plan(recipe: Recipe, batch: BatchOptions) -> Plan:
    list_path = batch.files_from or None
    if list_path is None and batch.null and not batch.inputs:
        list_path = STANDARD_STREAM
    inputs = gather(_input_names(batch, list_path), batch.recursive, sys.stdin.buffer)
    also_read = list(recipe.product.model.files)
    if list_path is not None:
        also_read.append(list_path)
    planned = plan(inputs, recipe, also_read)
    if not planned.jobs and list_path is None:
        advice = "" if batch.recursive else "; -r takes subfolders too"
        raise InputFailed(f"no images in {', '.join(batch.inputs)}{advice}")
    return planned


def _input_names(batch: BatchOptions, list_path: str | None) -> list[str]:
    """Return the names on the command line, and then those in the list."""
    names = list(batch.inputs)
    if not names and list_path is None:
        raise ConvtoolError("no input; name an image, a folder, or - for standard input")
    if [*names, list_path].count(STANDARD_STREAM) > 1:
        raise ConvtoolError("standard input can be read only once")
    if list_path is not None:
        with about(list_path):
            names += listed_names(_read_list(list_path), batch.null)
    return names


def _read_list(path: str) -> bytes:
    if path == STANDARD_STREAM:
        return sys.stdin.buffer.read()
    with open(path, "rb") as stream:
        return stream.read()


def _require_a_fit(check: Check, recipe: Recipe, jobs: Sequence[Job]) -> None:
    """Raise the first error of the check, unless some input passes it or none can be read."""
    first_error = None
    for job in jobs:
        try:
            form = recipe.input_form(job.file, job.frames[0])
        except (ConvtoolError, OSError):
            continue
        try:
            check(form)
        except ConvtoolError as error:
            first_error = first_error or error
        else:
            return
    if first_error:
        raise first_error


def _starts_with_photo(recipe: Recipe, jobs: Sequence[Job]) -> bool:
    try:
        return bool(jobs) and recipe.input_form(jobs[0].file, 0).channels.is_picture
    except (ConvtoolError, OSError):
        return False


def _executor(recipe: Recipe, jobs: Sequence[Job], batch: BatchOptions) -> AbstractContextManager[Executor]:
    if batch.cluster is not None:
        with about("--cluster"), needing_extra("cluster"):
            from convtool.batch.cluster import connect

        import logging

        logging.disable()  # Dask logs what convtool reports in its own words.
        return connect(batch.cluster, recipe)
    worker_count = batch.jobs or usable_cores()
    # To stop at the first failure, no later input may have started.
    if len(jobs) == 1 or worker_count == 1 or batch.fail_fast:
        return nullcontext(OneAtATime(recipe, worker_count))
    if suits_processes(jobs):
        from convtool.batch.forked import fork_workers

        return fork_workers(recipe, worker_count)
    return closing(ThreadedExecutor(recipe, worker_count))
