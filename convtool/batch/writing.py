"""Open and stamp the output files of one input, and keep track of which were written."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO

from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.outcome import Json, Outcome
from convtool.batch.recipe import Job, OutputStage, Recipe
from convtool.batch.resume import compared_with
from convtool.channels import Form
from convtool.engine.maps import byte_count
from convtool.files.atomic import atomic_write
from convtool.files.sidecars import remove_outdated
from convtool.files.stamp import STAMP_SLOTS, stamped
from convtool.terms import Shape

# A result for a pipe waits in memory for its stamp. One that is larger than this goes without a stamp.
MAX_HELD_BYTES = 64 << 20


def open_output(path: str, overwrite: bool, folder: str = "") -> AbstractContextManager[BinaryIO]:
    """Open standard output, or a file that appears only once it is complete."""
    if path == STANDARD_STREAM:
        return nullcontext(sys.stdout.buffer)
    return atomic_write(os.path.join(folder, path), overwrite)


class OutputFiles:
    """The files that are made of one frame, or of all the frames of one input together."""

    def __init__(self, recipe: Recipe, job: Job, frame: int, form: Form, fingerprint: int) -> None:
        self.recipe = recipe
        self.job = job
        self.origin = job.origin(frame)
        self.fingerprint = fingerprint
        self.outputs = list(recipe.outputs(job, frame, form))
        """Each stage, with its paths."""
        self.written: list[str] = []
        self.notes: list[str] = []
        """Lines for the user."""

    def is_done(self, stage: OutputStage, path: str) -> bool:
        """Tell whether an earlier run made this file, as its stamp has already proved."""
        return path in self.job.existing and stage.format in STAMP_SLOTS

    @contextmanager
    def open(self, stage: OutputStage, path: str, index: int, shape: Shape) -> Iterator[BinaryIO]:
        """Open a stage's file of this index, for a result of about this shape.

        If the file exists and has no room for a stamp, what is written is only compared with it.
        """
        recipe = self.recipe
        exists = path in self.job.existing
        is_too_large = byte_count(shape) > MAX_HELD_BYTES and recipe.destination.is_stream
        stamp = None if is_too_large else recipe.stamp(stage, self.fingerprint, index)
        opening: AbstractContextManager[BinaryIO]
        if exists:
            opening = compared_with(path, recipe.folder)
        else:
            opening = open_output(path, recipe.overwrite, recipe.folder)
        with opening as stream, stamped(stream, stage.format, stamp) as out:
            yield out
        if stage.format == "tif" and recipe.overwrite and not recipe.destination.is_stream:
            remove_outdated(os.path.join(recipe.folder, path))
        if not exists:
            self.written.append(path)

    def outcome(self, shape: Shape, details: Json | None = None) -> Outcome:
        """Report the files that were written. If there was none to write, the input counts as skipped."""
        if not self.written:
            return Outcome(self.origin, [path for _, paths in self.outputs for path in paths], skipped=True)
        return Outcome(self.origin, self.written, shape=shape, details=details, notes=self.notes)
