"""Hand tasks to an executor, a bounded number at a time, and return their outcomes in input order."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import Protocol
from weakref import WeakSet

from convtool.batch.recipe import TINY_FILE_BYTES, Job, Recipe
from convtool.batch.work import run_task
from convtool.batch.writing import Outcome
from convtool.workers import Workers

TASK_JOBS, TASK_BYTES = 128, 96_000  # small files share a task, so that it outweighs its handling

Pending = Callable[[], list[Outcome]]
"""Waits for a task."""


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks to have in flight."""

    def submit(self, jobs: Sequence[Job]) -> Pending: ...


class LocalExecutor:
    """Threads across images; or across one image's strips, where images come singly or are huge."""

    def __init__(self, recipe: Recipe, workers: int, one_at_a_time: bool) -> None:
        self.recipe, self.images, self.strips = recipe, Workers(workers), Workers(workers)
        self.capacity = 1 if one_at_a_time or workers == 1 else 3 * workers
        self._in_flight: WeakSet[Future[list[Outcome]]] = WeakSet()

    def submit(self, jobs: Sequence[Job]) -> Pending:
        if self.capacity == 1:
            return lambda: run_task(self.recipe, jobs, self.strips, alone=True)
        future = self.images.submit(lambda jobs: run_task(self.recipe, jobs, self.strips), jobs)
        self._in_flight.add(future)
        return future.result

    def close(self) -> None:
        """If the run ends early, as when its report cannot be written, start no more."""
        for future in self._in_flight:
            future.cancel()


def suits_processes(jobs: Sequence[Job], workers: int) -> bool:
    """Many tiny files, on a system where forking is safe."""
    many = workers > 1 and len(jobs) >= 500
    return many and sys.platform == "linux" and all(job.size < TINY_FILE_BYTES for job in jobs)


def failed(jobs: Sequence[Job], error: str) -> list[Outcome]:
    return [Outcome(job.origin(frame), error=job.error or error) for job in jobs for frame in job.frames]


def run_jobs(executor: Executor, jobs: Sequence[Job], fail_fast: bool) -> Iterator[Outcome]:
    most = 1 if fail_fast else min(TASK_JOBS, max(1, len(jobs) // (2 * executor.capacity)))
    tasks = map(executor.submit, _tasks(jobs, most))
    pending = deque(islice(tasks, executor.capacity))
    while pending:
        outcomes = pending.popleft()()
        if fail_fast and any(outcome.error for outcome in outcomes):
            tasks = map(executor.submit, ())  # those in flight still report what they wrote
        pending.extend(islice(tasks, max(0, executor.capacity - len(pending))))
        yield from outcomes


def _tasks(jobs: Sequence[Job], most: int) -> Iterator[list[Job]]:
    task: list[Job] = []
    size = 0
    for job in jobs:
        task.append(job)
        size += job.size
        if len(task) >= most or size >= TASK_BYTES:
            yield task
            task, size = [], 0
    if task:
        yield task
