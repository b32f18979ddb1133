"""Quinlan's learners predict as the programs that they follow do."""

import numpy as np
import pytest

import published
from treers import C45Classifier, C50Classifier, ID3Classifier, PARTClassifier, information_gain

PROGRAMS = {
    "j48": (C45Classifier(), 0.99),
    "part": (PARTClassifier(), 0.99),
    "c50_tree": (C50Classifier(), 0.98),
    "c50_rules": (C50Classifier(rules=True), 0.98),
}


def held_out(model, name):
    X, y, folds = published.load(name)
    predicted, sizes = np.empty_like(y), []
    for fold in range(5):
        test = folds == fold
        predicted[test] = model.fit(X[~test], y[~test]).predict(X[test])
        sizes.append(model.get_n_leaves())
    return predicted, np.mean(sizes)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("name", published.TABLES)
def test_held_out_predictions_and_sizes(name, program, request):
    if (name, program) == ("Glass", "part"):
        reason = "Weka cuts only between values over 0.00001 apart, and so depends on their unit"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    model, agreement = PROGRAMS[program]
    (ours, size), (theirs, their_size) = held_out(model, name), published.results(name, program)
    assert np.mean(ours == theirs) >= agreement
    assert size == pytest.approx(their_size, rel=0.05)


@pytest.mark.skipif(not published.TABLES, reason="the reference tables are absent")
def test_boosted_accuracy():
    gaps = []
    for name in published.TABLES:
        ours = held_out(C50Classifier(trials=10), name)[0]
        y, theirs = published.load(name)[1], published.results(name, "c50_boost10")[0]
        gaps.append(np.mean(ours == y) - np.mean(theirs == y))
    assert abs(np.mean(gaps)) < 0.003


def test_the_textbook_weather_tree():
    X, y, _ = published.load("weather.nominal")
    model = ID3Classifier().fit(X, y)
    tree = model.trees_[0]
    assert [X.columns[at] for at in tree.feature if at >= 0] == ["outlook", "humidity", "windy"]
    assert (model.get_n_leaves(), model.score(X, y)) == (5, 1)
    assert information_gain(X.outlook, y) == pytest.approx(0.247, abs=5e-4)
