"""The estimators keep scikit-learn's conventions, and work inside its tools."""

import inspect

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_class_weight_classifiers, parametrize_with_checks

import treers
from samples import KINDS, QUINLAN, mixed_frame, small


def expected_failures(estimator):
    if isinstance(estimator, treers.AdaBoostClassifier):
        reason = "the check needs min_weight_fraction_leaf, and cannot reach the stump's"
        return {"check_class_weight_classifiers": reason}
    if getattr(estimator, "n_estimators", None) == "auto":
        reason = "weighted rows fall into other folds than repeated rows do"
    elif getattr(estimator, "min_cases", 0) > 1:
        reason = "min_cases is in weights of mean 1, so repeated rows count for more"
    elif getattr(estimator, "bootstrap", isinstance(estimator, treers.AdaBoostRegressor)):
        reason = "a bootstrap of weighted rows is another random sample than one of repeated rows"
    else:
        return {}
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


SELF_TUNED = [treers.GradientBoostingClassifier(), treers.GradientBoostingRegressor()]


@parametrize_with_checks(
    [*map(small, KINDS), *SELF_TUNED], expected_failed_checks=expected_failures
)
def test_conventions(estimator, check):
    check(estimator)


def test_adaboost_passes_the_class_weight_check_with_its_leaf_limit():
    stump = treers.DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=0.01)
    check_class_weight_classifiers("AdaBoost", small(treers.AdaBoostClassifier, estimator=stump))


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind not in QUINLAN and "Gradient" not in kind.__name__]
)
def test_parameters_have_scikit_learns_names_defaults_and_positions(kind):
    module = sklearn.tree if hasattr(sklearn.tree, kind.__name__) else sklearn.ensemble
    ours = inspect.signature(kind).parameters
    for at, theirs in enumerate(
        inspect.signature(getattr(module, kind.__name__)).parameters.values()
    ):
        if theirs.kind == theirs.POSITIONAL_OR_KEYWORD:
            assert list(ours)[at] == theirs.name
        if theirs.name not in ("verbose", "categorical_features", "max_samples"):
            assert ours[theirs.name].default == theirs.default


def test_grid_search_in_processes_over_a_pipeline():
    pipeline = make_pipeline(
        StandardScaler(), small(treers.BaggingClassifier, estimator=treers.DecisionTreeClassifier())
    )
    grid = {"baggingclassifier__estimator__max_depth": [1, 3]}
    search = GridSearchCV(pipeline, grid, n_jobs=2).fit(*load_iris(return_X_y=True))
    assert list(search.best_params_.values()) == [3]
    assert search.best_score_ > 0.9


def test_stacking_and_calibration_take_frames_with_text():
    X, y = mixed_frame(treers.RandomForestClassifier, rows=900)
    forest = small(treers.RandomForestClassifier, n_estimators=30)
    members = [("forest", forest), ("tree", treers.DecisionTreeClassifier(max_depth=3))]
    for model in (sklearn.ensemble.StackingClassifier(members), CalibratedClassifierCV(forest)):
        assert model.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.5


def test_partial_dependence():
    X = np.random.default_rng(0).random((500, 2))
    model = small(treers.RandomForestRegressor).fit(X, 3 * X[:, 0])
    result = partial_dependence(model, X, [0], grid_resolution=5)
    np.testing.assert_allclose(result["average"][0], 3 * result["grid_values"][0], atol=0.05)
