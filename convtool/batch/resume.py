"""--skip-existing: an output is done only if this recipe made it from this input, and it is unchanged."""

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
from convtool.files import loading
from convtool.files.atomic import resolve_path
from convtool.files.formats import open_decoder
from convtool.files.picture import Decoder, Picture
from convtool.files.stamp import STAMP_SLOTS, checksum, read_stamp

ADVICE = "remove it, or pass --overwrite in place of --skip-existing"


def decode_for(recipe: Recipe, decoder: Decoder, frame: int) -> Picture:
    return loading.decode(decoder, frame, calibrated=recipe.gives_picture)


def fingerprint(source: OpenInput, job: Job, frame: int, decode: Callable[[], Picture]) -> int:
    """Give a checksum of the file's bytes or, for one frame of many, of its pixels, to spare reading the
    others."""
    decoder = source.decoder
    if not (frame or (decoder.is_stack and not job.is_whole and loading.count_frames(decoder) > 1)):
        return source.checksum
    # A level that a volume shares depends on its other slices too.
    others = [b"%d" % source.checksum] if source.volume(frame) else []
    return checksum([b"%d" % frame, *others, *_parts(decode())])


def _parts(value: object) -> Iterator[bytes | memoryview]:
    if isinstance(value, np.ndarray):
        yield repr((value.dtype.str, value.shape, value.strides)).encode()
        yield value.ravel("K").view(np.uint8).data
    elif isinstance(value, tuple):
        for field in value:
            yield from _parts(field)
    else:
        yield repr(value).encode()


def finished_outputs(recipe: Recipe, job: Job, frame: int, form: Form, source: int) -> list[str] | None:
    """A frame's outputs, if their stamps show that all are done. A stale one is an error."""
    outputs, finished = [], True
    for wanted, paths in recipe.outputs(job, frame, form):
        outputs += paths
        for index, path in enumerate(paths):
            if path not in job.existing or wanted.format not in STAMP_SLOTS:
                finished = False
            elif (found := read_stamp(resolve_path(os.path.join(recipe.folder, path)))) is None:
                raise ConvtoolError(f"{path} is damaged or edited, or has no convtool stamp; {ADVICE}")
            elif found != recipe.stamp(wanted, source, index):
                raise ConvtoolError(f"{path} was made from another input or frame; {ADVICE}")
    return outputs if finished else None


def check_existing(recipe: Recipe, job: Job) -> None:
    """Find the stale outputs that running the job would find, without running it."""
    with open_decoder(job.file, recipe.gives_picture, recipe.loading.arrays) as decoder:
        source = OpenInput(recipe, decoder)
        for frame in job.frames:
            form = loading.loaded_form(decoder, frame, recipe.loading)
            made_from = fingerprint(source, job, frame, partial(decode_for, recipe, decoder, frame))
            finished_outputs(recipe, job, frame, form, made_from)


@contextmanager
def compared_with(path: str, folder: str) -> Iterator[BinaryIO]:
    """The proof for a format with no room for a stamp: make the file again, in memory."""
    again = io.BytesIO()
    yield again
    with open(resolve_path(os.path.join(folder, path)), "rb") as existing:
        if existing.read(len(again.getbuffer()) + 1) != again.getbuffer():
            raise ConvtoolError(f"{path} is not what this recipe makes of this input; {ADVICE}")
