"""Waiting on a cluster, but never for ever."""

import time
from contextlib import suppress
from typing import Any

import dask
from distributed import wait

# Seconds between looks at the workers, and to wait for one that can work.
POLL, PATIENCE = 0.25, 15


def workers(client: Any) -> dict[str, Any]:
    """Describe, by address, the workers that can take tasks. Wait a while if there are none."""
    deadline = time.monotonic() + PATIENCE
    while True:
        present = client.scheduler_info(n_workers=-1)["workers"]
        if ready := {address: own for address, own in present.items() if own["status"] != "paused"}:
            return ready
        if time.monotonic() > deadline:
            full = "every Dask worker is out of memory: give them more, or add some"
            raise RuntimeError(full if present else "the Dask cluster has no workers")
        time.sleep(POLL)


def results(client: Any, futures: list[Any]) -> list[Any]:
    while not all(future.done() for future in futures):
        workers(client)
        with suppress(TimeoutError):
            wait(futures, 4 * POLL)
    return list(client.gather(futures))


def gather(client: Any, tasks: list[Any]) -> list[Any]:
    return results(client, client.compute(tasks))


def opaque(value: Any) -> Any:
    """Keep Dask from taking a value apart to look for tasks."""
    return dask.delayed(value, traverse=False)
