"""Writes that appear whole under their name, or not at all."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from convtool.errors import ConvtoolError, describe

_unfinished: set[str] = set()
_naming = threading.RLock()  # a signal handler may run while its own thread holds it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)  # those files are the parent's to finish


def located(path: str) -> str:
    """A path that works now, for what `path` means once its folders are made: `new/../a` is `a`."""
    return path if os.path.exists(path) else os.path.realpath(path)


def is_special(path: str) -> bool:
    """A device or a pipe, which is written to and never replaced."""
    path = located(path)
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def exists_error(path: str) -> ConvtoolError:
    return ConvtoolError(f"{path} already exists; pass --overwrite to replace it")


@contextmanager
def atomic_write(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    """The stream can be read back, unless it is a device or a pipe."""
    try:
        _make_folder_of(path)
        in_place = os.path.exists(path) and is_special(path)
        with open(path, "wb") if in_place else _published(path, overwrite) as out:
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


def remove_temporaries(folder: str, process: int) -> None:
    """Those of a process that was killed."""
    with suppress(OSError, ValueError):
        for name in os.listdir(folder or "."):
            if name.startswith(_temporary_prefix(process)):
                os.unlink(os.path.join(folder, name))


def _temporary_prefix(process: int) -> str:
    return f".convtool-{process}-"


def _make_folder_of(path: str) -> None:
    if not os.path.exists(folder := os.path.dirname(path) or "."):
        os.makedirs(folder, exist_ok=True)


@contextmanager
def _published(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    target = path
    if os.path.islink(path):
        _make_folder_of(target := os.path.realpath(path))
    folder = os.path.dirname(target) or "."
    temporary = os.path.join(folder, f"{_temporary_prefix(os.getpid())}{os.urandom(8).hex()}.tmp")
    _unfinished.add(temporary)
    try:
        nameless = _open_nameless(folder)
        with _naming:
            out = open(temporary, "x+b") if nameless is None else open(nameless, "w+b")  # noqa: SIM115
        with out:
            yield out
            out.flush()
            if nameless is not None:
                with suppress(FileExistsError):
                    _link_nameless(nameless, target)
                    return
                with _naming:
                    _link_nameless(nameless, temporary)
        if overwrite:
            with suppress(OSError):  # there is no such file, or the file system has no modes (FAT, SMB)
                os.chmod(temporary, os.stat(target).st_mode & 0o777)
            os.replace(temporary, target)
        elif not _claim(temporary, target):
            raise exists_error(path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        _unfinished.discard(temporary)


def _link_nameless(descriptor: int, path: str) -> None:
    # Naming a folder descriptor makes Python call linkat, which follows the /proc link.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def _open_nameless(folder: str) -> int | None:
    """A file that leaves nothing behind even after SIGKILL, where the system has such a thing."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _claim(temporary: str, target: str) -> bool:
    """Give the file its name, unless another process has taken that name for other content."""
    try:
        os.link(temporary, target)
    except OSError as error:
        if isinstance(error, FileExistsError) or os.path.lexists(target):
            from filecmp import cmp

            return cmp(temporary, target, shallow=False)  # a job that ran twice, after a worker was lost
        os.rename(temporary, target)  # memory cards have no hard links
    return True
