"""Single trees and random forests at scikit-learn's defaults."""

import pytest

from contenders import FORESTS, TREES
from measure import cases, fit


@pytest.fixture
def table(table):
    return table.head(200_000) if len(table.y) == 1_000_000 else table


@pytest.fixture
def trees(request, quick):
    return request.config.option.trees or (5 if quick else 20)


@cases(TREES)
def test_cart_fit(record, table, library, threads):
    fit(record, "CART fit", TREES[library](table, threads, None), library)


@pytest.mark.parametrize("work", ["forest fit", "forest predict", "forest one row"])
@cases(FORESTS)
def test_forest(record, fitted, work, table, trees, library, threads):
    contender = FORESTS[library](table, threads, trees)
    if work == "forest fit":
        fitted(contender, lambda: fit(record, work, contender, library))
        return
    model, X = fitted(contender, contender.fit), contender.table.X_test
    X = X[:1] if work == "forest one row" else X
    record(work, library, threads, lambda: contender.predict(model, X))
