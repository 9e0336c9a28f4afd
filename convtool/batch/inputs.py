"""From the names on the command line to the files that they stand for. Names are literal."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from convtool.errors import ConvtoolError, describe
from convtool.files.formats import IMAGE_EXTENSIONS, InputFile

STANDARD_STREAM = "-"
# A byte order mark; or an extension or a line's end, with NULs between its characters.
WIDE_ENCODINGS = {
    "UTF-32": rb"\A\xff\xfe\0\0|\A\0\0\xfe\xff|[^\0]\0\0\0[^\0]",
    "UTF-16": rb"\A\xff\xfe|\A\xfe\xff|\.\0\w\0\w\0\w|\0\n\0|\0\n\Z",
}


class Input(NamedTuple):
    file: InputFile
    identity: int = 0  # the same through any link; 0 if it is no regular file
    size: int = 0
    subfolder: str = ""
    scanned: bool = False
    error: str | None = None

    @property
    def stem(self) -> str:
        path = self.file.path
        return "stdin" if path == STANDARD_STREAM else os.path.splitext(os.path.basename(path))[0]

    @property
    def extension(self) -> str:
        return os.path.splitext(self.file.path)[1]


def identity_of(status: os.stat_result) -> int:
    return status.st_dev << 128 | status.st_ino


def stream_identity(descriptor: int) -> int:
    """Of the file that a standard stream was redirected to; 0 if there is none."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            return identity_of(status)
    return 0


def listed_names(listing: bytes, nul_separated: bool) -> list[str]:
    for encoding, sign in WIDE_ENCODINGS.items():
        if re.search(sign, listing):
            raise ConvtoolError(f"the list of names is {encoding} text; save it as UTF-8")
    lines = (
        listing.split(b"\0")
        if nul_separated or b"\0" in listing
        else listing.removeprefix(b"\xef\xbb\xbf").splitlines()
    )
    # In a list, a dash is a file's name.
    return [os.fsdecode(b"./-" if line == b"-" else line) for line in lines if line.strip(b"\r\n")]


def gather(names: Iterable[str], recursive: bool, stdin: BinaryIO) -> Iterator[Input]:
    for name in names:
        if name == STANDARD_STREAM:
            yield Input(InputFile(name, stdin.read()), stream_identity(0))
        elif os.path.isdir(name):
            yield from _scan(name, "", recursive)
        else:
            yield _examine(name)


def _examine(path: str, subfolder: str = "", scanned: bool = False) -> Input:
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return Input(InputFile(path), identity_of(status), status.st_size, subfolder, scanned)
        if scanned or not (stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)):
            return Input(InputFile(path), error="not a regular file")
        with open(path, "rb") as pipe:
            return Input(InputFile(path, pipe.read()))
    except OSError as error:
        return Input(InputFile(path), error=describe(error))


def _scan(folder: str, subfolder: str, recursive: bool) -> Iterator[Input]:
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.name, entry.is_dir(), entry.is_symlink()) for entry in entries)
    except OSError as error:
        yield Input(InputFile(folder), error=describe(error))
        return
    prefix = os.path.join(folder, "")
    for name, is_folder, is_link in found:
        if name.startswith("."):
            continue
        if not is_folder and name[name.rfind(".") :].lower() in IMAGE_EXTENSIONS:
            yield _examine(prefix + name, subfolder, scanned=True)
        elif is_folder and recursive and not is_link:
            yield from _scan(prefix + name, os.path.join(subfolder, name), recursive)
