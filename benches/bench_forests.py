"""Single trees and random forests at scikit-learn's defaults."""

import os

import pytest

from contenders import FORESTS, TREES
from measure import loss

THREADS = sorted({1, len(os.sched_getaffinity(0))})
FITTED = {}


def cases(libraries):
    """The NumPy reference has no threads, so it runs once."""
    pairs = [(n, library) for n in THREADS for library in libraries if n == 1 or library != "numpy"]
    return pytest.mark.parametrize(("threads", "library"), pairs)


@pytest.fixture
def table(table):
    return table.head(200_000) if len(table.y) == 1_000_000 else table


@pytest.fixture
def trees(request, quick):
    return request.config.option.trees or (5 if quick else 20)


def fit(record, work, contender, library):
    model, row = record(work, library, contender.threads, contender.fit)
    row["loss"] = loss(contender.table, contender.predict(model, contender.table.X_test))
    row["saved"] = contender.saved_bytes(model)
    return model


@cases(TREES)
def test_cart_fit(record, table, library, threads):
    fit(record, "CART fit", TREES[library](table, threads, None), library)


@pytest.mark.parametrize("work", ["forest fit", "forest predict", "forest one row"])
@cases(FORESTS)
def test_forest(record, work, name, table, trees, library, threads):
    contender, key = FORESTS[library](table, threads, trees), (name, library, threads)
    if work == "forest fit":
        model = fit(record, work, contender, library)
    else:
        model = FITTED.get(key) or contender.fit()
        X = contender.table.X_test[: 1 if work == "forest one row" else None]
        record(work, library, threads, lambda: contender.predict(model, X))
    FITTED.clear()
    FITTED[key] = model
