"""SHAP values, and permutation importance."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse

import treers
from models import MODELS, fitted, name
from samples import random_table, small


def worth(tree, node, row, known):
    """A tree's expected output, given the `known` columns of a row."""
    if not tree.n_children[node]:
        return tree.value[node]
    children = tree.first_child[node] + np.arange(tree.n_children[node])
    x, parts = row[tree.feature[node]], tree.weighted_n_node_samples[children]
    if tree.feature[node] in known and not (np.isnan(x) and tree.blends):
        cut = tree.threshold[node]
        if np.isnan(x):
            parts = children == tree.missing_child[node]
        elif node in tree.subsets:
            parts = (children == tree.missing_child[node]) != (x in tree.subsets[node])
        elif node in tree.branches:
            parts = np.array([x in levels for levels in tree.branches[node]])
        else:
            low, high = tree.soft_bounds.get(node, (cut, cut))
            right = np.interp(x, [low, cut, high], [0, 0.5, 1]) if low < x < high else x > cut
            parts = np.array([1 - right, right])
    each = zip(children, parts / parts.sum(), strict=True)
    return sum(part * worth(tree, child, row, known) for child, part in each if part)


def shapley(tree, row):
    columns, values = range(len(row)), np.zeros((len(row), tree.value.shape[1]))
    subsets = [s for size in range(len(row) + 1) for s in itertools.combinations(columns, size)]
    worths = {frozenset(known): worth(tree, 0, row, known) for known in subsets}
    for known, column in itertools.product(worths, columns):
        if column not in known:
            ways = len(row) * math.comb(len(row) - 1, len(known))
            values[column] += (worths[known | {column}] - worths[known]) / ways
    return values


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model",
    [
        treers.DecisionTreeRegressor(max_depth=7),
        small(treers.RandomForestClassifier, n_estimators=2, max_depth=6),
        small(treers.GradientBoostingRegressor, n_estimators=2, min_samples_leaf=3),
        treers.C45Classifier(),
        treers.C50Classifier(soft_thresholds=True),
    ],
    ids=name,
)
def test_values_equal_brute_force(model, seed):
    X, y = random_table(seed, classes=3 if hasattr(model, "predict_proba") else None, gaps=0.1)
    X[:, 0] = np.clip(X[:, 0].round(), -2, 2)
    trees = model.set_params(categorical_features=[0]).fit(X, y).trees_
    scale = 1 if hasattr(model, "learning_rate") else len(trees)
    expected = np.array([sum(shapley(tree, row) for tree in trees) / scale for row in X[:6]])
    np.testing.assert_allclose(
        model.shap_values(X[:6]).reshape(expected.shape), expected, atol=1e-12
    )


def assert_adds_up(model, X):
    values, raw = model.shap_values(X), model.predict_raw(X)
    assert values.shape == (len(raw), X.shape[1], *raw.shape[1:])
    total = values.sum(axis=1) + model.expected_value_
    np.testing.assert_allclose(total, raw, rtol=0, atol=1e-10 * np.abs(raw).max())
    return values


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("at", range(len(MODELS)), ids=[*map(name, MODELS)])
def test_values_add_up_or_are_refused(at, classes):
    model, X = fitted(at, classes)
    if not model.trees_ or type(model) is treers.AdaBoostRegressor:
        assert not hasattr(model, "expected_value_")
        with pytest.raises(ValueError, match="SHAP needs a sum of trees"):
            model.shap_values(X)
        return
    votes = getattr(model, "voting", "") == "hard" or hasattr(model, "estimator_weights_")
    if model.trees_[0].blends and (votes or getattr(model, "trials", 1) > 1):
        with pytest.raises(ValueError, match="a vote is not one"):
            model.shap_values(X)
        X = X[:300].dropna()
    values = assert_adds_up(model, X)
    np.testing.assert_array_equal(model.shap_values(X[40:41])[0], values[40])


@pytest.mark.parametrize("repeats", [1, 40])
def test_a_tree_over_100_levels_deep(repeats):
    """Each level tests a new column, or one of three."""
    X = np.eye(121)[:, :120] if repeats == 1 else np.arange(121.0)[:, None] // [1, 2, 3]
    model = treers.DecisionTreeRegressor().fit(X, 3.0 ** np.arange(121))
    assert model.get_depth() > 100
    assert_adds_up(model, X)


def test_threads_and_containers_change_nothing():
    X, y = random_table(0, 2000)
    model = small(treers.RandomForestRegressor, n_jobs=1).fit(X, y)
    expected = model.shap_values(X[:200])
    np.testing.assert_array_equal(model.set_params(n_jobs=3).shap_values(X[:200]), expected)
    np.testing.assert_array_equal(model.shap_values(sparse.csr_array(X[:200])), expected)
    assert model.shap_values(X[:0]).shape == (0, 5)


@pytest.mark.parametrize(
    "model",
    [
        treers.RandomForestClassifier(),
        treers.RandomForestRegressor(),
        treers.BaggingClassifier(treers.C45Classifier(), 30),
    ],
    ids=name,
)
def test_permutation_is_not_fooled_by_many_values(model):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(2, size=2000), random.random(2000)])
    y = X[:, 0] != (random.random(2000) < 0.25)
    weights = np.arange(2000) % 10 > 0
    importances = model.set_params(random_state=0).fit(X, y, weights).oob_importances(X, y)
    # A full tree is right 62.5% of the time and a pruned one 75%, against 50% by chance.
    assert importances[0] == pytest.approx(0.25 if hasattr(model, "estimator") else 0.125, abs=0.03)
    assert abs(importances[1]) < 0.02
    with pytest.raises(ValueError, match="was fitted to"):
        model.oob_importances(X[::-1], y[::-1])
