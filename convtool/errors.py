"""convtool's error class, and helpers that word its messages.

Each message is one line that names the cause and, where it can, what to do.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MAX_LISTED_CHOICES = 24


class ConvtoolError(ValueError):
    """An error that the user can put right, such as a bad option or a damaged file."""


def describe(error: Exception) -> str:
    """Return an exception of any class as one line for the user."""
    if isinstance(error, MemoryError):
        return "not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, ConvtoolError):
        return str(error)
    one_line = " ".join(str(error).split())
    return one_line or repr(error)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put the name of a file, a layer or an option before the message of an error in the block.

    An `OSError` becomes a `ConvtoolError`. Errors of other classes pass unchanged.
    """
    try:
        yield
    except (ConvtoolError, OSError) as error:
        raise ConvtoolError(f"{subject}: {describe(error)}") from error


class parsing:
    """Report a library's failure in the block as a damaged file. `kind` names the format, such as "PNG".

    Libraries meet a damaged file with exceptions of any class.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_class: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not _names_its_cause(error):
            raise ConvtoolError(f"truncated or damaged {self.kind} file ({describe(error)})") from error


def _names_its_cause(error: Exception) -> bool:
    # An OSError from the system has a `strerror`. One that a library raises for bad data has none.
    is_from_system = isinstance(error, OSError) and bool(error.strerror)
    return is_from_system or isinstance(error, ConvtoolError | MemoryError)


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into advice to install this optional extra."""
    try:
        yield
    except ImportError as error:
        raise ConvtoolError(
            f"this needs the `{extra}` extra: in convtool's source folder, run pip install '.[{extra}]'"
        ) from error


def unknown(what: str, name: object, known: Iterable[str]) -> ConvtoolError:
    """Return the error for a name that is not among the known ones. `what` is its kind, such as "layer".

    The message suggests the nearest name, or lists the choices if none is near.
    """
    from difflib import get_close_matches  # Only a run that fails pays for this import.

    names = list(known)
    if nearest := get_close_matches(str(name).lower(), names, n=1):
        return ConvtoolError(f"unknown {what} {name!r}; did you mean {nearest[0]!r}?")
    choices = f"choose from {listing(names, MAX_LISTED_CHOICES)}" if names else "there are none here"
    return ConvtoolError(f"unknown {what} {name!r}; {choices}")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 channel" or "1,024 channels"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: list[str], limit: int = 6) -> str:
    """Join up to `limit` names with commas and count the rest, as in "a, b and 3 more"."""
    text = ", ".join(names[:limit])
    if len(names) > limit:
        text += f" and {len(names) - limit:,} more"
    return text
