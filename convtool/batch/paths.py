"""Which file a path means, however it is spelled; and the files that no output may replace."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from convtool.batch.inputs import STANDARD_STREAM, Input, identity_of, stream_identity
from convtool.errors import ConvtoolError
from convtool.files.atomic import exists_error, resolve_path
from convtool.files.sidecars import outdated_sidecars, sidecars_of

STDIN, STDOUT = 0, 1


def real_path(path: str, real_folder: Callable[[str], str]) -> str:
    """As `os.path.realpath`, for a batch, which can cache the work on its few folders."""
    folder, name = os.path.split(path)
    path = os.path.join(real_folder(folder), name)
    return os.path.realpath(path) if os.path.islink(path) else path


def identity_of_file(path: str) -> int:
    try:
        return identity_of(os.stat(path))
    except OSError:
        return 0


def identity_at(path: str) -> int:
    """Of the file that is there once the path's missing folders are made; 0 if there is none."""
    return 0 if "\0" in path else identity_of_file(resolve_path(path))


class ReadFiles:
    """Every file that a command reads, none of which an output may replace. It holds their identities."""

    def __init__(self, sources: Sequence[Input], also_read: Iterable[str]) -> None:
        """`sources` are images, whose sidecars count too. `also_read` are the paths of any other files."""
        self.sources = sources
        paths = [*also_read, *(source.file.path for source in sources if source.error)]
        others = (stream_identity(STDIN) if path == STANDARD_STREAM else identity_at(path) for path in paths)
        self.given = {*(source.identity for source in sources), *others}

    def __contains__(self, identity: int) -> bool:
        return identity != 0 and (identity in self.given or identity in self._sidecars)

    @cached_property
    def _sidecars(self) -> set[int]:
        """These are sought only once some output is found to exist, since that means opening every input."""
        paths = []
        for source in self.sources:
            with suppress(OSError):
                if source.identity and source.file.is_tiff():
                    paths += sidecars_of(source.file.path).paths()
        return set(map(identity_of_file, paths))


def check_standard_output(inputs: ReadFiles) -> None:
    if stream_identity(STDOUT) in inputs:
        raise ConvtoolError("standard output is an input, which is never changed; redirect it elsewhere")


def check_single_output(path: str, overwrite: bool, inputs: ReadFiles) -> None:
    if identity_at(path) in inputs:
        raise ConvtoolError(f"{path} is an input, which is never replaced; name another output with -o")
    if os.path.isdir(resolve_path(path)):
        raise ConvtoolError(f"{path} is a folder, where a file should go")
    if not overwrite and os.path.isfile(resolve_path(path)):
        raise exists_error(path)


def check_outdated_sidecars(path: str, overwrite: bool, inputs: ReadFiles) -> None:
    """An earlier file's sidecars would misdescribe a new TIFF, so writing it removes them."""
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
    """Equal for any two names that some file system takes for one."""
    return unicodedata.normalize("NFD", path).upper().casefold()


def are_one_name(first: str, second: str) -> bool:
    """For real paths that fold alike. Only the file system knows, so it is tried in a scratch folder."""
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
