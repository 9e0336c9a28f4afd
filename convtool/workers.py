"""Threads. NumPy and the codecs release the GIL, so threads use every core and share one copy of the data."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Workers:
    """A pool that starts its threads on first use."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count)

    def submit(self, task: Callable[[Item], Value], item: Item) -> Future[Value]:
        # The context carries the caller's NumPy error state into the thread.
        return self._pool.submit(copy_context().run, task, item)

    def map(self, task: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        """Results in order, with only a few waiting at a time."""
        if self.count == 1 or len(items) == 1:
            yield from map(task, items)
            return
        futures = (self.submit(task, item) for item in items)
        pending = deque(islice(futures, 2 * self.count))
        try:
            while pending:
                result = pending.popleft().result()
                pending.extend(islice(futures, 1))
                yield result
        finally:
            wait([future for future in pending if not future.cancel()])

    def run(self, task: Callable[[Item], object], items: Iterable[Item]) -> None:
        deque(self.map(task, list(items)), maxlen=0)


SERIAL = Workers(1)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread in a process that is not ours, until the last caller leaves."""
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
