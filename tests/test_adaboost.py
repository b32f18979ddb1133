import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

import treers
from reference import AdaBoost, Cart
from samples import KINDS, mixed_frame, random_table, small


def both(name, X, y, weights, depth, **options):
    tree = name.replace("AdaBoost", "DecisionTree")
    return [
        getattr(ensembles, name)(
            getattr(trees, tree)(max_depth=depth), n_estimators=15, random_state=3, **options
        ).fit(X.astype(np.float32), y, weights)
        for ensembles, trees in ((treers, treers), (sklearn.ensemble, sklearn.tree))
    ]


@pytest.mark.parametrize(("classes", "depth", "rate"), [(2, 1, 1), (4, 1, 0.5), (3, 2, 1)])
def test_samme_is_scikit_learns(classes, depth, rate):
    X, y = random_table(0, 1500, classes=classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, theirs = both("AdaBoostClassifier", X, y, weights, depth, learning_rate=rate)
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    for name in ("predict", "predict_proba", "decision_function"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_is_scikit_learns(loss):
    X, y = random_table(0, 1500)
    X = X.astype(np.float32)
    ours, theirs = both("AdaBoostRegressor", X, y, None, 2, loss=loss, learning_rate=0.7)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("kind", "classes", "tree"),
    [
        (treers.AdaBoostClassifier, 3, Cart(max_depth=1)),
        (treers.AdaBoostRegressor, None, Cart("squared_error", max_depth=3)),
    ],
)
def test_with_gaps_it_equals_the_reference(kind, classes, tree):
    X, y = random_table(1, 800, classes=classes, gaps=0.1)
    model, reference = small(kind).fit(X, y), AdaBoost(tree, 8).fit(X, y)
    assert_allclose(model.estimator_weights_, reference.weights)
    assert_allclose(model.predict_raw(X).ravel(), reference.predict_raw(X).ravel(), atol=1e-12)


def test_a_high_rate_overflows_nothing():
    X, y = np.arange(60.0)[:, None], np.arange(60) // 20
    y[[3, 25, 33, 50]] = 2, 0, 2, 1
    model = treers.AdaBoostClassifier(n_estimators=300, learning_rate=8).fit(X, y)
    for values in model.estimator_weights_, model.predict_proba(X), model.feature_importances_:
        assert np.isfinite(values).all()


def test_a_perfect_tree_ends_the_fit():
    model = treers.AdaBoostClassifier(n_estimators=3).fit([[0], [1]], [0, 1])
    assert len(model.estimators_) == 1
    assert_array_equal([model.estimator_weights_, model.estimator_errors_], [[1, 0, 0], [0, 1, 1]])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if hasattr(kind, "staged_predict")])
def test_each_stage_is_the_model_of_that_many_rounds(kind):
    X, y = mixed_frame(kind)
    model, shorter = small(kind).fit(X, y), small(kind, n_estimators=3).fit(X, y)
    for name in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, name):
            stages = list(getattr(model, f"staged_{name}")(X))
            assert_array_equal(stages[2], getattr(shorter, name)(X))
            assert_array_equal(stages[-1], getattr(model, name)(X))
    assert list(model.staged_score(X, y))[2] == shorter.score(X, y)
