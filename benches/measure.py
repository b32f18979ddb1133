"""Time, memory and loss of one call."""

import contextlib
import ctypes
import gc
import os
import re
import time
import timeit
from pathlib import Path

import numpy as np
import pytest

CORES = sorted(os.sched_getaffinity(0))
THREADS = sorted({1, len(CORES)})


def cases(libraries):
    """Each library on one thread and on all. The NumPy reference has none, so it runs once."""
    pairs = [(n, library) for n in THREADS for library in libraries if n == 1 or library != "numpy"]
    return pytest.mark.parametrize(
        ("threads", "library"), pairs, ids=[f"{library}-{n}t" for n, library in pairs]
    )


@contextlib.contextmanager
def kept_to(threads):
    """Hold every thread to that many cores. Load a peer first, or it would size itself to them."""

    def pin(cores):
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(task.name), cores)

    pin(CORES[:threads])
    try:
        yield
    finally:
        pin(CORES)


def status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def resident_bytes():
    """Resident memory, once freed pages have gone back to the system. Needs Linux and glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return status_bytes("VmRSS")


def reset_peak():
    """Start measuring peak memory, and return what is resident now."""
    resident = resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")
    return resident


def best(call, seconds=1.0):
    """The shortest of as many runs as fit in about `seconds`."""
    times = timeit.repeat(call, number=1, repeat=1)
    return min(times + timeit.repeat(call, number=1, repeat=min(int(seconds / times[0]), 200)))


def run(benchmark, call, seconds, most_rounds=2000):
    """Time `call` for about `seconds`, note the memory of one call, and return its result.

    The first call is a round like any other, so that a slow peer need not run twice.
    """
    state = {}

    def target():
        state["result"] = call()

    def setup():
        state["before"] = reset_peak()

    benchmark.pedantic(target, setup=setup)
    benchmark.extra_info["peak"] = status_bytes("VmHWM") - state["before"]
    benchmark.extra_info["held"] = resident_bytes() - state["before"]
    stats = benchmark.stats
    while (
        sum(stats.stats.data) + stats.stats.data[-1] < seconds
        and len(stats.stats.data) < most_rounds
    ):
        start = time.perf_counter()
        call()
        stats.update(time.perf_counter() - start)
    return state["result"]


def loss(table, predicted):
    """Root mean squared error: of values, or of class shares (the root of the Brier score)."""
    truth = np.eye(predicted.shape[1])[table.y_test] if table.classify else table.y_test
    return float(np.sqrt(np.sum((predicted - truth) ** 2) / len(truth)))


def fit(record, work, contender, library):
    """Record a fit with its loss and saved size, and return the model."""
    model, row = record(work, library, contender.threads, contender.fit)
    row["loss"] = loss(contender.table, contender.predict(model, contender.table.X_test))
    row["saved"] = contender.saved_bytes(model)
    return model
