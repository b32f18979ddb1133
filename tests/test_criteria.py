"""Absolute error, Poisson deviance, several targets and monotone constraints in exact trees."""

import itertools
import sqlite3

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

import treers
from samples import assert_same_splits, assert_same_trees, random_table, small
from treers import DecisionTreeClassifier, DecisionTreeRegressor

CRITERIA = ["squared_error", "absolute_error", "poisson"]
every_criterion = pytest.mark.parametrize("criterion", CRITERIA)
ENSEMBLES = [treers.RandomForestRegressor, treers.ExtraTreesRegressor, treers.BaggingRegressor]


def table(seed, rows, outputs, gaps=0.0):
    """Targets that are positive, or zero one time in five, with some weights."""
    random = np.random.default_rng(seed)
    X, signal = random_table(seed, rows, 4, gaps=gaps)
    y = np.exp(signal[:, None] / 3 + random.normal(size=(rows, outputs)) / 2)
    y[1:] *= random.random((rows - 1, outputs)) < 0.8
    choices = np.ones(rows), random.integers(1, 4, rows) * 1.0, 10 ** random.uniform(-2, 2, rows)
    return X, y if outputs > 1 else y[:, 0], choices[seed % 3]


def risk(y, weights, criterion):
    y = y.reshape(len(y), -1)
    if criterion == "absolute_error":
        return np.tensordot(weights, abs(y[:, None] - y), 1).min(axis=0).mean()
    mean = np.average(y, axis=0, weights=weights)
    if criterion == "poisson":
        return (weights @ xlogy(y, y / mean)).mean() if mean.all() else np.inf
    return (weights @ (y - mean) ** 2).mean()


def assert_best(model, X, y, weights, candidates):
    def left_over(side):
        return sum(risk(y[rows], weights[rows], model.criterion) for rows in (side, ~side))

    least, side = model.min_samples_leaf, model.apply(X) == 1
    risks = [left_over(own) for own in candidates if least <= own.sum() <= len(y) - least]
    assert model.get_n_leaves() == 1 + (min(risks, default=np.inf) < np.inf)
    if side.any():
        assert left_over(side) == pytest.approx(min(risks), rel=1e-9, abs=1e-9)


@every_criterion
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("seed", range(9))
def test_cuts_are_optimal(criterion, outputs, seed):
    X, y, weights = table(seed, [6, 40, 150][seed // 3], outputs, gaps=seed % 2 * 0.3)
    model = DecisionTreeRegressor(criterion=criterion, max_depth=1, min_samples_leaf=1 + seed % 4)
    sides = [(x <= at) | (np.isnan(x) & nan) for x in X.T for at in np.unique(x) for nan in (0, 1)]
    assert_best(model.fit(X, y, weights), X, y, weights, [side.astype(bool) for side in sides])


@every_criterion
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("seed", range(6))
def test_subsets_are_optimal(criterion, outputs, seed):
    _, y, weights = table(seed, 60, outputs)
    x = np.random.default_rng(seed).integers(2 + seed, size=(60, 1))
    model = DecisionTreeRegressor(criterion=criterion, max_depth=1, categorical_features=[0])
    every = itertools.product([False, True], repeat=2 + seed)
    assert_best(model.fit(x, y, weights), x, y, weights, [np.take(s, x[:, 0]) for s in every])


@every_criterion
@pytest.mark.parametrize("outputs", [1, 2])
def test_many_levels_are_put_in_order(criterion, outputs):
    random = np.random.default_rng(0)
    x, high = random.integers(40, size=(800, 1)), random.permutation(40) < 15
    y = 1 + random.random((800, outputs))
    y[:, -1] += 5 * high[x[:, 0]]
    model = DecisionTreeRegressor(criterion=criterion, max_depth=1, categorical_features=[0])
    assert_array_equal(model.fit(x, y).predict(x).reshape(800, -1)[:, -1] > 4, high[x[:, 0]])


@pytest.mark.parametrize(
    ("criterion", "outputs", "signs"),
    [*itertools.product(CRITERIA, [1, 3], [None]), *((c, 1, [1, -1, 0, 1]) for c in CRITERIA)],
)
@pytest.mark.parametrize("seed", range(3))
def test_nodes_are_scikit_learns(criterion, outputs, signs, seed):
    X, y, _ = table(seed, 301, outputs)
    X, weights = np.float32(X), np.random.default_rng(seed).uniform(0.5, 2, 301)
    options = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": 9}
    ours, theirs = (
        library.DecisionTreeRegressor(monotonic_cst=signs, **options).fit(X, y, weights)
        for library in (treers, sklearn.tree)
    )
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for name in ("impurity", "value"):
        nodes = (np.sort(getattr(own, name), None) for own in (ours.trees_[0], theirs.tree_))
        assert_allclose(*nodes, atol=1e-12)
    paths = (own.cost_complexity_pruning_path(X, y, weights) for own in (ours, theirs))
    assert_allclose(*(path.impurities for path in paths))


def test_a_median_that_runs_to_and_fro():
    random, x = np.random.default_rng(0), np.arange(400)
    y = np.where(x % 2, random.random(400) + (x > 333), np.where(x % 4, -1, 3))
    X, weights = x[:, None], np.where(x % 2, 1e-3, 1)
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=1, min_samples_leaf=30)
    assert_best(model.fit(X, y, weights), X, y, weights, [x <= at for at in x])


def test_an_outlier_does_not_loosen_a_constraint():
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.where(np.arange(500) == 3, 1e12, X[:, 1] - 5 * X[:, 0])
    options = {"monotonic_cst": [1, 0], "max_depth": 2, "min_samples_leaf": 20}
    model = DecisionTreeRegressor(criterion="absolute_error", **options)
    assert model.fit(X, y).feature_importances_[0] == 0


def test_a_median_between_two_values():
    model = DecisionTreeRegressor(criterion="absolute_error").fit([[0]] * 4, [1, 2, 4, 1e9])
    assert model.predict([[0]]) == [3]


@every_criterion
@pytest.mark.parametrize("outputs", [1, 2])
def test_units_and_threads_change_nothing(criterion, outputs):
    X, y, weights = table(2, 6000, outputs, gaps=0.1)
    model = DecisionTreeRegressor(criterion=criterion, min_samples_leaf=20, n_jobs=1)
    first = DecisionTreeRegressor(**model.get_params()).fit(X, y, weights)
    assert_same_trees(first, model.set_params(n_jobs=3).fit(X, y, weights))
    assert_same_splits(first, model.fit(X * 1e-7, y * 3e-120, weights * 7))


@every_criterion
@pytest.mark.parametrize("outputs", [1, 2])
def test_cross_validation_finds_the_one_step(criterion, outputs):
    random = np.random.default_rng(0)
    X = random.random((400, 3))
    y = 1 + random.random((400, outputs)) + 3 * (X[:, :1] > 0.5)
    model = DecisionTreeRegressor(criterion=criterion, ccp_alpha="cv", random_state=0)
    assert model.fit(X, y).get_n_leaves() == 2


@pytest.mark.parametrize(("y", "fault"), [([1, -1], "negative.* row 1"), ([0, 0], "all zero")])
def test_poisson_needs_counts(y, fault):
    with pytest.raises(ValueError, match=fault):
        treers.RandomForestRegressor(criterion="poisson").fit([[1], [2]], y)


@pytest.mark.parametrize(
    "model",
    [
        *(DecisionTreeRegressor(criterion=criterion) for criterion in CRITERIA),
        DecisionTreeRegressor(max_leaf_nodes=30, max_bins=16),
        DecisionTreeClassifier(criterion="entropy"),
        DecisionTreeClassifier(ccp_alpha=0.002),
        small(treers.RandomForestClassifier),
        small(treers.ExtraTreesRegressor, criterion="absolute_error"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("seed", range(3))
def test_predictions_are_monotone(model, seed):
    X, y, weights = table(seed, 500, 1, gaps=0.1)
    classifies = hasattr(model, "predict_proba")
    model.set_params(monotonic_cst={0: 1, 2: -1}).fit(X, y > 1 if classifies else y, weights)
    predict = (lambda X: model.predict_proba(X)[:, 1]) if classifies else model.predict
    assert np.ptp(predict(X)) > 0
    for step in (0.1, 1, 5):
        assert (predict(X + step * np.eye(4)[0]) >= predict(X)).all()
        assert (predict(X + step * np.eye(4)[2]) <= predict(X)).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_missing_values_have_no_place_in_the_order(sign, splitter):
    model = DecisionTreeRegressor(monotonic_cst=[sign], splitter=splitter)
    assert model.fit([[4], [None]] * 10, [1, 6] * 10).predict([[4], [None]]).tolist() == [1, 6]


def test_a_constraint_needs_one_output():
    for kind, y in ((DecisionTreeClassifier, [0, 1, 2]), (DecisionTreeRegressor, np.eye(3))):
        with pytest.raises(ValueError, match="several targets or over two classes"):
            kind(monotonic_cst=[1]).fit([[1], [2], [3]], y)


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, *ENSEMBLES])
def test_several_targets_everywhere(kind, tmp_path):
    X, y, weights = table(1, 200, 3, gaps=0.1)
    X = pd.DataFrame(X, columns=[*"abcd"])
    model = small(kind).fit(X, pd.DataFrame(y), weights)
    predicted = model.predict(X)
    assert predicted.shape == (200, 3) == (200, model.n_outputs_)
    assert model.score(X, y) > 0.5
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, predicted, atol=1e-9)
    model.save(tmp_path / "model")
    assert_array_equal(treers.load(tmp_path / "model").predict(X), predicted)

    module = {}
    exec(treers.to_python(model), module)
    assert_allclose([*map(module["predict"], X.to_dict("records"))], predicted)
    X.to_sql("X", database := sqlite3.connect(":memory:"))
    query = f"SELECT {', '.join(treers.to_sql(model))} FROM X"
    assert_allclose(database.execute(query).fetchall(), predicted)
    session = onnxruntime.InferenceSession(treers.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": X.to_numpy()})[0], predicted)
    assert len(treers.export_rules(model)[0].outcome) == 3


def test_several_targets_out_of_bag():
    X = np.random.default_rng(0).random((300, 3))
    model = treers.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, X[:, :2])
    assert_allclose(model.oob_prediction_, X[:, :2], atol=0.2)
    assert model.oob_score_ > 0.9
    assert_allclose(model.oob_importances(X, X[:, :2]), [1 / 12, 1 / 12, 0], atol=0.02)
    assert model.estimators_[0].predict(X).shape == (300, 2)


def test_several_targets_are_printed():
    model = DecisionTreeRegressor().fit([[1], [2]], [[1, 5], [2, 5]])
    assert "(2, 5)" in treers.export_text(model)
    assert repr(treers.export_rules(model)[0]) == "if x0 <= 1.5 then (1, 5)  [cover 1]"


@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, treers.AdaBoostRegressor, treers.GradientBoostingRegressor]
)
def test_other_learners_take_one_target(kind):
    with pytest.raises(ValueError, match="y must be one column"):
        kind().fit([[1], [2]], [[1, 5], [2, 5]])
