"""Run many tiny files in forked processes. Their time goes to Python itself, which threads cannot share.

A task may run twice, since writing the same bytes again is harmless. That is how a lost worker's jobs go to
the others, and how a task with a huge image goes to the first worker, the only one that takes them.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait

from convtool.batch.memory import GATE, TooLarge
from convtool.batch.outcome import Outcome
from convtool.batch.recipe import Job, Recipe
from convtool.batch.running import TASKS_PER_WORKER, PendingTask, failed_outcomes
from convtool.batch.work import run_task
from convtool.engine.workers import SERIAL, Workers
from convtool.files.atomic import remove_temporaries

MAX_DEATHS = 3  # When this many workers have died on one job, the job is blamed.


@dataclass(eq=False)
class _Task:
    jobs: Sequence[Job]
    is_huge: bool = False
    deaths: int = 0
    outcomes: list[Outcome] | None = None
    retries: "list[_Task]" = field(default_factory=list)
    """The tasks that took its place after its worker died."""


class _Worker:
    """A forked process, as its parent sees it."""

    def __init__(self, recipe: Recipe, worker_count: int, takes_huge: bool) -> None:
        self.takes_huge = takes_huge
        self.task: _Task | None = None
        self.pipe, child_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(child_end, recipe, worker_count, takes_huge)
        )
        with child_end:
            self.process.start()

    def end(self) -> None:
        """Kill the process, and remove any files that it had not finished."""
        self.process.kill()
        self.process.join()
        if self.task:
            for folder in {os.path.dirname(job.root) for job in self.task.jobs}:
                remove_temporaries(folder, self.process.pid or 0)
        self.pipe.close()


def _serve(pipe: Connection, recipe: Recipe, worker_count: int, takes_huge: bool) -> None:
    """Answer each task with its outcomes, or with None if it has an image too large for this worker."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    threads = Workers(worker_count) if takes_huge else SERIAL
    if not takes_huge:
        GATE.largest_job = GATE.capacity // worker_count
    with suppress(EOFError, OSError):
        while True:
            try:
                pipe.send(run_task(recipe, pipe.recv(), threads))
            except TooLarge:
                pipe.send(None)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


class ForkedExecutor:
    """Forks workers as tasks come, gives each one task at a time, and replaces any that dies."""

    def __init__(self, recipe: Recipe, worker_count: int) -> None:
        self.recipe = recipe
        self.worker_count = worker_count
        self.capacity = TASKS_PER_WORKER * worker_count
        self.workers: list[_Worker] = []
        self._queue: list[_Task] = []

    def submit(self, jobs: Sequence[Job]) -> PendingTask:
        task = _Task(jobs)
        self._queue.append(task)
        if len(self.workers) < self.worker_count:
            self.workers.append(_Worker(self.recipe, self.worker_count, takes_huge=not self.workers))
        self._collect(timeout=0)
        self._dispatch()
        return lambda: self._wait_for(task)

    def _wait_for(self, task: _Task) -> list[Outcome]:
        while task.outcomes is None and not task.retries:
            self._collect(timeout=None)
            self._dispatch()
        return task.outcomes or [outcome for retry in task.retries for outcome in self._wait_for(retry)]

    def _collect(self, timeout: float | None) -> None:
        """Take in the answers of the workers that have finished or died."""
        ready = wait([worker.pipe for worker in self.workers if worker.task], timeout)
        for index, worker in enumerate(self.workers):
            task = worker.task
            if task is None or worker.pipe not in ready:
                continue
            try:
                task.outcomes = worker.pipe.recv()
            except (EOFError, OSError):
                worker.end()
                self._retry(task)
                self.workers[index] = _Worker(self.recipe, self.worker_count, worker.takes_huge)
                continue
            worker.task = None
            if task.outcomes is None:
                task.is_huge = True
                self._queue.insert(0, task)

    def _dispatch(self) -> None:
        """Give each idle worker the first task that it can take."""
        for worker in self.workers:
            if worker.task is not None:
                continue
            worker.task = next((task for task in self._queue if worker.takes_huge or not task.is_huge), None)
            if worker.task:
                self._queue.remove(worker.task)
                with suppress(OSError):  # A dead worker is noticed when its answer is read.
                    worker.pipe.send(worker.task.jobs)

    def _retry(self, task: _Task) -> None:
        """Queue each job of a dead worker's task by itself, so that one that kills workers fails alone."""
        deaths = task.deaths + 1
        if deaths < MAX_DEATHS:
            task.retries = [_Task([job], task.is_huge, deaths) for job in task.jobs]
            self._queue[:0] = task.retries
        else:
            task.outcomes = failed_outcomes(task.jobs, f"{MAX_DEATHS} worker processes died on this input")


@contextmanager
def fork_workers(recipe: Recipe, worker_count: int) -> Iterator[ForkedExecutor]:
    """Yield an executor of forked processes, and end them all afterwards."""
    executor = ForkedExecutor(recipe, worker_count)
    try:
        yield executor
    finally:
        for worker in executor.workers:
            worker.end()
