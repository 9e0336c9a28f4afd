"""Set NumPy and the BLAS up for work on strips, and restore them in a process that is not ours."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from convtool.arithmetic import blas
from convtool.engine import applying, memory


@contextmanager
def arithmetic() -> Iterator[None]:
    """Let NaN and overflow show in the results, not as warnings."""
    with np.errstate(all="ignore"):
        np.setbufsize(512)  # Otherwise ufuncs first copy every row that is shorter than 8192 values.
        yield


_lock = threading.Lock()
_blas_limits: list[Any] = []  # There is one for each call under way.


@contextmanager
def as_guest() -> Iterator[None]:
    """Hold BLAS to one thread until the last caller leaves, and then keep nothing."""
    with _lock:
        _blas_limits.append(blas.LIBRARIES.limit(limits=1))
    try:
        with arithmetic():
            yield
    finally:
        with _lock:
            if _blas_limits:
                _blas_limits.pop().restore_original_limits()
            if not _blas_limits:
                applying.clear_caches()
                memory.release()


def _after_fork() -> None:
    """Start afresh in a child process, where the threads that were at work do not exist."""
    global _lock
    _lock = threading.Lock()
    while _blas_limits:
        _blas_limits.pop().restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
