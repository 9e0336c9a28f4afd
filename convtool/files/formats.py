"""Choose a file's decoder by its content. Each decoder is imported only when it is needed."""

import io
import os
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

from convtool.errors import ConvtoolError, parsing
from convtool.files.array_reading import ArrayReading
from convtool.files.picture import Decoder

TIFF_SIGNATURE = rb"II[*+]\x00|MM\x00[*+]"
NPY_SIGNATURE = rb"\x93NUMPY"
STACK_SIGNATURE = re.compile(TIFF_SIGNATURE + b"|" + NPY_SIGNATURE)
SIGNATURES = [
    (re.compile(pattern, re.DOTALL), module, class_name)
    for pattern, module, class_name in [
        (rb"\xff\xd8\xff", "jpeg", "Jpeg"),
        (rb"\x89PNG", "png", "Png"),
        (TIFF_SIGNATURE, "tiff", "Tiff"),
        (NPY_SIGNATURE, "arrays", "Npy"),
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
TEXT_EXTENSIONS = (".txt", ".csv", ".tsv", ".json")
OUTPUT_FORMAT_OF_KIND = {"JPEG": "jpg", "WebP": "webp", "TIFF": "tif", ".npy": "npy"}
SIGNATURE_BYTES = 64  # Every signature lies within this many bytes of the start.
SMALL_FILE_BYTES = 4096  # A file below this size is read in one call, and decoded from memory.


class InputFile(NamedTuple):
    """A file to read, on disk or from a pipe."""

    path: str
    content: bytes | None = None
    """A pipe can be read only once, so its bytes are kept here."""

    def head(self, size: int) -> bytes:
        """Return the first `size` bytes, or all of a shorter file."""
        if self.content is not None:
            return self.content[:size]
        # The built-in `open` takes three times as long, which shows in a batch of tiny files.
        descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def is_tiff(self) -> bool:
        """Tell whether the content is a TIFF, whatever the file's name."""
        return re.match(TIFF_SIGNATURE, self.head(SIGNATURE_BYTES)) is not None

    def may_be_stack(self) -> bool:
        """Tell whether the file is a TIFF or a `.npy`, the formats in which every frame is data."""
        return STACK_SIGNATURE.match(self.head(SIGNATURE_BYTES)) is not None


def output_format_of(file: InputFile) -> str:
    """Return the file's format by its content, or PNG where convtool cannot write that."""
    with suppress(OSError, ConvtoolError):
        return OUTPUT_FORMAT_OF_KIND.get(_decoder_class_for(file.head(SIGNATURE_BYTES), file).kind, "png")
    return "png"  # The error is reported when the file is read.


def open_decoder(file: InputFile, as_picture: bool = False, arrays: ArrayReading | None = None) -> Decoder:
    """Open a file and read its header. The caller closes the decoder by using it in a `with` statement.

    `as_picture` reads convtool's own grids as any other program would. `arrays` is what a model expects of
    an array.
    """
    head = file.head(SMALL_FILE_BYTES)
    decoder_class = _decoder_class_for(head[:SIGNATURE_BYTES], file)
    content = head if len(head) < SMALL_FILE_BYTES else file.content
    stream = open(file.path, "rb") if content is None else io.BytesIO(content)  # noqa: SIM115
    try:
        with parsing(decoder_class.kind):
            return decoder_class(stream, file.path, as_picture, arrays)
    except BaseException:
        stream.close()
        raise


def _decoder_class_for(head: bytes, file: InputFile) -> type[Decoder]:
    for signature, module, class_name in SIGNATURES:
        if signature.match(head):
            return _import_decoder(module, class_name)
    if not head:
        raise ConvtoolError("the input is empty" if file.content is not None else "the file is empty")
    is_piped_text = file.content is not None and head.isascii() and b"\0" not in head
    if is_piped_text or os.path.splitext(file.path)[1].lower() in TEXT_EXTENSIONS:
        return _import_decoder("arrays", "Text")
    raise ConvtoolError(
        "unsupported format; convtool reads JPEG, PNG, TIFF, WebP, AVIF, HEIC, GIF, "
        "BMP, PNM, .npy, .txt and .csv"
    )


@cache
def _import_decoder(module: str, class_name: str) -> type[Decoder]:
    decoder_class: type[Decoder] = getattr(import_module(f"convtool.files.decoders.{module}"), class_name)
    return decoder_class
