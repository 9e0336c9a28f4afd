"""Decide what `--skip-existing` may skip: an unchanged output that this recipe made from this input."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import numpy as np

from convtool.batch.open_input import OpenInput
from convtool.batch.recipe import Job, Recipe
from convtool.channels import Form
from convtool.errors import ConvtoolError
from convtool.files.atomic import resolve_path
from convtool.files.loading import count_frames
from convtool.files.picture import Picture
from convtool.files.stamp import STAMP_SLOTS, checksum, read_stamp

ADVICE = "remove it, or pass --overwrite in place of --skip-existing"


def fingerprint_of(source: OpenInput, job: Job, frame: int, decode: Callable[[], Picture]) -> int:
    """Return a checksum of what a frame's outputs are made from.

    That is the file's bytes. For one frame of many it is the picture that `decode` gives, which spares
    reading the other frames.
    """
    decoder = source.decoder
    is_one_of_many = frame > 0 or (decoder.is_stack and not job.is_whole_file and count_frames(decoder) > 1)
    if not is_one_of_many:
        return source.checksum
    # A level that a volume shares depends on its other slices too.
    other_slices = [b"%d" % source.checksum] if source.volume(frame) else []
    return checksum([b"%d" % frame, *other_slices, *_bytes_of(decode())])


def _bytes_of(value: object) -> Iterator[bytes | memoryview]:
    """Give the bytes that tell a picture, or any of its fields, from any other."""
    if isinstance(value, np.ndarray):
        yield repr((value.dtype.str, value.shape, value.strides)).encode()
        yield value.ravel("K").view(np.uint8).data
    elif isinstance(value, tuple):
        for field in value:
            yield from _bytes_of(field)
    else:
        yield repr(value).encode()


def finished_outputs(recipe: Recipe, job: Job, frame: int, form: Form, fingerprint: int) -> list[str] | None:
    """Return a frame's outputs if their stamps show that all are done. A stale one raises an error."""
    outputs = []
    is_finished = True
    for stage, paths in recipe.outputs(job, frame, form):
        outputs += paths
        for index, path in enumerate(paths):
            if path not in job.existing or stage.format not in STAMP_SLOTS:
                is_finished = False
                continue
            stamp = read_stamp(resolve_path(os.path.join(recipe.folder, path)))
            if stamp is None:
                raise ConvtoolError(f"{path} is damaged or edited, or has no convtool stamp; {ADVICE}")
            if stamp != recipe.stamp(stage, fingerprint, index):
                raise ConvtoolError(f"{path} was made from another input or frame; {ADVICE}")
    return outputs if is_finished else None


def check_existing(recipe: Recipe, job: Job) -> None:
    """Raise the error about a stale output that running the job would raise, without running it."""
    with recipe.open(job.file) as decoder:
        source = OpenInput(recipe, decoder)
        for frame in job.frames:
            form = source.form(frame)
            fingerprint = fingerprint_of(source, job, frame, partial(source.picture_for_product, frame))
            finished_outputs(recipe, job, frame, form, fingerprint)


@contextmanager
def compared_with(path: str, folder: str) -> Iterator[BinaryIO]:
    """Yield a stream in memory, and raise an error unless what is written to it equals the file.

    This is the proof for a format that has no room for a stamp.
    """
    remade = io.BytesIO()
    yield remade
    with open(resolve_path(os.path.join(folder, path)), "rb") as existing:
        # One more byte is read, so that a longer file differs too.
        if existing.read(len(remade.getbuffer()) + 1) != remade.getbuffer():
            raise ConvtoolError(f"{path} is not what this recipe makes of this input; {ADVICE}")
