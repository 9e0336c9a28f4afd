"""Settle every name before any work: what is read, what is written, and whether anything would be lost."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from convtool.batch.destination import FRAME
from convtool.batch.inputs import STANDARD_STREAM, Input
from convtool.batch.leftovers import Leftovers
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
from convtool.batch.recipe import TINY_FILE_BYTES, Job, Recipe, Wanted
from convtool.channels import Form
from convtool.errors import ConvtoolError, describe, listing
from convtool.files.atomic import resolve_path
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import count_frames, loaded_form
from convtool.files.stamp import is_our_output, read_stamp

MOST_JOBS_A_FILE = 64  # each job opens the file anew, and walks to its first page


class Output(NamedTuple):
    path: str
    job: Job
    wanted: Wanted


class Plan(NamedTuple):
    jobs: list[Job]
    leftovers: Sequence[str] = ()


class _Planned(NamedTuple):
    source: Input
    jobs: list[Job]
    outputs: list[Output]
    leftovers: Sequence[str] = ()


def plan(inputs: Iterable[Input], recipe: Recipe, frame: int | str | None, also_read: Sequence[str]) -> Plan:
    sources = list(inputs)
    if recipe.destination.is_table:
        _check_table(recipe, ReadFiles(sources, also_read))
        return Plan([job for source in sources for job in _jobs_for(source, recipe, frame)])
    planned = []
    for source in _without_repeats(sources, recipe):
        jobs = _jobs_for(source, recipe, frame)
        planned.append(_Planned(source, jobs, list(outputs_of(jobs, recipe))))
    if recipe.destination.is_stream:
        _check_stream(sum(len(each.outputs) for each in planned), recipe, ReadFiles(sources, also_read))
        return Plan([job for each in planned for job in each.jobs])

    paths = (output.path for each in planned for output in each.outputs)
    leftovers = Leftovers(recipe, not isinstance(frame, int), paths)
    planned = [each._replace(leftovers=list(leftovers.of(each.jobs[0]))) for each in planned]
    planned = _without_own_outputs(planned)
    named = [source for source in sources if not source.scanned]
    protected = ReadFiles(named + [each.source for each in planned], also_read)
    existing = _check_outputs([output for each in planned for output in each.outputs], recipe, protected)
    jobs = [job for each in planned for job in each.jobs]
    if recipe.skip_existing:
        jobs = _with_existing(jobs, existing, recipe)
    stale = (path for each in planned for path in each.leftovers if identity_at(path) not in protected)
    return Plan(jobs, list(dict.fromkeys(stale)))


def outputs_of(jobs: Iterable[Job], recipe: Recipe) -> Iterator[Output]:
    for job in jobs:
        for frame in () if job.error else job.frames:
            form = None
            if recipe.split:
                try:
                    form = input_form(job.file, frame, recipe)
                    recipe.check(form)
                except (ConvtoolError, OSError):
                    continue  # the job will say why
            for wanted, paths in recipe.outputs(job, frame, form):
                yield from (Output(path, job, wanted) for path in paths)


def input_form(file: InputFile, frame: int, recipe: Recipe) -> Form:
    """From the header alone."""
    with open_decoder(file, recipe.gives_picture, recipe.loading.arrays) as decoder:
        return loaded_form(decoder, frame, recipe.loading)


def _jobs_for(source: Input, recipe: Recipe, frame: int | str | None) -> list[Job]:
    destination = recipe.destination
    if destination.is_table and frame is None and source.size < TINY_FILE_BYTES and source.identity:
        # Rows need no names, so spare opening the file twice.
        return [Job(source.file, source.size, uncounted=True)]
    names = ("", "") if destination.is_table else destination.root_and_extension(source)
    job = Job(source.file, source.size, range(1), False, *names, source.error)
    try:
        job = job._replace(format=destination.format_for(source))
    except ConvtoolError as error:
        return [job._replace(error=job.error or str(error))]
    if isinstance(frame, int):
        numbered = destination.is_folder or destination.is_table
        return [job._replace(frames=range(frame, frame + 1), numbered=numbered)]
    try:
        if job.error or not (frame == "all" or source.file.may_be_stack()):
            return [job]
        with open_decoder(source.file, arrays=recipe.loading.arrays) as decoder:
            frames = range(count_frames(decoder))
    except (ConvtoolError, OSError) as error:
        return [job._replace(error=describe(error))]
    if len(frames) > 1 and job.format == "tif" and FRAME not in job.root:
        return [job._replace(is_whole=True)]
    # Each job would measure a volume's threshold levels anew, so such a file is one job.
    step = (
        len(frames)
        if recipe.model.volume_nodes and not recipe.heatmap
        else math.ceil(len(frames) / MOST_JOBS_A_FILE)
    )
    size = source.size * step // len(frames)
    return [
        job._replace(size=size, frames=frames[first : first + step], numbered=len(frames) > 1)
        for first in frames[::step]
    ]


def _without_repeats(sources: list[Input], recipe: Recipe) -> Iterator[Input]:
    """A file that was named twice, for the same output, is one job."""
    seen = set()
    for source in sources:
        key = source.identity, recipe.destination.root_and_extension(source)
        if not source.identity or key not in seen:
            yield source
        seen.add(key)


def _without_own_outputs(planned: list[_Planned]) -> list[_Planned]:
    """A scan passes over what an earlier run provably wrote, so that a second run finds the same inputs."""
    scanned = {each.source.identity for each in planned if each.source.scanned}
    if not scanned:
        return planned
    real_folder = cache(os.path.realpath)

    def entry(path: str) -> str:
        """Links to a file are other entries, and so remain inputs."""
        folder, name = os.path.split(path)
        return folded(os.path.join(real_folder(folder), name))

    def targets(each: _Planned) -> set[tuple[int, str]]:
        """The scanned files that are named as this input's outputs are."""
        paths = [*(output.path for output in each.outputs), *each.leftovers]
        found = ((identity_of_file(real_path(path, real_folder)), path) for path in paths)
        return {(identity, entry(path)) for identity, path in found if identity in scanned}

    hits = [targets(each) for each in planned]
    if not (targeted := set[tuple[int, str]]().union(*hits)):
        return planned
    keys = [(each.source.identity, entry(each.source.file.path)) for each in planned]
    # An output has no outputs of its own, so only the targets of the other inputs are passed over.
    remade = {hit for key, some in zip(keys, hits, strict=True) if key not in targeted for hit in some}
    return [
        each
        for each, key in zip(planned, keys, strict=True)
        if not (each.source.scanned and key in remade and is_our_output(each.source.file.path))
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


def _check_stream(results: int, recipe: Recipe, inputs: ReadFiles) -> None:
    if results > 1 or (results and (recipe.split or len(recipe.wanted) > 1)):
        raise ConvtoolError(
            f"-o {recipe.destination.path} takes one result, not {results}; name a folder, or one --frame"
        )
    if recipe.destination.path == STANDARD_STREAM:
        check_standard_output(inputs)


def _check_outputs(outputs: list[Output], recipe: Recipe, inputs: ReadFiles) -> list[Output]:
    """Returns those that exist."""
    real_folder = cache(os.path.realpath)
    owners: dict[str, list[tuple[str, str]]] = {}  # by folded name: the real paths, and their inputs
    shared: dict[str, list[str]] = {}
    existing = []
    for output in outputs:
        path, owner = output.path, output.job.file.path
        real = real_path(path, real_folder)
        alike = owners.setdefault(folded(real), [])
        if rival := next((name for other, name in alike if are_one_name(other, real)), None):
            shared.setdefault(path, [rival]).append(owner)
        else:
            alike.append((real, owner))
        if exists := os.path.exists(real):
            check_single_output(path, True, inputs)
            existing.append(output)
        if output.wanted.format == "tif" and (recipe.overwrite or not exists):
            check_outdated_sidecars(path, recipe.overwrite, inputs)
    if shared:
        clashes = [f"{listing(names)} would all write {path}" for path, names in list(shared.items())[:3]]
        more = f" (and {len(shared) - 3:,} more such)" * (len(shared) > 3)
        raise ConvtoolError(
            f"{'; '.join(clashes)}{more}; give each its own name with -o FOLDER/, -r, "
            "or {parent} and {ext} in a template"
        )
    if existing and not (recipe.overwrite or recipe.skip_existing):
        verb, them = ("exists", "it") if len(existing) == 1 else ("exist", "them")
        raise ConvtoolError(
            f"{listing([output.path for output in existing])} already {verb}; "
            f"pass --overwrite to replace {them}, or --skip-existing"
        )
    return existing


def _with_existing(jobs: list[Job], existing: list[Output], recipe: Recipe) -> list[Job]:
    """Another recipe stops the run, which would mix the two. The jobs make the slower checks."""
    found: dict[Job, set[str]] = {}
    for path, job, wanted in existing:
        stamp = read_stamp(resolve_path(path), verify=False)
        if stamp and stamp.recipe != recipe.stamp(wanted, 0).recipe:
            raise ConvtoolError(
                f"{path} was made by another recipe; pass --overwrite, or name another folder"
            )
        found.setdefault(job, set()).add(path)
    return [job._replace(existing=frozenset(found.get(job, ()))) for job in jobs]
