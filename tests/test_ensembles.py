import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.metrics import mean_absolute_error

import treers
from reference import Cart, Forest
from samples import KINDS, assert_same_trees, mixed_frame, random_table, small, target_for

every_bagger = pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if hasattr(kind, "oob_score")]
)


@every_bagger
def test_a_prediction_is_the_mean_of_the_trees(kind):
    X, y = mixed_frame(kind)
    model = small(kind).fit(X, y)
    assert_allclose(model.predict_raw(X), np.mean([tree.predict_raw(X) for tree in model], axis=0))
    shares = np.mean([tree.feature_importances_ for tree in model.estimators_], axis=0)
    assert_allclose(model.feature_importances_, shares)


def test_each_tree_is_the_references_on_its_sample():
    X, y = random_table(0, 400, gaps=0.1)
    model = treers.RandomForestRegressor(4, min_samples_leaf=3, random_state=0).fit(X, y)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        counts = np.bincount(rows, minlength=400)
        reference = Cart("squared_error", min_samples_leaf=3).fit(X, y, counts)
        assert_allclose(tree.predict(X[rows]), reference.predict_raw(X[rows])[:, 0])


def test_forests_are_as_accurate_as_the_reference():
    X, y = load_digits(return_X_y=True)
    reference = Forest(Cart(max_features=8), 30).fit(X[::2], y[::2])
    expected = np.mean(reference.predict_raw(X[1::2]).argmax(axis=1) == y[1::2])
    for kind in (treers.RandomForestClassifier, treers.ExtraTreesClassifier):
        model = kind(30, random_state=0).fit(X[::2], y[::2])
        assert model.score(X[1::2], y[1::2]) > expected - 0.02


@every_bagger
def test_out_of_bag_rows_hear_only_from_trees_that_missed_them(kind):
    X, y = mixed_frame(kind, rows=60)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model = small(kind, n_estimators=3, bootstrap=True, oob_score=True).fit(X, y)
    unseen = np.array([np.bincount(rows, minlength=60) == 0 for rows in model.estimators_samples_])
    each = np.array([tree.predict_raw(X).reshape(60, -1) for tree in model])
    scored = unseen.any(axis=0)
    expected = (each * unseen[..., None]).sum(axis=0)[scored] / unseen.sum(axis=0)[scored, None]
    name = "oob_decision_function_" if hasattr(model, "classes_") else "oob_prediction_"
    found = getattr(model, name).reshape(60, -1)
    assert not scored.all()
    assert np.isnan(found[~scored]).all()
    assert_allclose(found[scored], expected)
    if hasattr(model, "classes_"):
        score = np.mean(expected.argmax(axis=1) == y[scored])
    else:
        score = 1 - np.mean((expected[:, 0] - y[scored]) ** 2) / y[scored].var()
    assert model.oob_score_ == pytest.approx(score)
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_oob_score_may_be_a_metric():
    X, y = load_diabetes(return_X_y=True)
    model = treers.RandomForestRegressor(40, oob_score=mean_absolute_error, random_state=0).fit(
        X, y
    )
    assert model.oob_score_ == mean_absolute_error(y, model.oob_prediction_)


@every_bagger
def test_a_warm_start_gives_the_same_forest(kind):
    X, y = mixed_frame(kind)
    options = {"bootstrap": True, "oob_score": True}
    cold = small(kind, **options).fit(X, y)
    warm = small(kind, n_estimators=3, warm_start=True, **options).fit(X, y)
    assert len(warm.estimators_) == 3
    assert_same_trees(cold, warm.set_params(n_estimators=8).fit(X, y))
    assert (warm.oob_score_, len(warm.estimators_)) == (cold.oob_score_, 8)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm.fit(X, y)
    with pytest.raises(ValueError, match="at least the 8 that"):
        warm.set_params(n_estimators=5).fit(X, y)
    with pytest.raises(ValueError, match="same rows"):
        warm.set_params(n_estimators=9).fit(X[:100], y[:100])


def test_a_warm_start_keeps_the_classes():
    model = treers.ExtraTreesClassifier(1, warm_start=True).fit([[0], [1], [2]], ["a", "b", "c"])
    model.set_params(n_estimators=2).fit([[1], [2]], ["b", "c"])
    assert_array_equal(model.predict_proba([[2]]), [[0, 0, 1]])
    with pytest.raises(ValueError, match="cannot add classes"):
        model.set_params(n_estimators=3).fit([[1], [2]], ["b", "d"])


def test_a_hard_vote_counts_the_trees():
    X, y = random_table(0, classes=3)
    stump = treers.DecisionTreeClassifier(max_depth=2)
    model = treers.BaggingClassifier(stump, 9, voting="hard", random_state=0).fit(X, y)
    votes = np.mean([np.eye(3)[tree.predict(X)] for tree in model], axis=0)
    assert_allclose(model.predict_proba(X), votes)
    assert max(tree.get_depth() for tree in model) == 2


def test_bagging_draws_rows_and_columns():
    X, y = random_table(0, 200, 10)
    model = treers.BaggingRegressor(max_samples=0.25, max_features=3, bootstrap=False).fit(X, y)
    samples = zip(model.trees_, model.estimators_samples_, model.estimators_features_, strict=True)
    for tree, rows, columns in samples:
        assert len(set(rows)) == tree.n_node_samples[0] == 50
        assert len(columns) == 3
        assert set(tree.feature) <= {-1, *columns}
    assert len({tuple(columns) for columns in model.estimators_features_}) > 1


def test_a_bootstrap_draws_in_proportion_to_weight():
    X, y = random_table(0, 5)
    weights = np.array([1, 0, 2, 12, 5])
    model = treers.RandomForestRegressor(1, max_samples=100_000, random_state=0).fit(X, y, weights)
    assert_allclose(np.bincount(model.estimators_samples_[0]) / 100_000, weights / 20, atol=0.005)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {0: 1, 1: 9}])
def test_class_weights_even_out_the_classes(class_weight):
    X, y = np.zeros((1000, 1)), np.arange(1000) < 100
    model = treers.RandomForestClassifier(class_weight=class_weight, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]], atol=0.01)


@every_bagger
def test_tied_columns_share_the_importance(kind):
    x = np.random.default_rng(0).normal(size=300)
    model = small(kind, n_estimators=100).fit(np.column_stack([x, x]), target_for(kind, x))
    assert_allclose(model.feature_importances_, 0.5, atol=0.15)


def test_a_noise_column_with_many_levels_does_not_take_over():
    random = np.random.default_rng(0)
    X, y = random_table(0, 3000, 4)
    noisy = np.column_stack([X, random.integers(500, size=3000)])
    scores = [
        small(treers.RandomForestRegressor, n_estimators=30, categorical_features=columns)
        .fit(table[:2000], y[:2000])
        .score(table[2000:], y[2000:])
        for table, columns in ((noisy, [4]), (X, []))
    ]
    assert scores[0] > scores[1] - 0.01


def test_one_level_among_many_is_found():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(200, size=20_000), random.normal(size=(20_000, 3))])
    y = (X[:, 0] == 7) + random.normal(size=20_000)
    model = small(treers.RandomForestRegressor, categorical_features=[0]).fit(X, y)
    X[:, 0] = 7
    assert model.predict(X).mean() == pytest.approx(1, abs=0.3)
