"""Worker processes for many tiny files, whose time goes to Python itself, which threads cannot share."""

import multiprocessing
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager

from convtool.batch.recipe import Job, Recipe
from convtool.batch.running import Pending, failed
from convtool.batch.work import run_task
from convtool.batch.writing import Outcome

LOST = "a worker process was killed"
_inherited: list[Recipe] = []


def _start_worker(recipe: Recipe) -> None:
    _inherited.append(recipe)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _run_on_worker(jobs: Sequence[Job]) -> list[Outcome]:
    return run_task(_inherited[0], jobs)


class ForkedExecutor:
    def __init__(self, pool: ProcessPoolExecutor, workers: int) -> None:
        self.pool, self.capacity = pool, 3 * workers

    def submit(self, jobs: Sequence[Job]) -> Pending:
        try:
            future = self.pool.submit(_run_on_worker, jobs)
        except BrokenProcessPool:
            return lambda: failed(jobs, LOST)
        return lambda: (
            failed(jobs, LOST) if isinstance(future.exception(), BrokenProcessPool) else future.result()
        )


@contextmanager
def fork_workers(recipe: Recipe, workers: int) -> Iterator[ForkedExecutor]:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (recipe,)) as pool:
        yield ForkedExecutor(pool, workers)
