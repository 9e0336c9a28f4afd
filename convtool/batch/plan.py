"""Settle every name before any work: what is read, what is written, and whether anything would be lost."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from convtool.batch.destination import FRAME
from convtool.batch.inputs import STANDARD_STREAM, Input
from convtool.batch.leftovers import LeftoverFinder
from convtool.batch.paths import (
    ReadFiles,
    are_one_name,
    check_outdated_sidecars,
    check_single_output,
    check_standard_output,
    folded,
    identity_at,
    identity_of_file,
    real_path,
)
from convtool.batch.recipe import TINY_FILE_BYTES, Job, OutputStage, Recipe
from convtool.errors import ConvtoolError, describe, listing
from convtool.files.atomic import resolve_path
from convtool.files.formats import open_decoder
from convtool.files.loading import count_frames
from convtool.files.stamp import is_our_output, read_stamp

MAX_JOBS_PER_FILE = 64  # Each job opens the file anew, and walks to its first page.
CLASHES_SHOWN = 3

DirectoryEntry = tuple[int, str]
"""A file's identity and its folded path. A link to the file is another entry."""


class Output(NamedTuple):
    """One file that a job will write."""

    path: str
    job: Job
    stage: OutputStage


class Plan(NamedTuple):
    jobs: list[Job]
    leftovers: Sequence[str] = ()
    """Files that are named like the run's outputs, but are none of them."""


class _InputPlan(NamedTuple):
    source: Input
    jobs: list[Job]
    outputs: list[Output]
    leftovers: Sequence[str] = ()


def plan(inputs: Iterable[Input], recipe: Recipe, also_read: Sequence[str]) -> Plan:
    """Make the jobs of a run, or raise an error if an output would replace a file that it must not.

    `also_read` are the paths of the files other than images that the run reads.
    """
    sources = list(inputs)
    if recipe.destination.is_table:
        _check_table(recipe, ReadFiles(sources, also_read))
        return Plan([job for source in sources for job in _jobs_for(source, recipe)])

    plans = []
    for source in _without_repeats(sources, recipe):
        jobs = _jobs_for(source, recipe)
        plans.append(_InputPlan(source, jobs, list(outputs_of(jobs, recipe))))
    if recipe.destination.is_stream:
        _check_stream(len(_all_outputs(plans)), recipe, ReadFiles(sources, also_read))
        return Plan(_all_jobs(plans))

    finder = LeftoverFinder(recipe, (output.path for output in _all_outputs(plans)))
    plans = [each._replace(leftovers=list(finder.leftovers_of(each.jobs[0]))) for each in plans]
    plans = _without_earlier_outputs(plans)
    named = [source for source in sources if not source.is_scanned]
    protected = ReadFiles(named + [each.source for each in plans], also_read)
    existing = _check_outputs(_all_outputs(plans), recipe, protected)
    jobs = _all_jobs(plans)
    if recipe.skip_existing:
        jobs = _with_existing(jobs, existing, recipe)
    leftovers = (path for each in plans for path in each.leftovers if identity_at(path) not in protected)
    return Plan(jobs, list(dict.fromkeys(leftovers)))


def _all_jobs(plans: Iterable[_InputPlan]) -> list[Job]:
    return [job for each in plans for job in each.jobs]


def _all_outputs(plans: Iterable[_InputPlan]) -> list[Output]:
    return [output for each in plans for output in each.outputs]


def outputs_of(jobs: Iterable[Job], recipe: Recipe) -> Iterator[Output]:
    """Give every file that these jobs will write."""
    for job in jobs:
        if job.error:
            continue
        for frame in job.frames:
            form = None
            if recipe.split:  # The number of files then depends on the input.
                try:
                    form = recipe.input_form(job.file, frame)
                    recipe.check(form)
                except (ConvtoolError, OSError):
                    continue  # The job will fail in the same way, and say why.
            for stage, paths in recipe.outputs(job, frame, form):
                yield from (Output(path, job, stage) for path in paths)


def _jobs_for(source: Input, recipe: Recipe) -> list[Job]:
    destination, frame = recipe.destination, recipe.frame
    if destination.is_table and frame is None and source.size < TINY_FILE_BYTES and source.identity:
        # Rows need no file names, so the frames can be counted later, and the file is opened only once.
        return [Job(source.file, source.size, is_uncounted=True)]
    root, extension = ("", "") if destination.is_table else destination.root_and_extension(source)
    job = Job(source.file, source.size, root=root, extension=extension, error=source.error)
    try:
        job = job._replace(format=destination.format_for(source))
    except ConvtoolError as error:
        return [job._replace(error=job.error or str(error))]
    if isinstance(frame, int):
        is_numbered = destination.is_folder or destination.is_table
        return [job._replace(frames=range(frame, frame + 1), is_numbered=is_numbered)]
    try:
        if job.error or not (frame == "all" or source.file.may_be_stack()):
            return [job]
        with open_decoder(source.file, arrays=recipe.loading.arrays) as decoder:
            frame_count = count_frames(decoder)
    except (ConvtoolError, OSError) as error:
        return [job._replace(error=describe(error))]
    return _jobs_for_frames(job, frame_count, recipe)


def _jobs_for_frames(job: Job, frame_count: int, recipe: Recipe) -> list[Job]:
    """Share all the frames of a job's input among one or more jobs."""
    if frame_count > 1 and job.format == "tif" and FRAME not in job.root:
        return [job._replace(is_whole_file=True)]
    # Each job would measure a volume's threshold levels anew, so such a file is one job.
    max_jobs = 1 if recipe.product.depends_on_volume else MAX_JOBS_PER_FILE
    frames_per_job = math.ceil(frame_count / max_jobs)
    job = job._replace(size=job.size * frames_per_job // frame_count, is_numbered=frame_count > 1)
    frames = range(frame_count)
    return [job._replace(frames=frames[first : first + frames_per_job]) for first in frames[::frames_per_job]]


def _without_repeats(sources: list[Input], recipe: Recipe) -> Iterator[Input]:
    """Give a file only once, if it was named twice for the same output."""
    seen = set()
    for source in sources:
        key = source.identity, recipe.destination.root_and_extension(source)
        if not source.identity or key not in seen:
            yield source
        seen.add(key)


def _without_earlier_outputs(plans: list[_InputPlan]) -> list[_InputPlan]:
    """Drop the scanned files that an earlier run provably wrote, so that each run finds the same inputs."""
    scanned = {each.source.identity for each in plans if each.source.is_scanned}
    if not scanned:
        return plans
    real_folder = cache(os.path.realpath)

    def entry(identity: int, path: str) -> DirectoryEntry:
        folder, name = os.path.split(path)
        return identity, folded(os.path.join(real_folder(folder), name))

    def scanned_outputs(input_plan: _InputPlan) -> set[DirectoryEntry]:
        """Return the scanned files that are named as this input's outputs are."""
        paths = [*(output.path for output in input_plan.outputs), *input_plan.leftovers]
        identities = ((identity_of_file(real_path(path, real_folder)), path) for path in paths)
        return {entry(identity, path) for identity, path in identities if identity in scanned}

    outputs_by_input = [scanned_outputs(each) for each in plans]
    named_as_outputs = {output for outputs in outputs_by_input for output in outputs}
    if not named_as_outputs:
        return plans
    input_entries = [entry(each.source.identity, each.source.file.path) for each in plans]
    # An output has no outputs of its own, so only those of the other inputs are dropped.
    droppable: set[DirectoryEntry] = set()
    for input_entry, outputs in zip(input_entries, outputs_by_input, strict=True):
        if input_entry not in named_as_outputs:
            droppable |= outputs
    return [
        each
        for each, input_entry in zip(plans, input_entries, strict=True)
        if not (each.source.is_scanned and input_entry in droppable and is_our_output(each.source.file.path))
    ]


def _check_table(recipe: Recipe, inputs: ReadFiles) -> None:
    path = recipe.destination.table_path
    if recipe.skip_existing:
        raise ConvtoolError(
            "--skip-existing does not apply to one table for the run; pass --overwrite, or name another file"
        )
    if path == STANDARD_STREAM:
        check_standard_output(inputs)
    else:
        check_single_output(path, recipe.overwrite, inputs)


def _check_stream(output_count: int, recipe: Recipe, inputs: ReadFiles) -> None:
    if output_count > 1 or (output_count and (recipe.split or len(recipe.stages) > 1)):
        raise ConvtoolError(
            f"-o {recipe.destination.path} takes one result, not {output_count}; "
            "name a folder, or one --frame"
        )
    if recipe.destination.path == STANDARD_STREAM:
        check_standard_output(inputs)


def _check_outputs(outputs: list[Output], recipe: Recipe, inputs: ReadFiles) -> list[Output]:
    """Refuse outputs that would replace an input, one another or an earlier file. Return those that exist."""
    real_folder = cache(os.path.realpath)
    claimed: dict[str, list[tuple[str, str]]] = {}  # For each folded name, the real paths and their inputs.
    clashes: dict[str, list[str]] = {}  # For each path that several inputs would write, those inputs.
    existing = []
    for output in outputs:
        path, input_path = output.path, output.job.file.path
        real = real_path(path, real_folder)
        alike = claimed.setdefault(folded(real), [])
        if rival := next((other_input for other, other_input in alike if are_one_name(other, real)), None):
            clashes.setdefault(path, [rival]).append(input_path)
        else:
            alike.append((real, input_path))
        exists = os.path.exists(real)
        if exists:
            check_single_output(path, overwrite=True, inputs=inputs)  # All that exist are named below.
            existing.append(output)
        if output.stage.format == "tif" and (recipe.overwrite or not exists):
            check_outdated_sidecars(path, recipe.overwrite, inputs)
    if clashes:
        raise _clash_error(clashes)
    if existing and not (recipe.overwrite or recipe.skip_existing):
        raise _existing_error([output.path for output in existing])
    return existing


def _clash_error(clashes: dict[str, list[str]]) -> ConvtoolError:
    shown = list(clashes.items())[:CLASHES_SHOWN]
    text = "; ".join(f"{listing(inputs)} would all write {path}" for path, inputs in shown)
    if len(clashes) > len(shown):
        text += f" (and {len(clashes) - len(shown):,} more such)"
    return ConvtoolError(
        f"{text}; give each its own name with -o FOLDER/, -r, or {{parent}} and {{ext}} in a template"
    )


def _existing_error(paths: list[str]) -> ConvtoolError:
    verb, pronoun = ("exists", "it") if len(paths) == 1 else ("exist", "them")
    return ConvtoolError(
        f"{listing(paths)} already {verb}; pass --overwrite to replace {pronoun}, or --skip-existing"
    )


def _with_existing(jobs: list[Job], existing: list[Output], recipe: Recipe) -> list[Job]:
    """Tell each job which of its outputs exist. The jobs themselves make the slower checks of them.

    An output of another recipe stops the run at once, since the folder would end up with a mix of the two.
    """
    paths_by_job: dict[Job, set[str]] = {}
    for path, job, stage in existing:
        stamp = read_stamp(resolve_path(path), verify=False)
        if stamp and stamp.recipe != recipe.stamp(stage, fingerprint=0).recipe:
            raise ConvtoolError(
                f"{path} was made by another recipe; pass --overwrite, or name another folder"
            )
        paths_by_job.setdefault(job, set()).add(path)
    return [job._replace(existing=frozenset(paths_by_job.get(job, ()))) for job in jobs]
