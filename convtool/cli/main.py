"""The process: its set-up, its signals and its exit status."""

import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import NoReturn

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main() -> NoReturn:
    # Imports make many objects and little garbage; at the default threshold, collecting slows start-up.
    gc.set_threshold(200_000)
    # The workers bring the cores. BLAS reads this when NumPy is imported.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # decoders remark on metadata that convtool does not use
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _die_of)
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:  # closed, as by `<&-`
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    from convtool.cli.commands import run_command

    try:
        status = run_command(sys.argv[1:])
    except BrokenPipeError:
        _die_of(getattr(signal, "SIGPIPE", signal.SIGTERM))
    _abandon_writes()
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # everything is written and flushed; tearing down the modules would only take time


def _abandon_writes() -> None:
    if abandon := getattr(sys.modules.get("convtool.files.atomic"), "abandon_unfinished", None):
        abandon()


def _die_of(number: int, frame: object = None) -> NoReturn:
    """By the signal itself, which is what tells a shell to stop its loop."""
    _abandon_writes()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)
