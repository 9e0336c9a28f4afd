"""Set the process up, handle its signals, and end it with the command's exit status."""

import atexit
import gc
import os
import signal
import sys
import warnings
from typing import NoReturn

from convtool.files.atomic import abandon_unfinished

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
GC_THRESHOLD = 200_000
SIGNAL_STATUS = 128  # A shell reports death by a signal as this plus the signal's number.


def main() -> NoReturn:
    """Run the `convtool` command."""
    _set_up_process()
    from convtool.cli.commands import run_command

    try:
        status = run_command(sys.argv[1:])
    except BrokenPipeError:
        _die_of(getattr(signal, "SIGPIPE", signal.SIGTERM))
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # It has been reported, and Python would report it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # Searching the modules for garbage is most of what an exit costs.
    sys.exit(status)


def _set_up_process() -> None:
    # Imports make many objects and little garbage; at the default threshold, collecting slows start-up.
    gc.set_threshold(GC_THRESHOLD)
    # convtool's own workers use the cores, so BLAS must not. It reads this when NumPy is imported.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # Decoders warn about metadata that convtool does not use.
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _die_of)
    atexit.register(abandon_unfinished)
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:  # The stream was closed, as by `<&-`.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _die_of(number: int, frame: object = None) -> NoReturn:
    """Remove unfinished files, and die of the signal itself, which is what tells a shell to stop its loop."""
    abandon_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(SIGNAL_STATUS + number)
