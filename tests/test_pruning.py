import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose

import treers
from samples import assert_same_trees, random_table


@pytest.mark.parametrize(
    ("name", "classes"), [("DecisionTreeRegressor", None), ("DecisionTreeClassifier", 3)]
)
def test_the_path_equals_scikit_learns(name, classes):
    X, y = random_table(3, 1500, 4, classes)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, 1500)
    ours, theirs = (
        getattr(library, name)(min_samples_leaf=20).cost_complexity_pruning_path(X, y, weights)
        for library in (treers, sklearn.tree)
    )
    # Rounding makes scikit-learn split some pure nodes, which then go at an alpha of nearly 0.
    real = np.flatnonzero(theirs.ccp_alphas > 1e-14)
    assert_allclose(ours.ccp_alphas, [0, *theirs.ccp_alphas[real]], atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities[real[0] - 1 :], atol=1e-12)


def test_each_alpha_of_the_path_gives_its_tree():
    X, y = random_table(0, 120)
    y = 1000 * y
    path = treers.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        model = treers.DecisionTreeRegressor(ccp_alpha=alpha).fit(X, y)
        assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(impurity)
    assert model.get_n_leaves() == 1


@pytest.mark.parametrize("kind", [treers.DecisionTreeClassifier, treers.DecisionTreeRegressor])
def test_cross_validation_finds_the_true_tree(kind):
    random = np.random.default_rng(0)
    X = random.random((2000, 4))
    y = ((X[:, 0] > 0.5) & (X[:, 1] > 0.4)) ^ (random.random(2000) < 0.1)
    model = kind(ccp_alpha="cv", random_state=0).fit(X, y)
    assert model.get_n_leaves() == 3
    assert_same_trees(model, kind(ccp_alpha=model.ccp_alpha_).fit(X, y))
    noise = kind(ccp_alpha="cv", random_state=0).fit(X, random.permutation(y))
    assert noise.get_n_leaves() == 1


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_cross_validation_takes_fewer_rows_than_folds(rows):
    X, y = np.arange(rows)[:, None], np.arange(rows)
    model = treers.DecisionTreeRegressor(ccp_alpha="cv", random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean())
