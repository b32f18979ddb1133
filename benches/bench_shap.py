"""SHAP values of 3,000 rows through boosted trees, and of fewer through a forest."""

import pytest
import sklearn.ensemble

import treers
from boosters import BOOSTERS, Shape
from measure import cases


def explainer(library, model, contender, X):
    if library == "treers":
        return lambda: model.shap_values(X)
    if library == "lightgbm":
        return lambda: model.predict(X, pred_contrib=True, num_threads=contender.threads)
    peer = pytest.importorskip(library)
    if library == "xgboost":
        return lambda: model.predict(peer.DMatrix(X, enable_categorical=True), pred_contribs=True)
    options = {"type": "ShapValues", "thread_count": contender.threads}
    categories = model.get_cat_feature_indices()
    return lambda: model.get_feature_importance(peer.Pool(X, cat_features=categories), **options)


@cases(["treers", "xgboost", "catboost", "lightgbm"])
def test_boosting(record, table, library, threads, quick):
    table = table.head(100_000, 300 if quick else 3000)
    rounds = (20 if table.classify and table.y.max() > 1 else 100) // (10 if quick else 1)
    contender = BOOSTERS[library](table, threads, rounds, Shape(63))
    record(
        "boost SHAP",
        library,
        threads,
        explainer(library, contender.fit(), contender, contender.table.X_test),
    )


@pytest.mark.parametrize("library", ["treers", "shap"])
def test_forest(record, table, library, quick):
    """`shap` has one thread, and takes seconds for 100 rows."""
    table = table.coded().head(1000 if quick else 10_000, 32 if quick else 100)
    task = "Classifier" if table.classify else "Regressor"
    kind = getattr(treers if library == "treers" else sklearn.ensemble, f"RandomForest{task}")
    model = kind(20, n_jobs=1, random_state=0).fit(table.X, table.y)
    if library == "shap":
        model = pytest.importorskip("shap").TreeExplainer(model)
    record("forest SHAP", library, 1, lambda: model.shap_values(table.X_test))
