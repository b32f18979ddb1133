import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treers
from samples import every_classifier, every_kind, mixed_frame, random_table, small, target_for


@every_kind
def test_a_row_has_the_same_bits_in_any_batch(kind):
    X, y = random_table(0, 700, gaps=0.02)
    model = small(kind).fit(X, target_for(kind, y))
    whole = model.predict_raw(X)
    for size in (1, 7, 100, 300):
        parts = [model.predict_raw(X[start : start + size]) for start in range(0, 700, size)]
        assert_array_equal(np.concatenate(parts), whole)
    assert_array_equal(model.predict_raw(np.tile(X, (50, 1)))[-700:], whole)
    assert model.predict(X[:0]).shape == (0,)


def test_more_trees_than_walkers():
    X, y = random_table(0, 40)
    model = treers.RandomForestRegressor(600, random_state=0).fit(X, y)
    assert_allclose(model.predict(X), np.mean([tree.predict(X) for tree in model], axis=0))
    assert model.predict(X[:1]) == model.predict(X)[0]


@every_classifier
def test_predict_takes_the_likeliest_class(kind):
    X, y = mixed_frame(kind)
    model = small(kind).fit(X[:200], np.array(["x", "y", "z"])[y[:200]])
    shares = model.predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(model.predict(X), model.classes_[shares.argmax(axis=1)])
    assert_allclose(np.exp(model.predict_log_proba(X)), shares)


def walk(tree, row):
    """The nodes that a row passes, by what `Tree` says of itself."""
    path = [0]
    while tree.n_children[at := path[-1]]:
        value, missing, first = row[tree.feature[at]], tree.missing_child[at], tree.first_child[at]
        if at in tree.subsets:
            path.append(2 * first + 1 - missing if value in tree.subsets[at] else missing)
        else:
            path.append(missing if np.isnan(value) else first + (value > tree.threshold[at]))
    return path


def test_trees_apply_and_decision_path_agree():
    X, y = mixed_frame(treers.RandomForestRegressor, rows=1000)
    X = X.drop(columns="day")
    model = treers.RandomForestRegressor(3, random_state=0).fit(X[:900], y[:900])
    (paths, starts), leaves = model.decision_path(X), model.apply(X)
    for number, tree in enumerate(model.trees_):
        own = paths[:, starts[number] : starts[number + 1]].tolil().rows
        assert own.tolist() == [walk(tree, row) for row in X.to_numpy()]
        assert_array_equal(leaves[:, number], [path[-1] for path in own])
        assert_array_equal(tree.value[leaves[:, number], 0], model[number].predict(X))


def test_trees_are_read_only():
    tree = treers.DecisionTreeRegressor().fit([[1], [2]], [1, 2]).trees_[0]
    with pytest.raises(ValueError, match="read-only"):
        tree.threshold[0] = 0
    with pytest.raises(AttributeError):
        tree.threshold = None
    with pytest.raises(AttributeError, match="read-only"):
        treers.BaggingRegressor().fit([[1], [2]], [1, 2]).estimators_ = []
