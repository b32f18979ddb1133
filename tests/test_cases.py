"""Extreme values and shapes, on which tree libraries have gone wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import treers
from samples import (
    CLASSIFIERS,
    KINDS,
    QUINLAN,
    assert_same_splits,
    assert_same_trees,
    every_classifier,
    every_kind,
    every_regressor,
    mixed_frame,
    random_table,
    small,
    target_for,
)

NAN, INF = np.nan, np.inf


def column(values):
    return np.array(values)[:, None]


def thorough(kind, **parameters):
    """An estimator that can fit its training rows exactly."""
    if "Gradient" in kind.__name__:
        parameters |= {"learning_rate": 1, "min_samples_leaf": 1}
    if "Ada" in kind.__name__:
        parameters["estimator"] = getattr(
            treers, kind.__name__.replace("AdaBoost", "DecisionTree")
        )()
    return small(kind, **parameters)


def fit_tenfold(kind, x, y):
    return thorough(kind).fit(column(np.repeat(x, 10)), np.repeat(y, 10))


@every_kind
@pytest.mark.parametrize(
    "x",
    [
        [1760000000, 1760000030],
        np.array([1760000000, 1760000030], "M8[s]"),
        [2e-9, 6e-9],
        [1.2e308, 1.6e308],
        [-1.7e308, 1.7e308],
        [1.0, np.nextafter(1, 2)],
        [0, 5e-324],
        [-INF, INF],
    ],
    ids=str,
)
def test_two_values_are_told_apart(kind, x):
    model = fit_tenfold(kind, x, [1, 6])
    assert_allclose(model.predict(column(x)), [1, 6])
    if np.isfinite(x).all() and model.trees_:
        low, high = np.asarray(x).astype(float)
        assert low <= model.trees_[0].threshold[0] < high


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in QUINLAN])
def test_missing_values_are_told_from_others(kind):
    assert_allclose(fit_tenfold(kind, [4, NAN], [1, 6]).predict(column([4, NAN])), [1, 6])
    model = pickle.loads(pickle.dumps(fit_tenfold(kind, [3, INF, NAN], [2, 2, 9])))
    assert_allclose(model.predict(column([3, INF, NAN])), [2, 2, 9])


@every_kind
def test_infinity_is_a_value(kind):
    model = fit_tenfold(kind, [-INF, 3, 3, INF], [1, 2, 2, 9])
    assert_allclose(model.predict(column([-INF, 3, INF])), [1, 2, 9])


@every_regressor
@pytest.mark.parametrize("y", [[1e-9, 3e-9], [1e-300, 3e-300], [-1e307, 1e307], [1e15, 1e15 + 1]])
def test_targets_of_any_size_are_fitted(kind, y):
    predicted = fit_tenfold(kind, [0, 1], y).predict(column([0, 1]))
    assert_allclose(predicted - y[0], [0, y[1] - y[0]], atol=1e-3 * (y[1] - y[0]))


@every_regressor
def test_the_largest_targets_do_not_overflow(kind):
    predicted = fit_tenfold(kind, [0, 1], [1.2e308, 1.6e308]).predict(column([0, 1]))
    assert_allclose(predicted, [1.2e308, 1.6e308])


@every_kind
@pytest.mark.parametrize("sign", [1, -1])
def test_a_first_missing_value_takes_the_heavier_child(kind, sign):
    model = thorough(kind).fit(sign * column([1] * 5 + [8] * 15), [10] * 5 + [50] * 15)
    assert_allclose(model.predict([[NAN]]), 50)


def test_missingness_is_split_on_at_any_depth():
    X, y = [[0, 4], [0, NAN], [1, 4], [1, NAN]] * 10, [1, 6, 106, 101] * 10
    assert_array_equal(treers.DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_missing_rows_count_in_the_gain():
    model = treers.DecisionTreeRegressor().fit(column([NAN] * 3 + [5, 6, 9]), [2, 2, 2, 8, 8, 8])
    tree = model.trees_[0]
    assert_array_equal(tree.impurity, [9, 0, 0])
    assert_array_equal(tree.n_node_samples, [6, 3, 3])
    assert_array_equal(tree.value[:, 0], [5, 8, 2])


@every_kind
def test_an_absent_sparse_entry_is_zero(kind):
    model = fit_tenfold(kind, [-2, 0, 0, 2], [1, 5, 5, 9])
    assert_allclose(model.predict(sparse.csr_array(column([-2, 0, 2]))), [1, 5, 9])


@every_kind
@pytest.mark.filterwarnings("ignore:.*only levels that training did not see")
def test_an_unseen_level_counts_as_missing(kind):
    X, y = mixed_frame(kind)
    model = small(kind).fit(X, y)
    assert_array_equal(
        model.predict_raw(X.assign(wood="yew")), model.predict_raw(X.assign(wood=None))
    )


@every_kind
@pytest.mark.parametrize("large", [7000000001, 2**62 + 1])
def test_integer_levels_may_be_any_size(kind, large):
    x = column([-4, 12, large, large + 1] * 20)
    model = thorough(kind, categorical_features=[0]).fit(x, [1, 2, 3, 4] * 20)
    assert_allclose(model.predict(x[:4]), [1, 2, 3, 4])


@every_kind
def test_odd_text_is_ordinary(kind, tmp_path):
    odd = ["red, dark", "9:30", "?", "it's", 'a"b', "<b>", "$x$", "날씨", "", "nan", "\udc80"]
    X = pd.DataFrame({name: pd.Series(odd * 20, dtype=object) for name in odd[:-1]})
    thorough(kind).fit(X, list(range(11)) * 20).save(tmp_path / "model")
    model = treers.load(tmp_path / "model")
    assert list(model.feature_names_in_) == odd[:-1]
    assert_allclose(model.predict(X[:11]), range(11), atol=1e-9)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_an_id_column_does_no_harm(kind):
    X, y = random_table(0, 105_000, 3, classes=2)
    plain = pd.DataFrame(X, columns=["a", "b", "c"])
    with_ids = plain.assign(id=[f"row {number}" for number in range(105_000)])
    scores = [
        small(kind).fit(X[:100_000], y[:100_000]).score(X[100_000:], y[100_000:])
        for X in (plain, with_ids)
    ]
    assert scores[1] > scores[0] - 0.02


@every_kind
def test_the_unit_of_weights_changes_nothing(kind):
    X, y = mixed_frame(kind)
    assert_same_trees(small(kind).fit(X, y), small(kind).fit(X, y, np.full(len(y), 1e-9)))
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    for unit in (1e-300, 0.1, 5e307):
        assert_same_splits(small(kind).fit(X, y, weights), small(kind).fit(X, y, unit * weights))


@every_kind
def test_a_row_of_weight_zero_is_absent(kind):
    X, y = mixed_frame(kind)
    kept = (np.arange(len(y)) % 3 > 0) & (X.wood != "oak").to_numpy(bool) & (y != 2)
    options = {"max_bins": 20} if hasattr(kind, "max_bins") else {}
    assert_same_trees(
        small(kind, **options).fit(X, y, kept), small(kind, **options).fit(X[kept], y[kept])
    )


@every_regressor
def test_units_change_no_split(kind):
    X, y = random_table(0)
    assert_same_splits(small(kind).fit(X, y), small(kind).fit(X * 1e-12, y * 1e9 + 1e11))


@every_classifier
def test_one_class_and_constant_columns(kind):
    X = np.arange(8.0)[:, None]
    model = small(kind).fit(X, [7] * 8)
    assert_array_equal(model.predict(X), 7)
    assert_array_equal(model.predict_proba(X), np.ones((8, 1)))
    assert_array_equal(model.feature_importances_, [0])
    model = kind(**{} if kind in QUINLAN else {"random_state": 0}).fit(
        np.ones((20, 2)), [0, 1] * 10
    )
    assert_allclose(
        model.predict_proba([[1, 1]]), 0.5, atol=0.1 * getattr(kind, "bootstrap", 0) + 1e-12
    )


def test_a_tree_50_000_levels_deep(tmp_path):
    X, y = np.arange(50_000.0)[:, None], np.arange(50_000) % 2
    treers.DecisionTreeClassifier(ccp_alpha=1e-12).fit(X, y).save(tmp_path / "model")
    model = treers.load(tmp_path / "model")
    assert model.get_depth() == 49_999
    assert_array_equal(model.predict(X[::499]), y[::499])
    assert model.trees_[0].n_node_samples[0] == 50_000


@every_kind
def test_wide_data(kind):
    X = np.random.default_rng(0).integers(2, size=(200, 60_000), dtype=np.uint8)
    y = target_for(kind, X[:, -1] + 0.0)
    model = small(kind)
    model.set_params(**{"n_estimators": 1} if hasattr(kind, "n_estimators") else {})
    model.set_params(**{"max_features": 1.0} if hasattr(kind, "max_features") else {})
    assert model.fit(X, y).feature_importances_.argmax() == 59_999
