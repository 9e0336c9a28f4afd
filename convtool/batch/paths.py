"""Tell which file a path means, however it is spelled, and keep outputs from replacing inputs."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from convtool.batch.inputs import STANDARD_STREAM, STDIN, STDOUT, Input, identity_of, stream_identity
from convtool.errors import ConvtoolError
from convtool.files.atomic import exists_error, resolve_path
from convtool.files.sidecars import outdated_sidecars, sidecars_of


def real_path(path: str, real_folder: Callable[[str], str]) -> str:
    """Do as `os.path.realpath` does. A batch has few folders, so it passes a `real_folder` with a cache."""
    folder, name = os.path.split(path)
    path = os.path.join(real_folder(folder), name)
    return os.path.realpath(path) if os.path.islink(path) else path


def identity_of_file(path: str) -> int:
    """Return the identity of the file at this path, or 0 if there is none."""
    try:
        return identity_of(os.stat(path))
    except OSError:
        return 0


def identity_at(path: str) -> int:
    """Return the identity of the file that the path will mean once its missing folders are made, or 0."""
    return 0 if "\0" in path else identity_of_file(resolve_path(path))


class ReadFiles:
    """Every file that a command reads, none of which an output may replace. It holds their identities."""

    def __init__(self, sources: Sequence[Input], also_read: Iterable[str]) -> None:
        """`sources` are images, whose sidecars count too. `also_read` are the paths of any other files."""
        self.sources = sources
        paths = [*also_read, *(source.file.path for source in sources if source.error)]
        others = (stream_identity(STDIN) if path == STANDARD_STREAM else identity_at(path) for path in paths)
        self._named = {*(source.identity for source in sources), *others}

    def __contains__(self, identity: int) -> bool:
        return identity != 0 and (identity in self._named or identity in self._sidecars)

    @cached_property
    def _sidecars(self) -> set[int]:
        """The inputs' sidecars. Finding them opens every input, so it waits until some output exists."""
        paths = []
        for source in self.sources:
            with suppress(OSError):
                if source.identity and source.file.is_tiff():
                    paths += sidecars_of(source.file.path).paths()
        return set(map(identity_of_file, paths))


def check_standard_output(inputs: ReadFiles) -> None:
    """Refuse standard output if it is redirected to an input."""
    if stream_identity(STDOUT) in inputs:
        raise ConvtoolError("standard output is an input, which is never changed; redirect it elsewhere")


def check_single_output(path: str, overwrite: bool, inputs: ReadFiles) -> None:
    """Refuse an output that is an input or a folder, or that exists and may not be overwritten."""
    if identity_at(path) in inputs:
        raise ConvtoolError(f"{path} is an input, which is never replaced; name another output with -o")
    if os.path.isdir(resolve_path(path)):
        raise ConvtoolError(f"{path} is a folder, where a file should go")
    if not overwrite and os.path.isfile(resolve_path(path)):
        raise exists_error(path)


def check_outdated_sidecars(path: str, overwrite: bool, inputs: ReadFiles) -> None:
    """Refuse a new TIFF unless an earlier file's sidecars, which would misdescribe it, may be removed."""
    for sidecar in outdated_sidecars(resolve_path(path)):
        if identity_of_file(sidecar) in inputs:
            raise ConvtoolError(
                f"{sidecar} is an input, and would pass for part of {path}; name another output"
            )
        if not overwrite:
            raise ConvtoolError(
                f"{sidecar} describes an earlier {os.path.basename(path)}; pass --overwrite to remove it"
            )


def folded(path: str) -> str:
    """Return text that is equal for any two paths that some file system takes for one."""
    return unicodedata.normalize("NFD", path).upper().casefold()


def are_one_name(first: str, second: str) -> bool:
    """Tell whether two real paths that fold alike mean one file.

    Only the file system knows, so the names are tried in a scratch folder.
    """
    if first == second:
        return True
    from tempfile import TemporaryDirectory

    base = os.path.commonpath([os.path.dirname(first), os.path.dirname(second)])
    while not os.path.isdir(base) and base != os.path.dirname(base):
        base = os.path.dirname(base)
    with suppress(OSError), TemporaryDirectory(".tmp", ".convtool-", base) as scratch:
        os.makedirs(scratch + os.sep + first[len(base) :])
        return os.path.lexists(scratch + os.sep + second[len(base) :])
    return False
