"""Write files so that they appear whole under their name, or not at all."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from convtool.errors import ConvtoolError, describe

PERMISSION_BITS = 0o777

_temporary_paths: set[str] = set()
# A thread holds this lock while it puts a temporary name into a folder. It is re-entrant because a signal
# handler may run while its own thread holds it.
_naming_lock = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_temporary_paths.clear)  # Those files are the parent's to finish.


def resolve_path(path: str) -> str:
    """Return a path that already leads where `path` will once its folders are made: `new/../a` is `a`."""
    return path if os.path.exists(path) else os.path.realpath(path)


def is_device_or_pipe(path: str) -> bool:
    """Tell whether the path is a device or a pipe, which is written to and never replaced."""
    path = resolve_path(path)
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def exists_error(path: str) -> ConvtoolError:
    """Return the error for an output whose name is taken."""
    return ConvtoolError(f"{path} already exists; pass --overwrite to replace it")


@contextmanager
def atomic_write(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    """Open a stream whose content appears at `path` once the block has ended without an error.

    The stream can be read back, unless the path is a device or a pipe, which is written to directly.
    """
    try:
        _make_folder_of(path)
        in_place = os.path.exists(path) and is_device_or_pipe(path)
        with open(path, "wb") if in_place else _write_through_temporary(path, overwrite) as out:
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConvtoolError(f"cannot write {path}: {describe(error)}") from error


def abandon_unfinished() -> None:
    """Remove the temporary files of this process, which is about to die, and let no thread make another."""
    _naming_lock.acquire()
    for path in list(_temporary_paths):
        with suppress(OSError):
            os.unlink(path)


def remove_temporaries(folder: str, process: int) -> None:
    """Remove the temporary files that a killed process, given by its id, has left in a folder."""
    with suppress(OSError, ValueError):
        for name in os.listdir(folder or "."):
            if name.startswith(_temporary_prefix(process)):
                os.unlink(os.path.join(folder, name))


def _temporary_prefix(process: int) -> str:
    return f".convtool-{process}-"


def _make_folder_of(path: str) -> None:
    folder = os.path.dirname(path) or "."
    if not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)


@contextmanager
def _write_through_temporary(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    target = path
    if os.path.islink(path):
        target = os.path.realpath(path)
        _make_folder_of(target)
    folder = os.path.dirname(target) or "."
    temporary = os.path.join(folder, f"{_temporary_prefix(os.getpid())}{os.urandom(8).hex()}.tmp")
    _temporary_paths.add(temporary)
    try:
        nameless = _open_nameless(folder)
        with _naming_lock:
            out = open(temporary, "x+b") if nameless is None else open(nameless, "w+b")  # noqa: SIM115
        with out:
            yield out
            out.flush()
            if nameless is not None:
                with suppress(FileExistsError):
                    _link_nameless(nameless, target)
                    return
                # A link cannot replace a file, so the new one needs a temporary name after all.
                with _naming_lock:
                    _link_nameless(nameless, temporary)
        if overwrite:
            _replace_keeping_permissions(temporary, target)
        elif not _claim_name(temporary, target):
            raise exists_error(path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        _temporary_paths.discard(temporary)


def _open_nameless(folder: str) -> int | None:
    """Return the descriptor of a file that leaves nothing behind even after SIGKILL, if the system can."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _link_nameless(descriptor: int, path: str) -> None:
    # Naming a folder descriptor makes Python call linkat, which follows the /proc link.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def _replace_keeping_permissions(temporary: str, target: str) -> None:
    with suppress(OSError):  # There may be no such file, and FAT and SMB have no permissions.
        os.chmod(temporary, os.stat(target).st_mode & PERMISSION_BITS)
    os.replace(temporary, target)


def _claim_name(temporary: str, target: str) -> bool:
    """Give the file its name. Return False if another process has taken that name for other content."""
    try:
        os.link(temporary, target)
    except OSError as error:
        if isinstance(error, FileExistsError) or os.path.lexists(target):
            from filecmp import cmp

            # Equal content is no conflict, since a job runs twice if its worker was lost.
            return cmp(temporary, target, shallow=False)
        os.rename(temporary, target)  # Memory cards have no hard links.
    return True
