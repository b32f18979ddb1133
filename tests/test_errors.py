"""Bad input is refused with its cause, and leaves the estimator as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier as Foreign

import treers
from samples import every_kind, small

X, Y = [[0], [1]], [70, 80]


@every_kind
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, [70, np.nan]), "y is missing.* row 1"),
        ((X, [70, np.inf]), "y is .*infinite in row 1"),
        ((X, [None, 70]), "y is missing.* row 0"),
        ((X, pd.array([70, None])), "y is missing.* row 1"),
        ((X, [70]), "y has 1 rows"),
        ((X, [[[1, 2]], [[3, 4]]]), "y must be one column"),
        ((X, [1, "a"]), "y mixes"),
        ((X, Y, [1, np.nan]), "sample_weight is missing.* row 1"),
        ((X, Y, [-1, 1]), "sample_weight is negative in row 0"),
        ((X, Y, [0, 0]), "every sample_weight is zero"),
        (([0, 1], Y), "Reshape your data"),
        (([[0], [1, 2]], Y), "inhomogeneous"),
        (([[object()], [1]], Y), "column 0 holds"),
        ((pl.LazyFrame({"x": [0, 1]}), Y), "collect"),
    ],
)
def test_a_refused_fit_changes_nothing(kind, arguments, message):
    model = small(kind).fit([[0, 0], [1, 1]], [1, 2])
    before = model.predict_raw([[1, 1]])
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments)
    assert_array_equal(model.predict_raw([[1, 1]]), before)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 0},
        {"n_estimators": 10**12},
        {"criterion": "mse"},
        {"max_depth": 0},
        {"max_depth": 2.5},
        {"min_samples_split": 1},
        {"min_samples_leaf": True},
        {"max_features": 1.5},
        {"ccp_alpha": np.nan},
        {"max_bins": 1},
        {"n_jobs": 0},
        {"random_state": -1},
        {"monotonic_cst": [2]},
        {"class_weight": {"70": 2}},
        {"class_weight": {70: -1}},
        {"class_weight": {70: 0, 80: 0}},
        {"categorical_features": ["absent"]},
        {"categorical_features": [True, False]},
        {"max_samples": 10**12},
        {"max_samples": 0.5, "bootstrap": False},
        {"oob_score": True, "bootstrap": False},
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        treers.RandomForestClassifier(**parameters).fit(X, Y)


@pytest.mark.parametrize("tree", [Foreign(), treers.DecisionTreeRegressor()])
def test_bagging_takes_only_its_own_kind_of_tree(tree):
    with pytest.raises(ValueError, match=r"treers\.DecisionTreeClassifier"):
        treers.BaggingClassifier(tree).fit(X, Y)


@every_kind
def test_an_unfitted_estimator_says_so(kind, tmp_path):
    assert not hasattr(kind(), "trees_")
    with pytest.raises(NotFittedError):
        kind().save(tmp_path / "model")
