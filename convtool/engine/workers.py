"""Worker threads. NumPy and the codecs release the GIL, so threads use every core and share the data."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Workers:
    """The threads live for one `map`, so none is left to trouble a fork or the interpreter's exit."""

    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, task: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        """Call a task on each item, and give the results in order. Only a few wait at a time."""
        todo: SimpleQueue[Any] = SimpleQueue()
        count = min(self.count, len(items))
        threads = _start(lambda: _serve(task, todo), count) if count > 1 else []
        if not threads:
            yield from map(task, items)
            return
        answers: deque[SimpleQueue[Any]] = deque()
        try:
            for item in items:
                answers.append(SimpleQueue())
                todo.put((item, answers[-1]))
                if len(answers) > 2 * count:
                    yield _result(answers.popleft())
            while answers:
                yield _result(answers.popleft())
        finally:
            with suppress(Empty):  # Items that no thread has started are dropped.
                while True:
                    todo.get_nowait()
            for _ in threads:
                todo.put(None)
            for thread in threads:
                thread.join()

    def run(self, task: Callable[[Item], object], items: Iterable[Item]) -> None:
        """Call a task on each item, and wait for them all."""
        deque(self.map(task, list(items)), maxlen=0)


SERIAL = Workers(1)


def _start(work: Callable[[], None], count: int) -> list[Thread]:
    """Start as many of these threads as the system gives, which is none while Python is shutting down."""
    threads = []
    with suppress(RuntimeError):
        for _ in range(count):
            # The context carries the caller's NumPy settings into the thread.
            thread = Thread(target=copy_context().run, args=[work], daemon=True)
            thread.start()
            threads.append(thread)
    return threads


def _serve(task: Callable[[Any], Any], todo: SimpleQueue[Any]) -> None:
    for item, answer in iter(todo.get, None):
        try:
            answer.put((task(item), None))
        except BaseException as error:
            answer.put((None, error))


def _result(answer: SimpleQueue[Any]) -> Any:
    value, error = answer.get()
    if error is not None:
        raise error
    return value
