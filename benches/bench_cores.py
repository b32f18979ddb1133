"""What more cores buy: on real ones, beside a busy process, and on sixteen simulated ones.

The simulation needs a build with its feature: see `docs/benchmarks.md`.
"""

import subprocess
import sys
import time

import numpy as np
import pytest

import treers
from measure import CORES, best
from treers import _core

BOOSTING = treers.GradientBoostingClassifier(n_estimators=50, max_leaf_nodes=63)
FITS = {
    "boosting 20,000 x 20": (BOOSTING, 20_000, 20, 2),
    "boosting 50,000 x 20": (BOOSTING, 50_000, 20, 2),
    "boosting 100,000 x 30": (BOOSTING, 100_000, 30, 2),
    "boosting 1,000,000 x 28": (BOOSTING, 1_000_000, 28, 2),
    "boosting 50,000 x 300": (BOOSTING, 50_000, 300, 2),
    "boosting 200 x 4,000": (BOOSTING, 200, 4_000, 2),
    "boosting 20,000 x 20, 6 classes": (BOOSTING, 20_000, 20, 6),
    "default boosting 20,000 x 20": (treers.GradientBoostingClassifier(), 20_000, 20, 2),
    "default boosting 100,000 x 30": (treers.GradientBoostingClassifier(), 100_000, 30, 2),
    "32 trees 100,000 x 30": (treers.RandomForestClassifier(32), 100_000, 30, 2),
    "one tree 100,000 x 30": (treers.DecisionTreeClassifier(), 100_000, 30, 2),
}


@pytest.fixture(params=FITS)
def fit(request, quick):
    """A fit on a given number of threads."""
    model, rows, columns, classes = FITS[request.param]
    random = np.random.default_rng(0)
    X = random.standard_normal((rows // (10 if quick else 1), columns), np.float32)
    signal = (
        X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + abs(X[:, 3] - X[:, 4]) + X[:, 5:12].sum(1) / 3
    )
    signal += random.logistic(size=len(X)) / 2
    y = np.argsort(np.argsort(signal)) * classes // len(X)

    def run(threads):
        model.set_params(n_jobs=threads, random_state=0).fit(X, y)

    run.title = request.param
    return run


@pytest.mark.skipif(not hasattr(_core, "critical_path"), reason="needs the simulated-cores feature")
def test_simulated_cores(fit, note):
    one = best(lambda: fit(1))
    real = one / best(lambda: fit(len(CORES)))
    line = f"{fit.title}: {one:.3f} s; {len(CORES)} real cores {real:.2f}x; simulated"
    for cores in len(CORES), 16, 64:
        runs = range(3 if one < 2 else 1)
        seconds, regions = min(_core.critical_path(fit, cores) for _ in runs)
        line += f" {cores}: {one / seconds:.2f}x in {regions} regions;"
    note(line)


def test_far_more_threads_than_cores(fit, note):
    def cpu_seconds(threads):
        start = time.process_time()
        fit(threads)
        return time.process_time() - start

    one, many = (min(cpu_seconds(threads) for _ in range(2)) for threads in (1, 64))
    note(f"{fit.title}: 64 threads take {many / one:.2f} times the CPU time of one")


def test_a_busy_neighbour(fit, note):
    alone = best(lambda: fit(1))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            beside = best(lambda: fit(len(CORES)))
        finally:
            neighbour.kill()
    note(f"{fit.title}: beside a busy process, {beside / alone:.2f} of one idle thread's time")
