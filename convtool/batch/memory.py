"""Bounds the memory of the images in work at once."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class TooLarge(BaseException):
    """The task must go to another process. It is no Exception, which would count as the input's failure."""


class Gate:
    def __init__(self, capacity: int) -> None:
        self.capacity, self._used = capacity, 0
        self.largest = math.inf  # lowered in a process that has only a share of the capacity
        self._turn, self._changed = threading.Lock(), threading.Condition()

    @contextmanager
    def admit(self, need: int) -> Iterator[None]:
        """Wait for room. A job larger than the capacity runs alone, and small ones cannot starve it."""
        if need > self.largest:
            raise TooLarge
        with self._turn, self._changed:
            self._changed.wait_for(lambda: not self._used or self._used + need <= self.capacity)
            self._used += need
        try:
            yield
        finally:
            with self._changed:
                self._used -= need
                self._changed.notify()

    def is_crowded_by(self, need: int, workers: int) -> bool:
        """Whether jobs of this size are too large for every worker to have one."""
        return need * workers > self.capacity


GATE = Gate(352 << 20)
