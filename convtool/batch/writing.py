"""One input's files: opened, stamped and counted."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO

from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.outcome import Outcome
from convtool.batch.recipe import Job, Recipe, Wanted
from convtool.batch.resume import compared_with
from convtool.channels import Form
from convtool.engine.maps import byte_count
from convtool.files.atomic import atomic_write
from convtool.files.sidecars import remove_outdated
from convtool.files.stamp import STAMP_SLOTS, stamped
from convtool.terms import Shape

MOST_HELD_BYTES = 64 << 20  # a pipe's result waits in memory for its stamp; a larger one goes without


def open_output(path: str, overwrite: bool, folder: str = "") -> AbstractContextManager[BinaryIO]:
    if path == STANDARD_STREAM:
        return nullcontext(sys.stdout.buffer)
    return atomic_write(os.path.join(folder, path), overwrite)


class Files:
    """Those of one frame, or of one whole stack."""

    def __init__(self, recipe: Recipe, job: Job, frame: int, form: Form, made_from: int) -> None:
        self.recipe, self.job, self.origin, self.made_from = recipe, job, job.origin(frame), made_from
        self.outputs = list(recipe.outputs(job, frame, form))
        self.written: list[str] = []
        self.notes: list[str] = []

    def is_done(self, wanted: Wanted, path: str) -> bool:
        return path in self.job.existing and wanted.format in STAMP_SLOTS

    @contextmanager
    def open(self, wanted: Wanted, path: str, index: int, shape: Shape) -> Iterator[BinaryIO]:
        """The `index`th file of a stage, for about `shape` values."""
        recipe, exists = self.recipe, path in self.job.existing
        too_large = byte_count(shape) > MOST_HELD_BYTES and recipe.destination.is_stream
        stamp = None if too_large else recipe.stamp(wanted, self.made_from, index)
        opening = (
            compared_with(path, recipe.folder)
            if exists
            else open_output(path, recipe.overwrite, recipe.folder)
        )
        with opening as stream, stamped(stream, wanted.format, stamp) as out:
            yield out
        if wanted.format == "tif" and recipe.overwrite and not recipe.destination.is_stream:
            remove_outdated(os.path.join(recipe.folder, path))
        if not exists:
            self.written.append(path)

    def outcome(self, shape: Shape, details: dict[str, Any] | None) -> Outcome:
        if not self.written:
            return Outcome(self.origin, [path for _, paths in self.outputs for path in paths], skipped=True)
        return Outcome(self.origin, self.written, shape=shape, details=details, notes=self.notes)
