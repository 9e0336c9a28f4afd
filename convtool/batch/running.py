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

# Small files share a task, up to these limits, so that its work outweighs its handling.
MAX_TASK_JOBS = 128
MAX_TASK_BYTES = 96_000
TASKS_PER_WORKER = 3  # With this many in flight, a worker does not wait while an earlier task is reported.
MIN_JOBS_TO_FORK = 500

PendingTask = Callable[[], list[Outcome]]
"""Calling it waits for the task, and returns its outcomes."""


class Executor(Protocol):
    """Runs tasks of one recipe somewhere."""

    @property
    def capacity(self) -> int:
        """How many tasks to have in flight."""

    def submit(self, jobs: Sequence[Job]) -> PendingTask:
        """Queue these jobs as one task."""


class OneAtATime:
    """Runs one image at a time, whose strips the threads share."""

    capacity = 1

    def __init__(self, recipe: Recipe, worker_count: int) -> None:
        self.recipe = recipe
        self.workers = Workers(worker_count)

    def submit(self, jobs: Sequence[Job]) -> PendingTask:
        return lambda: run_task(self.recipe, jobs, self.workers, is_alone=True)


class ThreadedExecutor:
    """Gives the threads an image each. They share the strips of a huge one."""

    def __init__(self, recipe: Recipe, worker_count: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.recipe = recipe
        self.image_pool = ThreadPoolExecutor(worker_count)
        self.strip_workers = Workers(worker_count)
        self.capacity = TASKS_PER_WORKER * worker_count

    def submit(self, jobs: Sequence[Job]) -> PendingTask:
        return self.image_pool.submit(run_task, self.recipe, jobs, self.strip_workers).result

    def close(self) -> None:
        """Start no more tasks. A run may end early, as when its report cannot be written."""
        self.image_pool.shutdown(wait=False, cancel_futures=True)


def suits_processes(jobs: Sequence[Job]) -> bool:
    """Tell whether these are many tiny files, on a system where forking is safe."""
    if len(jobs) < MIN_JOBS_TO_FORK or sys.platform != "linux":
        return False
    return all(job.size < TINY_FILE_BYTES for job in jobs)


def failed_outcomes(jobs: Sequence[Job], error: str) -> list[Outcome]:
    """Return a failure for each frame of these jobs. A job that already had an error keeps it."""
    return [Outcome(job.origin(frame), error=job.error or error) for job in jobs for frame in job.frames]


def run_jobs(executor: Executor, jobs: Sequence[Job], fail_fast: bool) -> Iterator[Outcome]:
    """Give the outcomes of the jobs, in order. With `fail_fast`, no task is submitted after a failure."""
    # Tasks stay small enough that there are enough of them to fill the executor twice.
    jobs_per_task = min(MAX_TASK_JOBS, max(1, len(jobs) // (2 * executor.capacity)))
    tasks = _grouped_into_tasks(jobs, 1 if fail_fast else jobs_per_task)
    in_flight = deque(map(executor.submit, islice(tasks, executor.capacity)))
    while in_flight:
        wait_for_oldest = in_flight.popleft()
        outcomes = wait_for_oldest()
        if fail_fast and any(outcome.error for outcome in outcomes):
            tasks = iter(())  # Those in flight still report what they wrote.
        room = max(0, executor.capacity - len(in_flight))
        in_flight.extend(map(executor.submit, islice(tasks, room)))
        yield from outcomes


def _grouped_into_tasks(jobs: Sequence[Job], max_jobs: int) -> Iterator[list[Job]]:
    task: list[Job] = []
    size = 0
    for job in jobs:
        task.append(job)
        size += job.size
        if len(task) >= max_jobs or size >= MAX_TASK_BYTES:
            yield task
            task = []
            size = 0
    if task:
        yield task
