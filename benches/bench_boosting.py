"""Gradient boosting for 100 rounds (20 with many classes), and AdaBoost at its defaults."""

import pytest

from boosters import ADABOOSTS, BOOSTERS, PREDICTORS, Shape
from measure import cases, fit, kept_to

SHAPES = {"31 leaves": Shape(31), "255 leaves": Shape(255), "depth 6": Shape(64, 6)}


@pytest.fixture
def rounds(table, quick):
    return (20 if table.classify and table.y.max() > 1 else 100) // (10 if quick else 1)


@pytest.mark.parametrize("work", ["boost fit", "boost predict", "boost one row"])
@cases(BOOSTERS | PREDICTORS)
def test_boosting(record, fitted, work, table, rounds, library, threads):
    contender = (BOOSTERS | PREDICTORS)[library](table, threads, rounds, Shape(63))
    if work == "boost fit":
        if library in PREDICTORS:
            pytest.skip("compared on prediction alone")
        fitted(contender, lambda: fit(record, work, contender, library))
        return
    model, X = fitted(contender, contender.fit), contender.table.X_test
    if work == "boost one row":
        record(work, library, threads, contender.one_row(model, X[:1]))
        return
    contender.predict(model, X)
    # hessboost predicts on every core, whatever it is told.
    with kept_to(threads):
        record(work, library, threads, lambda: contender.predict(model, X))


@cases(["treers", "lightgbm", "xgboost", "hessboost"])
@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes(record, shape, table, rounds, library, threads, quick):
    if quick:
        pytest.skip("left out of a quick run")
    fit(
        record,
        f"boost fit, {shape}",
        BOOSTERS[library](table, threads, rounds, SHAPES[shape]),
        library,
    )


@cases(ADABOOSTS)
def test_adaboost(record, table, library, threads, quick):
    table = table.head(500 if quick else 200_000 if len(table.y) == 1_000_000 else None)
    fit(record, "AdaBoost fit", ADABOOSTS[library](table, threads, None), library)
