"""Run one task, which is a few jobs. It is the same on a thread, in a forked process and on a cluster."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from convtool.batch.memory import GATE
from convtool.batch.open_input import OpenInput
from convtool.batch.outcome import Outcome
from convtool.batch.recipe import Job, Origin, Recipe
from convtool.batch.resume import fingerprint_of, finished_outputs
from convtool.batch.writing import OutputFiles
from convtool.channels import Form
from convtool.engine.session import arithmetic
from convtool.engine.storing import BUDGET_BYTES
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, describe
from convtool.files import loading
from convtool.files.picture import Picture

# Small pictures for a table go through the layers together, in batches of up to this many bytes.
BATCH_BYTES = 4 << 20
MIN_BATCH_SIZE = 4


class _SmallPicture(NamedTuple):
    """A decoded picture that waits to go through the layers with others of its shape."""

    origin: Origin
    picture: Picture
    batch_size: int


def run_task(
    recipe: Recipe, jobs: Sequence[Job], workers: Workers = SERIAL, is_alone: bool = False
) -> list[Outcome]:
    """Return an outcome for each frame, in order.

    The `workers` share the strips of a huge image, or of every image if no other task runs beside this one.
    """
    outcomes: list[Outcome] = []
    with arithmetic():
        started = (item for job in jobs for item in _run_job(recipe, job, workers, is_alone))
        for _, alike in groupby(started, _batch_key):
            batch = []
            for item in alike:
                if isinstance(item, Outcome):
                    outcomes.append(item)
                    continue
                batch.append(item)
                if len(batch) == item.batch_size:
                    outcomes += _run_batch(recipe, batch)
                    batch = []
            if batch:
                outcomes += _run_batch(recipe, batch)
    return outcomes


def _batch_key(item: Outcome | _SmallPicture) -> object:
    return None if isinstance(item, Outcome) else loading.batch_key(item.picture)


def _run_batch(recipe: Recipe, batch: list[_SmallPicture]) -> list[Outcome]:
    origins = [item.origin for item in batch]
    try:
        joined = loading.join_batch([item.picture for item in batch])
        return recipe.product.table_outcomes(recipe, origins, joined, SERIAL)
    except Exception as error:
        return [Outcome(origin, error=describe(error)) for origin in origins]


def _run_job(recipe: Recipe, job: Job, workers: Workers, is_alone: bool) -> Iterator[Outcome | _SmallPicture]:
    """Run each frame. Whatever goes wrong with one, the others go on, unless the output's pipe has closed."""
    if job.error:
        yield Outcome(Origin(job.file.path), error=job.error)
        return
    file = job.file._replace(path=os.path.join(recipe.folder, job.file.path)) if recipe.folder else job.file
    frames_left = iter(job.frames)
    try:
        with recipe.open(file) as decoder:
            if job.is_uncounted and decoder.is_stack and (count := loading.count_frames(decoder)) > 1:
                job = job._replace(is_numbered=True)
                frames_left = iter(range(count))
            source = OpenInput(recipe, decoder)
            for frame in frames_left:
                try:
                    item = _run_frame(source, job, frame, workers, is_alone)
                except BrokenPipeError:
                    raise
                except Exception as error:
                    item = Outcome(job.origin(frame), error=describe(error))
                yield item
    except BrokenPipeError:
        raise
    except Exception as error:
        yield from (Outcome(job.origin(frame), error=describe(error)) for frame in frames_left)


def _run_frame(
    source: OpenInput, job: Job, frame: int, workers: Workers, is_alone: bool
) -> Outcome | _SmallPicture:
    """Check a frame by its header, wait until there is memory for it, and then make its outputs."""
    recipe = source.recipe
    stored = loading.stored_form(source.decoder, frame, recipe.loading)
    form = recipe.loading.form_after(stored)
    recipe.check(form)
    working_bytes = recipe.product.working_bytes(form)
    decoding_bytes = loading.working_bytes(stored.shape)

    is_table = recipe.destination.is_table
    batch_size = BATCH_BYTES // max(working_bytes, decoding_bytes)
    if is_table and batch_size >= MIN_BATCH_SIZE and not source.volume(frame):
        return _SmallPicture(job.origin(frame), source.picture(frame), batch_size)

    needed_bytes = decoding_bytes + min(working_bytes, BUDGET_BYTES)
    with GATE.admit(needed_bytes):
        if not (is_alone or job.is_whole_file or GATE.is_crowded_by(needed_bytes, workers.count)):
            workers = SERIAL  # The other threads have images of their own.
        if not is_table:
            return _write_outputs(source, job, frame, form, workers)
        product = source.fitted(recipe.product, frame, workers)
        (outcome,) = product.table_outcomes(recipe, [job.origin(frame)], source.picture(frame), workers)
        return outcome


def _write_outputs(source: OpenInput, job: Job, frame: int, form: Form, workers: Workers) -> Outcome:
    """Write the files of a frame, unless an earlier run has made them all."""
    recipe = source.recipe
    decode = cache(lambda: source.picture_for_product(frame))
    fingerprint = fingerprint_of(source, job, frame, decode)
    if job.existing and (paths := finished_outputs(recipe, job, frame, form, fingerprint)):
        return Outcome(job.origin(frame), paths, skipped=True)

    files = OutputFiles(recipe, job, frame, form, fingerprint)
    try:
        if job.format == "tif":
            from convtool.batch.stacks import write_tiffs

            decode.cache_clear()  # A TIFF decodes and fits its frames as it needs them.
            return write_tiffs(files, source, frame, workers)
        if note := recipe.product.note_on_input(source.decoder, job, frame):
            files.notes.append(f"{files.origin}: {note}")
        return source.fitted(recipe.product, frame, workers).write_frame(files, decode(), workers)
    except ConvtoolError as error:
        return Outcome(files.origin, files.written, error=str(error))
