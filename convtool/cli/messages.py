"""Lines on standard error, and the exit statuses that go with them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

from convtool.errors import ConvtoolError

FAILED = 1
BAD_USAGE = 2


class InputFailed(ConvtoolError):
    """The command was well formed, but an input or a write failed."""


@contextmanager
def as_failure() -> Iterator[None]:
    """Give the errors in this block the exit status of a failure, and not that of bad usage."""
    try:
        yield
    except ConvtoolError as error:
        raise InputFailed(str(error)) from error


def printable(text: str) -> str:
    """Escape control characters, so that the text is one line whatever the file names in it hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def complain(message: str) -> None:
    """Print one line on standard error."""
    print(f"convtool: {printable(message)}", file=sys.stderr, flush=True)


def progress_bar(**settings: Any) -> Any:
    """Make a tqdm bar that clears itself at the end."""
    from tqdm import tqdm

    # Its usual lock is one for processes, which Python 3.14 and later report as leaked after Ctrl-C.
    tqdm.set_lock(RLock())
    return tqdm(leave=False, **settings)
