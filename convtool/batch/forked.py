"""Worker processes for many tiny files, whose time goes to Python itself, which threads cannot share.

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
from convtool.batch.running import Pending, failed
from convtool.batch.work import run_task
from convtool.engine.workers import SERIAL, Workers
from convtool.files.atomic import remove_temporaries

MOST_LOSSES = 3  # of workers to one job, before the job is blamed


@dataclass(eq=False)
class _Task:
    jobs: Sequence[Job]
    is_huge: bool = False
    losses: int = 0
    outcomes: list[Outcome] | None = None
    parts: "list[_Task]" = field(default_factory=list)  # which took its place


class _Worker:
    def __init__(self, recipe: Recipe, workers: int, takes_huge: bool) -> None:
        self.takes_huge = takes_huge
        self.task: _Task | None = None
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(theirs, recipe, workers, takes_huge)
        )
        with theirs:
            self.process.start()

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        for folder in {os.path.dirname(job.root) for job in self.task.jobs} if self.task else ():
            remove_temporaries(folder, self.process.pid or 0)
        self.pipe.close()


def _serve(pipe: Connection, recipe: Recipe, workers: int, takes_huge: bool) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    strips = Workers(workers) if takes_huge else SERIAL
    if not takes_huge:
        GATE.largest = GATE.capacity // workers
    with suppress(EOFError, OSError):
        while True:
            try:
                pipe.send(run_task(recipe, pipe.recv(), strips))
            except TooLarge:
                pipe.send(None)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


class ForkedExecutor:
    def __init__(self, recipe: Recipe, count: int) -> None:
        self.recipe, self.count, self.capacity = recipe, count, 3 * count
        self.workers: list[_Worker] = []
        self._queue: list[_Task] = []

    def submit(self, jobs: Sequence[Job]) -> Pending:
        task = _Task(jobs)
        self._queue.append(task)
        if len(self.workers) < self.count:
            self.workers.append(_Worker(self.recipe, self.count, takes_huge=not self.workers))
        self._exchange(timeout=0)
        return lambda: self._outcomes(task)

    def _outcomes(self, task: _Task) -> list[Outcome]:
        while task.outcomes is None and not task.parts:
            self._exchange(timeout=None)
        return task.outcomes or [outcome for part in task.parts for outcome in self._outcomes(part)]

    def _exchange(self, timeout: float | None) -> None:
        """Take in what is finished, and give each idle worker a task."""
        ready = wait([worker.pipe for worker in self.workers if worker.task], timeout)
        for index, worker in enumerate(self.workers):
            if (task := worker.task) and worker.pipe in ready:
                try:
                    task.outcomes = worker.pipe.recv()
                except (EOFError, OSError):
                    worker.end()
                    self._retry(task)
                    self.workers[index] = _Worker(self.recipe, self.count, worker.takes_huge)
                else:
                    worker.task = None
                    if task.outcomes is None:
                        task.is_huge = True
                        self._queue.insert(0, task)
        for worker in self.workers:
            if worker.task is None:
                self._employ(worker)

    def _employ(self, worker: _Worker) -> None:
        worker.task = next((task for task in self._queue if worker.takes_huge or not task.is_huge), None)
        if worker.task:
            self._queue.remove(worker.task)
            with suppress(OSError):  # a dead worker shows when its answer is read
                worker.pipe.send(worker.task.jobs)

    def _retry(self, task: _Task) -> None:
        """Each job alone, so that one which kills its worker fails alone."""
        if task.losses + 1 < MOST_LOSSES:
            task.parts = [_Task([job], task.is_huge, task.losses + 1) for job in task.jobs]
            self._queue[:0] = task.parts
        else:
            task.outcomes = failed(task.jobs, f"{MOST_LOSSES} worker processes died on this input")


@contextmanager
def fork_workers(recipe: Recipe, count: int) -> Iterator[ForkedExecutor]:
    executor = ForkedExecutor(recipe, count)
    try:
        yield executor
    finally:
        for worker in executor.workers:
            worker.end()
