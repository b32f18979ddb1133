"""Waiting on a cluster, and keeping its workers for the length of a fit."""

import time
from typing import Any

import dask
from distributed import get_worker, secede
from distributed.core import Status

# Seconds between looks at the workers, and to wait for one that can work.
POLL, PATIENCE = 0.25, 15
# Seconds between looks at a future, which take no message.
_SHORT_POLL = 0.005


def workers(client: Any) -> dict[str, Any]:
    """Describe, by address, the workers that can take tasks. Wait a while if there are none."""
    deadline = time.monotonic() + PATIENCE
    while True:
        present = client.scheduler_info(n_workers=-1)["workers"]
        if ready := {address: own for address, own in present.items() if own["status"] != "paused"}:
            return ready
        if time.monotonic() > deadline and (present or not _can_scale_up(client.cluster)):
            full = "every Dask worker is out of memory: give them more, or add some"
            raise RuntimeError(full if present else "the Dask cluster has no workers")
        time.sleep(POLL)


def _can_scale_up(cluster: Any) -> bool:
    """Whether `adapt` will ask for workers, which may wait long in a queue."""
    adaptive = getattr(cluster, "_adaptive", None)
    return adaptive is not None and adaptive.state != "stopped" and adaptive.maximum > 0


class Lease:
    """Keeps a task running in each worker, since Dask counts only tasks as work.

    A scheduler with none closes after its `idle_timeout`, and `adapt` retires workers with none.
    """

    def __init__(self, client: Any) -> None:
        self.client = client
        self._tasks: dict[str, Any] = {}

    def renew(self) -> dict[str, Any]:
        """Hold the workers that can take tasks, and describe them by address."""
        # A waiting task makes an adaptive cluster start a worker.
        request = [] if self.client.nthreads() else [self.client.submit(_stay, pure=False)]
        try:
            present = workers(self.client)
            for address in self._tasks.keys() - self.client.nthreads().keys():
                self._tasks.pop(address).cancel()
            for address in present.keys() - self._tasks.keys():
                self._tasks[address] = self.client.submit(
                    _stay, workers=[address], priority=1, pure=False
                )
        finally:
            self.client.cancel(request)
        return present

    def close(self) -> None:
        self.client.cancel([*self._tasks.values()])


def _stay() -> None:
    """Run, outside the worker's thread pool, until the client cancels the task or is gone."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()
    while task.state != "cancelled" and worker.status not in (Status.closing, Status.closed):
        time.sleep(POLL)


def results(client: Any, futures: list[Any]) -> list[Any]:
    # A `wait` that times out leaves its callers' futures in a reference cycle, and an adaptive
    # cluster then keeps its workers until Python collects that.
    looked = time.monotonic()
    for future in futures:
        while not future.done():
            time.sleep(_SHORT_POLL)
            if time.monotonic() - looked > 4 * POLL:
                workers(client)
                looked = time.monotonic()
    return list(client.gather(futures))


def gather(client: Any, tasks: list[Any]) -> list[Any]:
    return results(client, client.compute(tasks))


def opaque(value: Any) -> Any:
    """Keep Dask from taking a value apart to look for tasks."""
    return dask.delayed(value, traverse=False)
