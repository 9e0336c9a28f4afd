"""Run tasks on a Dask cluster. Its workers need convtool, and the same files under the same paths."""

import os
import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import distributed

from convtool.batch.outcome import Outcome
from convtool.batch.recipe import Job, Recipe
from convtool.batch.running import PendingTask, failed_outcomes
from convtool.batch.work import run_task
from convtool.engine.session import as_guest
from convtool.errors import ConvtoolError, describe
from convtool.terms import RELEASE

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 30
POLL_SECONDS = 2
REPLY_SECONDS = 30
TASKS_PER_THREAD = 4


def _run_on_worker(recipe: Recipe, version: str, pickled_jobs: bytes) -> list[Outcome]:
    if version != RELEASE:
        raise ConvtoolError(f"a worker has convtool {RELEASE}, not {version}")
    with as_guest():
        return run_task(recipe, pickle.loads(pickled_jobs))


class ClusterExecutor:
    """Submits tasks to a scheduler, and fails them if it or all its workers are lost."""

    def __init__(self, client: Any, recipe: Recipe) -> None:
        self.client = client
        self.capacity = TASKS_PER_THREAD
        self.failure: str | None = None
        """Why the cluster can run nothing more."""
        self._worker_seen_at = self._polled_at = time.monotonic()
        # The recipe goes as a task and not as scattered data, so that Dask can make it again when the worker
        # that holds it is lost.
        pickled_recipe = cloudpickle.dumps(recipe._replace(folder=os.getcwd()))
        self._recipe = client.submit(pickle.loads, pickled_recipe, pure=False)
        self._poll()

    def submit(self, jobs: Sequence[Job]) -> PendingTask:
        future = None
        if self.failure is None and self.client.status == "running":
            # The jobs are pickled, or Dask would search their tuples for tasks.
            future = self.client.submit(_run_on_worker, self._recipe, RELEASE, pickle.dumps(jobs), pure=False)
        return lambda: self._wait_for(future, jobs)

    def _wait_for(self, future: Any, jobs: Sequence[Job]) -> list[Outcome]:
        while future is not None:
            if time.monotonic() - self._polled_at > POLL_SECONDS:
                self._poll()
            if self.failure is not None:
                break
            try:
                return list(future.result(timeout=POLL_SECONDS))
            except TimeoutError:
                continue
            except Exception as error:
                if isinstance(error, distributed.KilledWorker) and len(jobs) > 1:
                    # Each job is tried again by itself, so that one which kills its worker fails alone.
                    return [outcome for job in jobs for outcome in self.submit([job])()]
                return failed_outcomes(jobs, f"failed on the cluster: {describe(error)}")
        return failed_outcomes(jobs, self.failure or "lost the scheduler")

    def _poll(self) -> None:
        """Ask the scheduler for its workers, and set the capacity or the failure by its reply."""
        self._polled_at = time.monotonic()
        try:
            threads_by_worker = self.client.nthreads(callback_timeout=REPLY_SECONDS)
        except Exception:
            self.failure = "lost the scheduler"
            return
        if threads_by_worker:
            self._worker_seen_at = self._polled_at
            self.capacity = TASKS_PER_THREAD * sum(threads_by_worker.values())
        elif self._polled_at - self._worker_seen_at > NO_WORKER_SECONDS:
            self.failure = f"the cluster has had no worker for {NO_WORKER_SECONDS} s"


@contextmanager
def connect(address: str, recipe: Recipe) -> Iterator[ClusterExecutor]:
    """Yield an executor on the scheduler at this address, and disconnect afterwards."""
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise ConvtoolError(f"cannot reach a Dask scheduler at {address}: {describe(error)}") from error
    try:
        yield ClusterExecutor(client, recipe)
    finally:
        with suppress(Exception):
            client.close(timeout=POLL_SECONDS)
