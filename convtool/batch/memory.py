"""Bound the memory of the images that are in work at once."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CAPACITY_BYTES = 352 << 20


class TooLarge(BaseException):
    """The task must go to another process. It is no Exception, which would count as the input's failure."""


class Gate:
    """Lets jobs start only while their memory together fits a capacity. All sizes are in bytes."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.largest_job = math.inf
        """A process that has only a share of the capacity lowers this."""
        self._used = 0
        self._first_in_line = threading.Lock()
        self._room_freed = threading.Condition()

    @contextmanager
    def admit(self, size: int) -> Iterator[None]:
        """Wait for room. A job larger than the capacity runs alone, and small ones cannot starve it."""
        if size > self.largest_job:
            raise TooLarge
        with self._first_in_line, self._room_freed:
            self._room_freed.wait_for(lambda: not self._used or self._used + size <= self.capacity)
            self._used += size
        try:
            yield
        finally:
            with self._room_freed:
                self._used -= size
                self._room_freed.notify()

    def is_crowded_by(self, size: int, workers: int) -> bool:
        """Tell whether jobs of this size are too large for every worker to have one."""
        return size * workers > self.capacity


GATE = Gate(CAPACITY_BYTES)
