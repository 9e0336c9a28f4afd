"""Writes that appear whole under their name, or not at all."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from convtool.errors import ConvtoolError, describe

_unfinished: set[str] = set()
_naming = threading.RLock()  # a signal handler may run while its own thread holds it


def is_special(path: str) -> bool:
    """A device or a pipe, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def exists_error(path: str) -> ConvtoolError:
    return ConvtoolError(f"{path} already exists; pass --overwrite to replace it")


@contextmanager
def atomic_write(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    try:
        with open(path, "wb") if is_special(path) else _published(path, overwrite) as out:
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConvtoolError(f"cannot write {path}: {describe(error)}") from error


def abandon_unfinished() -> None:
    """For a process about to die: remove its temporary files, and let no thread make another."""
    _naming.acquire()
    for path in list(_unfinished):
        with suppress(OSError):
            os.unlink(path)


@contextmanager
def _published(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    target = os.path.realpath(path) if os.path.islink(path) else path
    folder = os.path.dirname(target) or "."
    if not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(folder, f".convtool-{os.urandom(8).hex()}.tmp")
    _unfinished.add(temporary)
    try:
        nameless = _open_nameless(folder)
        with _naming:
            out = open(temporary, "xb") if nameless is None else open(nameless, "wb")  # noqa: SIM115
        with out:
            yield out
            out.flush()
            if nameless is not None:
                with _naming:
                    # Naming a folder descriptor makes Python call linkat, which follows the /proc link.
                    os.link(f"/proc/self/fd/{nameless}", temporary, src_dir_fd=nameless)
        if overwrite:
            with suppress(FileNotFoundError):
                os.chmod(temporary, os.stat(target).st_mode & 0o777)
            os.replace(temporary, target)
        elif not _claim(temporary, target):
            raise exists_error(path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        _unfinished.discard(temporary)


def _open_nameless(folder: str) -> int | None:
    """A file that leaves nothing behind even after SIGKILL, where the system has such a thing."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def _claim(temporary: str, target: str) -> bool:
    """Give the file its name, unless another process has taken that name for other content."""
    try:
        os.link(temporary, target)
    except OSError as error:
        if error.errno == errno.EEXIST or os.path.lexists(target):
            from filecmp import cmp

            return cmp(temporary, target, shallow=False)  # a job that ran twice, after a worker was lost
        os.rename(temporary, target)  # memory cards have no hard links
    return True
