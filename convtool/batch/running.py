"""Hand tasks to an executor, a bounded number at a time, and return their outcomes in input order."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from convtool.batch.outcome import Outcome
from convtool.batch.recipe import TINY_FILE_BYTES, Job, Recipe
from convtool.batch.work import run_task
from convtool.engine.workers import Workers

TASK_JOBS, TASK_BYTES = 128, 96_000  # small files share a task, so that it outweighs its handling

Pending = Callable[[], list[Outcome]]
"""Waits for a task."""


class Executor(Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks to have in flight."""

    def submit(self, jobs: Sequence[Job]) -> Pending: ...


class OneAtATime:
    """The threads share each image's strips."""

    capacity = 1

    def __init__(self, recipe: Recipe, workers: int) -> None:
        self.recipe, self.strips = recipe, Workers(workers)

    def submit(self, jobs: Sequence[Job]) -> Pending:
        return lambda: run_task(self.recipe, jobs, self.strips, alone=True)


class ThreadedExecutor:
    """The threads take an image each, and share the strips of a huge one."""

    def __init__(self, recipe: Recipe, workers: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.recipe, self.images, self.strips = recipe, ThreadPoolExecutor(workers), Workers(workers)
        self.capacity = 3 * workers

    def submit(self, jobs: Sequence[Job]) -> Pending:
        return self.images.submit(run_task, self.recipe, jobs, self.strips).result

    def close(self) -> None:
        """If the run ends early, as when its report cannot be written, start no more."""
        self.images.shutdown(wait=False, cancel_futures=True)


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
