"""Which decoder a file needs. Its content decides, and each decoder is imported only when it is needed."""

import io
import os
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

from convtool.errors import ConvtoolError, parsing
from convtool.files.picture import Decoder

TIFF, NPY = rb"II[*+]\x00|MM\x00[*+]", rb"\x93NUMPY"
STACK_SIGNATURE = re.compile(TIFF + b"|" + NPY)
SIGNATURES = [
    (re.compile(pattern, re.DOTALL), module, name)
    for pattern, module, name in [
        (rb"\xff\xd8\xff", "jpeg", "Jpeg"),
        (rb"\x89PNG", "png", "Png"),
        (TIFF, "tiff", "Tiff"),
        (NPY, "arrays", "Npy"),
        (rb"RIFF....WEBP", "webp", "WebP"),
        (rb"GIF8[79]a", "gif", "Gif"),
        (rb"BM.{12}.\x00\x00\x00", "pillow", "Bmp"),
        (rb"....ftyp(....){0,8}?avi[fs]", "heif", "Avif"),
        (rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", "heif", "Heic"),
        (rb"P[1-7fF]\s+(#|\d|[A-Z]{5})", "pnm", "Pnm"),
    ]
]
IMAGE_EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".tif", ".tiff", ".webp", ".gif", ".bmp"}
    | {".avif", ".heic", ".heif", ".hif", ".pbm", ".pgm", ".ppm", ".pnm", ".pam", ".pfm", ".npy"}
)
WRITTEN_AS = {"JPEG": "jpg", "WebP": "webp", "TIFF": "tif", ".npy": "npy"}  # by the decoder's kind
SMALL_BYTES = 4096
TEXT_EXTENSIONS = (".txt", ".csv", ".tsv", ".json")


class InputFile(NamedTuple):
    path: str
    content: bytes | None = None  # for a pipe, which can be read only once

    def head(self, size: int) -> bytes:
        if self.content is not None:
            return self.content[:size]
        # Not `open`, which takes three times as long: it shows in a batch of tiny files.
        descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def is_tiff(self) -> bool:
        return re.match(TIFF, self.head(8)) is not None

    def may_be_stack(self) -> bool:
        return STACK_SIGNATURE.match(self.head(8)) is not None


def own_format(file: InputFile) -> str:
    """The file's format by its content, or PNG where convtool cannot write that."""
    with suppress(OSError, ConvtoolError):
        return WRITTEN_AS.get(_decoder_for(file.head(64), file).kind, "png")
    return "png"  # reading it will say what is wrong


def open_decoder(file: InputFile, as_picture: bool = False) -> Decoder:
    """To be closed by a `with`. `as_picture` reads convtool's own grids as any other program would."""
    head = file.head(SMALL_BYTES)
    decoder = _decoder_for(head[:64], file)
    content = head if len(head) < SMALL_BYTES else file.content
    stream = open(file.path, "rb") if content is None else io.BytesIO(content)  # noqa: SIM115
    try:
        with parsing(decoder.kind):
            return decoder(stream, file.path, as_picture)
    except BaseException:
        stream.close()
        raise


def _decoder_for(head: bytes, file: InputFile) -> type[Decoder]:
    for signature, module, name in SIGNATURES:
        if signature.match(head):
            return _load(module, name)
    if not head:
        raise ConvtoolError("the input is empty" if file.content is not None else "the file is empty")
    piped_text = file.content is not None and head.isascii() and b"\0" not in head
    if piped_text or os.path.splitext(file.path)[1].lower() in TEXT_EXTENSIONS:
        return _load("arrays", "Text")
    raise ConvtoolError(
        "unsupported format; convtool reads JPEG, PNG, TIFF, WebP, AVIF, HEIC, GIF, "
        "BMP, PNM, .npy, .txt and .csv"
    )


@cache
def _load(module: str, name: str) -> type[Decoder]:
    decoder: type[Decoder] = getattr(import_module(f"convtool.files.decoders.{module}"), name)
    return decoder
