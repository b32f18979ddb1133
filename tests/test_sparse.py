"""A sparse table gives the model that its dense copy gives, by other routes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import treers as t
from samples import KINDS, assert_same_trees, random_table, small, sparse_table, target_for

BOOSTING = {"min_samples_leaf": 3, "n_estimators": 6}
SIGNS = {1: 1, 2: -1, 5: 1, 30: -1}
MODELS = [
    t.DecisionTreeClassifier(),
    t.DecisionTreeClassifier(criterion="entropy", min_samples_leaf=3),
    t.DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=150),
    t.DecisionTreeRegressor(min_samples_leaf=2, monotonic_cst=SIGNS),
    t.DecisionTreeRegressor(criterion="poisson", max_bins=8),
    t.DecisionTreeRegressor(criterion="absolute_error", max_depth=9),
    small(t.RandomForestClassifier, n_estimators=3),
    small(t.RandomForestRegressor, n_estimators=3, max_features=0.3),
    small(t.ExtraTreesClassifier, n_estimators=3, min_samples_leaf=2),
    small(t.ExtraTreesRegressor, n_estimators=2),
    small(t.AdaBoostClassifier),
    t.GradientBoostingClassifier(**BOOSTING),
    t.GradientBoostingClassifier(**BOOSTING, l2_regularization=5, max_leaf_nodes=None, max_depth=7),
    t.GradientBoostingRegressor(**BOOSTING, monotonic_cst=SIGNS, max_bins=4),
    small(t.GradientBoostingRegressor, **BOOSTING, subsample=0.6, max_features=0.5),
    small(t.GradientBoostingRegressor, **BOOSTING, loss="huber", n_iter_no_change=2),
    small(t.GradientBoostingRegressor, n_estimators="auto", learning_rate=1, n_iter_no_change=1),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", range(4))
def test_the_model_is_the_dense_one(model, seed):
    X, y, weights = sparse_table(seed)
    if is_classifier(model):
        y = np.argsort(np.argsort(y)) * (2 if seed < 2 else 4) // len(y)
    first, second = (clone(model).fit(own, y, weights) for own in (X, sparse.csr_array(X)))
    assert_same_trees(first, second)
    assert_array_equal(first.feature_importances_, second.feature_importances_)
    assert_array_equal(first.predict_raw(X), second.predict_raw(sparse.csc_array(X)))


@pytest.mark.parametrize("seed", range(2))
def test_several_targets(seed):
    X, y, weights = sparse_table(seed)
    y = np.column_stack([y, np.roll(y, 1)])
    model = t.DecisionTreeRegressor(min_samples_leaf=2)
    assert_same_trees(*(clone(model).fit(own, y, weights) for own in (X, sparse.csr_array(X))))


@pytest.mark.parametrize("kind", [t.DecisionTreeRegressor, t.GradientBoostingRegressor])
def test_groups_of_columns_on_threads(kind):
    X, y, _ = sparse_table(2, 1500, 1800)
    model = small(kind, min_samples_leaf=4, max_leaf_nodes=20)
    first = clone(model).set_params(n_jobs=1).fit(X, y)
    assert_same_trees(first, model.set_params(n_jobs=3).fit(sparse.csr_array(X), y))


@pytest.mark.parametrize(
    "model",
    [
        small(t.RandomForestClassifier, oob_score=True),
        small(t.GradientBoostingClassifier, min_samples_leaf=1),
        small(t.AdaBoostClassifier),
        t.C45Classifier(),
    ],
    ids=repr,
)
def test_wide_rows_walk_in_sets(model):
    X = sparse.random_array((300, 1500), density=0.01, format="csr", random_state=0)
    X.data = np.where(X.data < 0.02, np.nan, X.data - 0.3)
    y = np.arange(300) % 3
    first, second = (clone(model).fit(own, y) for own in (X.toarray(), X))
    assert_array_equal(first.predict_proba(X.toarray()), second.predict_proba(X))
    assert getattr(first, "oob_score_", 0) == getattr(second, "oob_score_", 0)


def test_validation_rows_may_be_dense():
    X, y, _ = sparse_table(1)
    model, held = t.GradientBoostingRegressor(**BOOSTING), {"X_val": X[500:], "y_val": y[500:]}
    fits = (clone(model).fit(own, y[:500], **held) for own in (X[:500], sparse.csr_array(X[:500])))
    assert_array_equal(*(fit.validation_score_ for fit in fits))


@pytest.mark.parametrize("step", [1, 1e-6])
def test_a_wide_tables_copy_by_row_gives_the_sparse_tree(step):
    X, y = random_table(0, 2100, 64, classes=3)
    X = np.round(X / step)
    model = t.DecisionTreeClassifier(random_state=0)
    assert_same_trees(clone(model).fit(X, y), model.fit(sparse.csc_array(X), y))


@pytest.mark.parametrize(
    "model",
    [
        *map(small, KINDS),
        t.GradientBoostingRegressor(random_state=0, interaction_cst="pairwise"),
    ],
    ids=str,
)
def test_mostly_empty_columns_give_the_dense_model(model):
    own, y, _ = sparse_table(0, rows=200, columns=12)
    X, y = np.zeros((200, 120)), target_for(type(model), y)
    X[:, 5::10] = own
    dense, packed = (clone(model).fit(each, y) for each in (X, sparse.csr_array(X)))
    np.testing.assert_array_equal(dense.predict_raw(X), packed.predict_raw(X))
    assert packed.feature_importances_[5::10].sum() == pytest.approx(1)


def test_a_million_empty_columns_change_no_split():
    X, y, _ = sparse_table(0, rows=200, columns=16)
    X = sparse.csr_array(X)
    wide = sparse.csr_array((X.data, X.indices << 16, X.indptr), shape=(200, 1 << 20))
    for kind in (t.DecisionTreeRegressor, t.GradientBoostingRegressor):
        assert_array_equal(small(kind).fit(wide, y).predict(wide), small(kind).fit(X, y).predict(X))
