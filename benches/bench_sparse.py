"""100,000 rows by 50,000 columns, a thousandth of them stored."""

import time

import numpy as np
import pytest
import sklearn.ensemble
from scipy import sparse

import measure
import treers
from tables import Table


def table(values, quick):
    """Every column has a share in the log-odds."""
    random, rows = np.random.default_rng(0), 5_000 if quick else 100_000
    X = sparse.random_array((rows + 5_000, rows // 2), density=1e-3, format="csr", rng=random)
    X.data = X.data if values == "continuous" else np.ones_like(X.data)
    odds = X @ random.standard_t(2, X.shape[1])
    return Table.cut(X, odds + random.logistic(size=len(odds)) > np.median(odds), rows, True)


def model(family, ours, threads):
    if family == "boosting" and ours:
        return treers.GradientBoostingClassifier(n_estimators=100, n_jobs=threads)
    if family == "boosting":
        return pytest.importorskip("lightgbm").LGBMClassifier(n_jobs=threads, verbose=-1)
    kind = getattr(treers if ours else sklearn.ensemble, f"{family}Classifier")
    return kind(4, n_jobs=threads, random_state=0)


@pytest.mark.parametrize("threads", measure.THREADS)
@pytest.mark.parametrize("values", ["continuous", "flags"])
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "boosting"])
def test_sparse(note, family, values, threads, quick):
    rows = table(values, quick)
    for ours in (True, False):
        own = model(family, ours, threads)
        before, start = measure.reset_peak(), time.perf_counter()
        own.fit(rows.X, rows.y)
        seconds, peak = time.perf_counter() - start, measure.status_bytes("VmHWM") - before
        predicting = measure.best(lambda own=own: own.predict_proba(rows.X_test), 0.3)
        note(
            f"{family:<14}{values:<12}{threads} thread(s) {'treers' if ours else 'peer':<8}"
            f"fit {seconds:6.2f} s {peak / 1e6:5.0f} MB, predict {predicting * 1e3:6.1f} ms, "
            f"loss {measure.loss(rows, own.predict_proba(rows.X_test)):.4f}"
        )
