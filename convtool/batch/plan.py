"""Settle every name before any work: what is read, what is written, and whether anything would be lost."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from convtool.batch.inputs import STANDARD_STREAM, Input, identity_of
from convtool.batch.recipe import TINY_FILE_BYTES, Job, Recipe
from convtool.errors import ConvtoolError, describe, listing
from convtool.files.atomic import exists_error
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import count_frames, stored_shape
from convtool.terms import Shape

MOST_JOBS_A_FILE = 64  # each job opens the file anew, and walks to its first page


class Output(NamedTuple):
    path: str
    job: Job
    stage: str


def plan(
    inputs: Iterable[Input], recipe: Recipe, frame: int | str | None, also_read: Sequence[str]
) -> list[Job]:
    sources = list(inputs)
    if recipe.destination.is_table:
        _check_table(recipe, identities(sources, also_read))
        return [job for source in sources for job in _jobs_for(source, recipe, frame)]
    planned = [(source, _jobs_for(source, recipe, frame)) for source in _without_repeats(sources)]
    planned = _without_own_outputs(planned, recipe)
    jobs = [job for _, some in planned for job in some]
    _check_outputs(jobs, recipe, identities([source for source, _ in planned], also_read))
    return jobs


def outputs_of(jobs: Iterable[Job], recipe: Recipe) -> Iterator[Output]:
    for job in jobs:
        for frame in () if job.error else job.frames:
            shape = None
            if recipe.split:
                try:
                    shape = input_shape(job.file, frame, recipe)
                    recipe.model.check(shape)
                except (ConvtoolError, OSError):
                    continue  # the job will say why
            for wanted, paths in recipe.outputs(job, frame, shape):
                yield from (Output(path, job, wanted.name) for path in paths)


def input_shape(file: InputFile, frame: int, recipe: Recipe) -> Shape:
    """From the header alone."""
    with open_decoder(file) as decoder:
        return recipe.loading.shape_after(stored_shape(decoder, frame, recipe.loading))


def _jobs_for(source: Input, recipe: Recipe, frame: int | str | None) -> list[Job]:
    destination = recipe.destination
    if destination.is_table and frame is None and source.size < TINY_FILE_BYTES and source.identity:
        # Rows need no names, so spare opening the file twice.
        return [Job(source.file, source.size, uncounted=True)]
    names = ("", "") if destination.is_table else destination.root_and_extension(source)
    job = Job(source.file, source.size, range(1), False, *names, source.error)
    if isinstance(frame, int):
        numbered = destination.is_folder or destination.is_table
        return [job._replace(frames=range(frame, frame + 1), numbered=numbered)]
    try:
        if job.error or not (frame == "all" or source.file.may_be_stack()):
            return [job]
        with open_decoder(source.file) as decoder:
            frames = range(count_frames(decoder))
    except (ConvtoolError, OSError) as error:
        return [job._replace(error=describe(error))]
    step = -(-len(frames) // MOST_JOBS_A_FILE)
    size = source.size * step // len(frames)
    return [
        job._replace(size=size, frames=frames[first : first + step], numbered=len(frames) > 1)
        for first in frames[::step]
    ]


def _without_repeats(sources: list[Input]) -> Iterator[Input]:
    """A file that was named twice, for the same output, is one job."""
    seen = set()
    for source in sources:
        key = source.identity, source.stem, source.subfolder
        if not source.identity or key not in seen:
            yield source
        seen.add(key)


def _identity(path: str) -> int | None:
    try:
        return identity_of(os.stat(path))
    except (OSError, ValueError):
        return None


def identities(sources: list[Input], also_read: Sequence[str]) -> set[int | None]:
    return {*(source.identity for source in sources), *map(_identity, also_read)} - {0, None}


def _without_own_outputs(
    planned: list[tuple[Input, list[Job]]], recipe: Recipe
) -> list[tuple[Input, list[Job]]]:
    """A folder scan passes over what this run writes, so that a second run finds the same inputs."""
    scanned = {source.identity for source, _ in planned if source.scanned}
    if not scanned or recipe.destination.is_stream:
        return planned
    hits: dict[int, set[int | None]] = {}  # for an input, the scanned files that it would write
    for source, jobs in planned:
        for output in outputs_of(jobs, recipe):
            # Through a link, an output would replace a photo: that is for the checks to refuse.
            if (identity := _identity(output.path)) in scanned and not _is_link(output.path):
                hits.setdefault(source.identity, set()).add(identity)
    written = set().union(*hits.values())
    ours = set().union(*(targets for identity, targets in hits.items() if identity not in written))
    for source, _ in planned:
        # A file that would be its own output is an original, unless convtool is known to have made it.
        if source.identity in hits.get(source.identity, ()) and _recorded_recipe(source.file.path) is None:
            ours.discard(source.identity)
    return [(source, jobs) for source, jobs in planned if not (source.scanned and source.identity in ours)]


def _is_link(path: str) -> bool:
    return os.path.islink(path) or (os.stat(path).st_nlink > 1 and _recorded_recipe(path) is None)


def _recorded_recipe(path: str) -> str | None:
    with suppress(ConvtoolError, OSError), open_decoder(InputFile(path)) as decoder:
        if grid := getattr(decoder, "grid", None):
            return str(grid.recipe)
    return None


def _check_table(recipe: Recipe, inputs: set[int | None]) -> None:
    path = recipe.destination.table_path
    if recipe.skip_existing:
        raise ConvtoolError(
            "--skip-existing does not apply to a CSV table; pass --overwrite, or name another file"
        )
    if path != STANDARD_STREAM:
        check_single_output(path, recipe.overwrite, inputs)


def check_single_output(path: str, overwrite: bool, inputs: set[int | None]) -> None:
    if _identity(path) in inputs:
        raise ConvtoolError(f"{path} is an input, which is never replaced; name another output with -o")
    if os.path.isdir(path):
        raise ConvtoolError(f"{path} is a folder, where a file should go")
    if os.path.isfile(path) and not overwrite:
        raise exists_error(path)


def _check_outputs(jobs: list[Job], recipe: Recipe, inputs: set[int | None]) -> None:
    if recipe.destination.is_stream:
        if (count := sum(1 for _ in outputs_of(jobs, recipe))) > 1 or (
            count and (recipe.split or len(recipe.wanted) > 1)
        ):
            raise ConvtoolError(
                f"-o {recipe.destination.path} takes one result, not {count}; name a folder, or one --frame"
            )
        return
    real_folder = cache(os.path.realpath)
    owners: dict[str, str] = {}
    shared: dict[str, list[str]] = {}
    existing = []
    for path, job, stage in outputs_of(jobs, recipe):
        folder, name = os.path.split(path)
        exists = os.path.lexists(path)
        real = os.path.realpath(path) if exists else os.path.join(real_folder(folder), name)
        if real in owners:
            shared.setdefault(path, [owners[real]]).append(job.file.path)
        owners[real] = job.file.path
        if exists and os.path.exists(path):
            check_single_output(path, True, inputs)
            existing.append(path)
            if recipe.skip_existing and _recorded_recipe(path) not in (None, recipe.text(stage)):
                raise ConvtoolError(
                    f"{path} was made by another recipe; pass --overwrite, or name another folder"
                )
    if shared:
        clashes = [f"{listing(names)} would all write {path}" for path, names in list(shared.items())[:3]]
        more = f" (and {len(shared) - 3:,} more such)" * (len(shared) > 3)
        raise ConvtoolError(
            f"{'; '.join(clashes)}{more}; give each its own name with -o FOLDER/, -r, or separate runs"
        )
    if existing and not (recipe.overwrite or recipe.skip_existing):
        verb, them = ("exists", "it") if len(existing) == 1 else ("exist", "them")
        raise ConvtoolError(
            f"{listing(existing)} already {verb}; pass --overwrite to replace {them}, or --skip-existing"
        )
