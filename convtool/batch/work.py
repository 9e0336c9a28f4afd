"""One task: decode, run the layers and write, for a few jobs. It is the same on a thread and on a cluster."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from convtool.batch.frames import write_maps, write_picture
from convtool.batch.memory import GATE
from convtool.batch.open_input import OpenInput
from convtool.batch.outcome import Outcome
from convtool.batch.recipe import Job, Origin, Recipe
from convtool.batch.resume import decode_for, fingerprint, finished_outputs
from convtool.batch.tables import table_outcomes
from convtool.batch.writing import Files
from convtool.engine.session import arithmetic
from convtool.engine.storing import BUDGET_BYTES
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, describe
from convtool.files import loading
from convtool.files.formats import open_decoder
from convtool.files.picture import Picture

STACK_BYTES, FEWEST_STACKED = 4 << 20, 4


class _Waiting(NamedTuple):
    """A small picture, decoded, that will go through the layers with others of its shape."""

    origin: Origin
    picture: Picture
    most: int


def run_task(
    recipe: Recipe, jobs: Sequence[Job], strips: Workers = SERIAL, alone: bool = False
) -> list[Outcome]:
    """An outcome for each frame, in order. A huge image, or a task that is `alone`, uses `strips`."""
    outcomes: list[Outcome] = []
    with arithmetic():
        started = (item for job in jobs for item in _start(recipe, job, strips, alone))
        for _, items in groupby(started, _stacking_key):
            waiting = []
            for item in items:
                if isinstance(item, Outcome):
                    outcomes.append(item)
                    continue
                waiting.append(item)
                if len(waiting) == item.most:
                    outcomes += _finish(recipe, waiting)
                    waiting = []
            if waiting:
                outcomes += _finish(recipe, waiting)
    return outcomes


def _stacking_key(item: Outcome | _Waiting) -> object:
    return None if isinstance(item, Outcome) else loading.batch_key(item.picture)


def _finish(recipe: Recipe, waiting: list[_Waiting]) -> list[Outcome]:
    origins = [item.origin for item in waiting]
    try:
        maps = loading.to_maps(loading.join_batch([item.picture for item in waiting]), recipe.loading, SERIAL)
        return table_outcomes(recipe, origins, maps)
    except Exception as error:
        return [Outcome(origin, error=describe(error)) for origin in origins]


def _start(recipe: Recipe, job: Job, strips: Workers, alone: bool) -> Iterator[Outcome | _Waiting]:
    if job.error:
        yield Outcome(Origin(job.file.path), error=job.error)
        return
    file = job.file._replace(path=os.path.join(recipe.folder, job.file.path)) if recipe.folder else job.file
    frames = iter(job.frames)
    # Whatever goes wrong with one input, the others go on.
    try:
        with open_decoder(file, recipe.gives_picture, recipe.loading.arrays) as decoder:
            if job.uncounted and decoder.is_stack and (count := loading.count_frames(decoder)) > 1:
                job, frames = job._replace(numbered=True), iter(range(count))
            source = OpenInput(recipe, decoder)
            for frame in frames:
                try:
                    item = _run_frame(source, job, frame, strips, alone)
                except BrokenPipeError:
                    raise
                except Exception as error:
                    item = Outcome(job.origin(frame), error=describe(error))
                yield item
    except BrokenPipeError:
        raise
    except Exception as error:
        yield from (Outcome(job.origin(frame), error=describe(error)) for frame in frames)


def _run_frame(source: OpenInput, job: Job, frame: int, strips: Workers, alone: bool) -> Outcome | _Waiting:
    recipe, decoder = source.recipe, source.decoder
    origin, stored = job.origin(frame), loading.stored_form(decoder, frame, recipe.loading)
    form = recipe.loading.form_after(stored)
    largest, decoded = recipe.check(form), loading.working_bytes(stored.shape)
    most = STACK_BYTES // max(largest, decoded)
    if recipe.destination.is_table and most >= FEWEST_STACKED and not source.volume(frame):
        return _Waiting(origin, loading.decode(decoder, frame), most)
    need = decoded + min(largest, BUDGET_BYTES)
    with GATE.admit(need):
        workers = strips if alone or job.is_whole or GATE.is_crowded_by(need, strips.count) else SERIAL
        decode = cache(lambda: decode_for(recipe, decoder, frame))
        if recipe.destination.is_table:
            recipe = recipe._replace(model=source.model(frame, workers))
            return table_outcomes(recipe, [origin], loading.to_maps(decode(), recipe.loading, workers))[0]
        made_from = fingerprint(source, job, frame, decode)
        if job.existing and (paths := finished_outputs(recipe, job, frame, form, made_from)):
            return Outcome(origin, paths, skipped=True)
        if job.format != "tif" and not recipe.gives_picture:
            recipe = recipe._replace(model=source.model(frame, workers))
        files = Files(recipe, job, frame, form, made_from)
        try:
            if job.format == "tif":
                from convtool.batch.stacks import StackWriter  # tifffile is slow to import

                decode.cache_clear()
                return StackWriter(files, source, frame, workers).write()
            if (
                recipe.gives_picture
                and not (job.numbered or frame or decoder.is_stack)
                and decoder.kind != "JPEG"
                and loading.count_frames(decoder) > 1
            ):
                first = "picture of several" if decoder.kind == "HEIC" else "frame of an animation"
                files.notes.append(f"{origin}: this is the first {first}; --frame all takes each")
            if recipe.gives_picture:
                return write_picture(files, source, frame, decode(), workers)
            return write_maps(files, decode(), workers)
        except ConvtoolError as error:
            return Outcome(origin, files.written, error=str(error))
