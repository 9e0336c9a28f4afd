"""The same tasks on Dask distributed. Workers need convtool, and the same files under the same paths."""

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
from convtool.batch.running import Pending, failed
from convtool.batch.work import run_task
from convtool.engine.session import as_guest
from convtool.errors import ConvtoolError, describe
from convtool.terms import RELEASE

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 30
POLL_SECONDS = 2


def _run_on_worker(recipe: Recipe, version: str, content: bytes) -> list[Outcome]:
    if version != RELEASE:
        raise ConvtoolError(f"a worker has convtool {RELEASE}, not {version}")
    with as_guest():
        return run_task(recipe, pickle.loads(content))


class ClusterExecutor:
    def __init__(self, client: Any, recipe: Recipe) -> None:
        self.client, self.capacity = client, 4
        self.lost: str | None = None
        self._worker_seen = self._polled = time.monotonic()
        # As a task and not as scattered data, so that Dask can make it again when its worker is lost.
        self._recipe = client.submit(
            pickle.loads, cloudpickle.dumps(recipe._replace(folder=os.getcwd())), pure=False
        )
        self._poll()

    def submit(self, jobs: Sequence[Job]) -> Pending:
        future = None
        if self.lost is None and self.client.status == "running":
            # Pickled, or Dask would search the jobs' tuples for tasks.
            future = self.client.submit(_run_on_worker, self._recipe, RELEASE, pickle.dumps(jobs), pure=False)
        return lambda: self._outcomes(future, jobs)

    def _outcomes(self, future: Any, jobs: Sequence[Job]) -> list[Outcome]:
        while future is not None:
            if time.monotonic() - self._polled > POLL_SECONDS:
                self._poll()
            if self.lost is not None:
                break
            try:
                return list(future.result(timeout=POLL_SECONDS))
            except TimeoutError:
                continue
            except Exception as error:
                if isinstance(error, distributed.KilledWorker) and len(jobs) > 1:
                    # Each job alone, so that one which kills its worker fails alone.
                    return [outcome for job in jobs for outcome in self.submit([job])()]
                return failed(jobs, f"failed on the cluster: {describe(error)}")
        return failed(jobs, self.lost or "lost the scheduler")

    def _poll(self) -> None:
        self._polled = time.monotonic()
        try:
            threads = self.client.nthreads(callback_timeout=CONNECT_SECONDS * 3)
        except Exception:
            self.lost = "lost the scheduler"
            return
        if threads:
            self._worker_seen, self.capacity = self._polled, 4 * sum(threads.values())
        elif self._polled - self._worker_seen > NO_WORKER_SECONDS:
            self.lost = f"the cluster has had no worker for {NO_WORKER_SECONDS} s"


@contextmanager
def connect(address: str, recipe: Recipe) -> Iterator[ClusterExecutor]:
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise ConvtoolError(f"cannot reach a Dask scheduler at {address}: {describe(error)}") from error
    try:
        yield ClusterExecutor(client, recipe)
    finally:
        with suppress(Exception):
            client.close(timeout=POLL_SECONDS)
