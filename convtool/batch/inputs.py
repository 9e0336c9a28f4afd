"""Find the files that the names on the command line stand for. Names are literal, not patterns."""

import os
import re
import stat
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from convtool.errors import ConvtoolError, describe
from convtool.files.formats import IMAGE_EXTENSIONS, InputFile

STANDARD_STREAM = "-"
STDIN, STDOUT = 0, 1
INODE_BITS = 128  # No file system has wider inode numbers.
# Each pattern matches a byte order mark, or else characters that have NULs between them, such as those of an
# extension or of a line's end.
WIDE_ENCODINGS = {
    "UTF-32": rb"\A\xff\xfe\0\0|\A\0\0\xfe\xff|[^\0]\0\0\0[^\0]",
    "UTF-16": rb"\A\xff\xfe|\A\xfe\xff|\.\0\w\0\w\0\w|\0\n\0|\0\n\Z",
}


class Input(NamedTuple):
    """A file that was named, or that was found in a folder."""

    file: InputFile
    identity: int = 0
    """A number that is the same through any link to the file, or 0 if it is no regular file."""
    size: int = 0
    subfolder: str = ""
    """Where it lies within the folder that was named."""
    is_scanned: bool = False
    """Whether it was found in a folder."""
    error: str | None = None

    @property
    def stem(self) -> str:
        """The file's name without its folder and extension."""
        path = self.file.path
        return "stdin" if path == STANDARD_STREAM else os.path.splitext(os.path.basename(path))[0]

    @property
    def extension(self) -> str:
        """The file's extension, with its dot."""
        return os.path.splitext(self.file.path)[1]


def identity_of(status: os.stat_result) -> int:
    """Return a number that tells a file from any other: its device and its inode."""
    return status.st_dev << INODE_BITS | status.st_ino


def stream_identity(descriptor: int) -> int:
    """Return the identity of the file that a standard stream was redirected to, or 0 if there is none."""
    with suppress(OSError):
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            return identity_of(status)
    return 0


def listed_names(content: bytes, nul_separated: bool) -> list[str]:
    """Read the names in a `--files-from` list, which are separated by line ends or by NULs."""
    for encoding, pattern in WIDE_ENCODINGS.items():
        if re.search(pattern, content):
            raise ConvtoolError(f"the list of names is {encoding} text; save it as UTF-8")
    if nul_separated or b"\0" in content:
        lines = content.split(b"\0")
    else:
        lines = content.removeprefix(BOM_UTF8).splitlines()
    # In a list, a dash is a file's name.
    return [os.fsdecode(b"./-" if line == b"-" else line) for line in lines if line.strip(b"\r\n")]


def gather(names: Iterable[str], recursive: bool, stdin: BinaryIO) -> Iterator[Input]:
    """Give the inputs of these names: a file, the images of a folder in order, or standard input for `-`."""
    for name in names:
        if name == STANDARD_STREAM:
            yield Input(InputFile(name, stdin.read()), stream_identity(STDIN))
        elif os.path.isdir(name):
            yield from _scan(name, "", recursive)
        else:
            yield _examine(name)


def _examine(path: str, subfolder: str = "", is_scanned: bool = False) -> Input:
    """Describe one file. A pipe is read at once, but only if it was named, since reading may wait forever."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return Input(InputFile(path), identity_of(status), status.st_size, subfolder, is_scanned)
        is_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
        if is_scanned or not is_pipe:
            return Input(InputFile(path), error="not a regular file")
        with open(path, "rb") as pipe:
            return Input(InputFile(path, pipe.read()))
    except OSError as error:
        return Input(InputFile(path), error=describe(error))


def _scan(folder: str, subfolder: str, recursive: bool) -> Iterator[Input]:
    try:
        with os.scandir(folder) as scan:
            entries = sorted((entry.name, entry.is_dir(), entry.is_symlink()) for entry in scan)
    except OSError as error:
        yield Input(InputFile(folder), error=describe(error))
        return
    prefix = os.path.join(folder, "")
    for name, is_folder, is_link in entries:
        if name.startswith("."):
            continue
        extension = name[name.rfind(".") :].lower()
        if not is_folder and extension in IMAGE_EXTENSIONS:
            yield _examine(prefix + name, subfolder, is_scanned=True)
        elif is_folder and recursive and not is_link:
            yield from _scan(prefix + name, os.path.join(subfolder, name), recursive)
