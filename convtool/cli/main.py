"""The process: its set-up, its signals and its exit status."""

import atexit
import gc
import os
import signal
import sys
import warnings
from typing import NoReturn

from convtool.files.atomic import abandon_unfinished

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
    atexit.register(abandon_unfinished)
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:  # closed, as by `<&-`
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    from convtool.cli.commands import run_command

    try:
        status = run_command(sys.argv[1:])
    except BrokenPipeError:
        _die_of(getattr(signal, "SIGPIPE", signal.SIGTERM))
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # it has been reported, and Python would report it again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # searching the modules for garbage is most of what an exit costs
    sys.exit(status)


def _die_of(number: int, frame: object = None) -> NoReturn:
    """By the signal itself, which is what tells a shell to stop its loop."""
    abandon_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)
