"""Quinlan's learners beside the originals, and as their tables grow."""

import numpy as np
import pytest

import measure
import originals
import published
import reference
import tables
from treers import C45Classifier, C50Classifier, ID3Classifier, PARTClassifier

# Each learner, and Weka's class or R's arguments for it.
LEARNERS = {
    "C4.5": (C45Classifier(), "trees.J48"),
    "PART": (PARTClassifier(), "rules.PART"),
    "C5.0": (C50Classifier(), ""),
    "C5.0 rules": (C50Classifier(rules=True), "rules = TRUE"),
    "C5.0 10 trials": (C50Classifier(trials=10), "trials = 10"),
}


def split(name, quick):
    if name in tables.NAMES:
        table = tables.load(name).categorised().head(20_000, 5_000)
    else:
        X, y, folds = published.load(name)
        table = tables.Table(X[folds > 0], y[folds > 0], X[folds == 0], y[folds == 0], True)
    return table.head(1000) if quick else table


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("source", ["LetterRecognition", "Shuttle", "DNA", "strings", "gaps"])
def test_beside_the_originals(note, source, learner, quick):
    (model, original), table = LEARNERS[learner], split(source, quick)
    run = originals.c50 if isinstance(model, C50Classifier) else originals.weka
    theirs = run(table.X, table.y, table.X_test, original, repeats=1 if quick else 4)
    times = [
        measure.best(lambda n=n: model.set_params(n_jobs=n).fit(table.X, table.y))
        for n in measure.THREADS
    ]
    agreement = np.mean(model.predict(table.X_test) == theirs.classes)
    ratios = " / ".join(f"{theirs.seconds['fit'] / seconds:.1f}" for seconds in times)
    note(f"{learner:<16}{source:<20}{times[0]:8.3f} s  x {ratios}  agreement {agreement:.3f}")


@pytest.mark.parametrize(("kind", "oracle"), [(ID3Classifier, "Id3"), (C45Classifier, "C45")])
def test_beside_numpy(note, kind, oracle, quick):
    table = split("LetterRecognition", quick)
    X = table.X.to_numpy(float)
    models = kind(n_jobs=1), getattr(reference, oracle)()
    ours, theirs = (measure.best(lambda model=model: model.fit(X, table.y)) for model in models)
    note(f"{kind.__name__:<16}{'LetterRecognition':<20}{ours:8.3f} s  x {theirs / ours:.0f} NumPy")


@pytest.mark.parametrize("learner", LEARNERS)
def test_growth(note, learner, quick):
    """Time and peak memory, beside those on a plain table."""
    model, table, random = LEARNERS[learner][0], tables.load("dense"), np.random.default_rng(0)
    rows = 1000 if quick else 10_000
    X, y = table.X[: 10 * rows], table.y[: 10 * rows]
    levels = np.column_stack([X[:rows], random.integers(5000, size=rows)])
    cases = {
        "plain": (X[:rows], []),
        "ten times the rows": (X, []),
        "30% missing": (np.where(random.random((rows, 28)) < 0.3, np.nan, X[:rows]), []),
        "5,000 levels": (levels, [28]),
    }
    for name, (X, categorical) in cases.items():
        model.set_params(categorical_features=categorical, n_jobs=1)
        start = measure.reset_peak()
        seconds = measure.best(lambda X=X: model.fit(X, y[: len(X)]))
        megabytes = (measure.status_bytes("VmHWM") - start) / 1e6
        note(f"{learner:<16}{name:<20}{seconds:8.3f} s {megabytes:8.1f} MB")
