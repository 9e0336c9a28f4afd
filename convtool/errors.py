"""The one error family. Each message is a line that names the cause and, where it can, what to do."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class ConvtoolError(ValueError):
    """Something that the user can put right."""


def describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return str(error) if isinstance(error, ConvtoolError) else " ".join(str(error).split()) or repr(error)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say which file or layer an error belongs to."""
    try:
        yield
    except (ConvtoolError, OSError) as error:
        raise ConvtoolError(f"{subject}: {describe(error)}") from error


class parsing:
    """Libraries report a damaged file with exceptions of any class; turn them into ours."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, ConvtoolError | MemoryError):
            return
        if not (isinstance(error, OSError) and error.strerror):
            raise ConvtoolError(f"truncated or damaged {self.kind} file ({describe(error)})") from error


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ConvtoolError(
            f"this needs the `{extra}` extra: in convtool's source folder, run pip install '.[{extra}]'"
        ) from error


def unknown(what: str, name: str, known: Iterable[str]) -> ConvtoolError:
    from difflib import get_close_matches

    names = list(known)
    if nearest := get_close_matches(name.lower(), names, n=1):
        return ConvtoolError(f"unknown {what} {name!r}; did you mean {nearest[0]!r}?")
    choices = f"choose from {listing(names, 24)}" if names else "there are none here"
    return ConvtoolError(f"unknown {what} {name!r}; {choices}")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 channel" or "1,024 channels"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
