"""One thing varied at a time from a middling table, beside the fastest peer at each call.

Each cell is that peer's time over treers' on one thread, starred if treers takes over 10 ms.
"""

import contextlib
import pickle
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import measure
import treers

TEST_ROWS = 10_000
TEXT = ["x1", "x5"]


@dataclass
class Case:
    rows: int = 10_000
    columns: int = 20
    # Zero for a numeric target.
    classes: int = 2
    outputs: int = 1
    form: str = "float64"
    gaps: bool = False
    weights: bool = False
    # Options for exact trees, and for boosting.
    trees: dict = field(default_factory=dict)
    loss: str | None = None
    # Whether to time small batches, SHAP and files too.
    everything: bool = False
    families: tuple = ("DecisionTree", "RandomForest", "ExtraTrees", "AdaBoost", "boosting")


EXACT, BOOSTING = ("DecisionTree", "RandomForest", "ExtraTrees"), ("boosting",)
CASES = {
    "middling": Case(everything=True, families=(*Case.families, "Bagging")),
    "regression": Case(classes=0, everything=True, families=(*Case.families, "Bagging")),
    "150 rows": Case(rows=150),
    "5M rows": Case(5_000_000, 5, trees={"max_depth": 8}, families=("DecisionTree", "boosting")),
    "5 columns": Case(columns=5),
    "20,000 columns": Case(rows=300, columns=20_000),
    "10 classes": Case(classes=10),
    "100 classes": Case(classes=100, everything=True),
    "float32": Case(form="float32"),
    "by column": Case(form="by column"),
    "pandas text": Case(form="pandas", everything=True),
    "Polars text": Case(form="polars"),
    "gaps": Case(gaps=True, families=(*EXACT, *BOOSTING)),
    "weights": Case(weights=True),
    "entropy": Case(trees={"criterion": "entropy"}, families=EXACT),
    "entropy, 10 classes": Case(classes=10, trees={"criterion": "entropy"}, families=EXACT),
    "monotone": Case(classes=0, trees={"monotonic_cst": [1, -1] + [0] * 18}, families=EXACT),
    "8 targets": Case(classes=0, outputs=8, families=EXACT),
    **{
        f"{name} criterion": Case(classes=0, trees={"criterion": name}, families=EXACT)
        for name in ("absolute_error", "poisson")
    },
    **{
        f"{name} loss": Case(classes=0, loss=name, families=BOOSTING)
        for name in ("absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
    },
}


def draw(case, rows, seed):
    """A table and its target."""
    random, fixed = np.random.default_rng(seed), np.random.default_rng(7)
    X = random.lognormal(sigma=0.5, size=(rows, case.columns))
    X[:, 1::4] = np.round(X[:, 1::4] * 8)
    mixed = np.log1p(X[:, :10]) @ fixed.normal(size=(min(case.columns, 10), max(case.outputs, 2)))
    signal = mixed + np.sin(3 * mixed[:, ::-1]) + random.normal(size=mixed.shape) / 2
    y = np.exp(signal / 4)[:, 0] if case.outputs == 1 else signal
    y = np.argsort(np.argsort(y)) * case.classes // rows if case.classes else y
    X[random.random(X.shape) < 0.2 if case.gaps else slice(0)] = np.nan
    X = np.float32(X) if case.form == "float32" else X
    X = np.asfortranarray(X) if case.form == "by column" else X
    if case.form not in ("pandas", "polars"):
        return X, y
    frame = pd.DataFrame(X).add_prefix("x")
    frame[TEXT] = frame[TEXT].clip(2, 20).astype(int).astype(str)
    return frame if case.form == "pandas" else pytest.importorskip("polars").from_pandas(frame), y


def contenders(family, case):
    """treers' estimator, and its peers."""
    task, trees = "Classifier" if case.classes else "Regressor", 10 if case.classes > 10 else 20
    if family == "boosting":
        rounds, loss = 2 * trees, {"loss": case.loss} if case.loss else {}
        ours = getattr(treers, f"GradientBoosting{task}")(n_estimators=rounds, n_jobs=1, **loss)
        aim = {"absolute_error": "l1"}.get(case.loss, case.loss)
        lightgbm = getattr(pytest.importorskip("lightgbm"), f"LGBM{task}")
        peers = [lightgbm(n_estimators=rounds, objective=aim, n_jobs=1, verbose=-1)]
        if not case.loss:
            hessboost = getattr(pytest.importorskip("hessboost.sklearn"), f"Hessboost{task}")
            shape = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "max_bin": 255}
            peers.append(hessboost(n_estimators=rounds, learning_rate=0.1, n_jobs=1, **shape))
        return ours, peers
    libraries = [treers, sklearn.tree if family == "DecisionTree" else sklearn.ensemble]
    if family in ("RandomForest", "ExtraTrees") and not (case.trees or case.gaps):
        libraries.append(pytest.importorskip("sklearnex.ensemble"))
    each = [getattr(library, family + task)(random_state=0, **case.trees) for library in libraries]
    usual = {"n_estimators": trees // 2, "n_jobs": 1}
    ours, *peers = (
        own.set_params(**{name: usual[name] for name in usual.keys() & own.get_params()})
        for own in each
    )
    return ours, peers


def explainer(model):
    """The library's own SHAP values, or else the `shap` package's."""
    if hasattr(model, "shap_values"):
        return model.shap_values
    if hasattr(model, "booster_"):
        return lambda X: model.predict(X, pred_contrib=True)
    explain = pytest.importorskip("shap").TreeExplainer(model).shap_values
    return lambda X: explain(X, check_additivity=False)


def times(model, case, training, X):
    """The seconds of each call that the model has."""
    weights = np.random.default_rng(0).uniform(0.1, 3, case.rows)
    weights = {"sample_weight": weights} if case.weights else {}
    calls = {"fit": lambda: model.fit(*training, **weights)}
    calls["predict"] = lambda: model.predict(X)
    if case.classes:
        calls["proba"] = lambda: model.predict_proba(X)
    found = {name: measure.best(call, 0.1) for name, call in calls.items()}
    if case.everything:
        for size in (1, 10, 100):
            found[f"{size} rows"] = measure.best(lambda rows=X[:size]: model.predict(rows), 0.02)
        saved = pickle.dumps(model)
        found["save"] = measure.best(lambda: pickle.dumps(model), 0.05)
        found["load"] = measure.best(lambda: pickle.loads(saved), 0.05)
        # The package refuses the models that it does not know.
        with contextlib.suppress(ValueError):
            explain, rows = explainer(model), X[: 4 if case.classes > 10 else 32]
            found["SHAP"] = measure.best(lambda: explain(rows), 0.05)
    return found


@pytest.mark.parametrize(
    ("varied", "family"), [(name, family) for name, own in CASES.items() for family in own.families]
)
def test_matrix(note, varied, family, quick):
    case = CASES[varied]
    if quick and case.rows * case.columns > 1e6:
        pytest.skip("needs a whole table")
    X, y = draw(case, case.rows, 0)
    test, _ = draw(case, min(TEST_ROWS, 2 * 10**7 // case.columns), 1)
    model, peers = contenders(family, case)
    if case.form in ("pandas", "polars"):
        encoder = make_column_transformer((OrdinalEncoder(), TEXT), remainder="passthrough")
        peers = [make_pipeline(encoder, peer) for peer in peers]
    with measure.kept_to(1), warnings.catch_warnings(action="ignore"):
        ours = times(model, case, (X, y), test)
        theirs = [times(peer, case, (X, y), test) for peer in peers]
    best = {name: [own[name] for own in theirs if name in own] for name in ours}
    cells = (
        f"{name} {min(best[name]) / seconds:.1f}{'*' * (seconds > 0.01)}"
        for name, seconds in ours.items()
        if best[name]
    )
    note(f"{varied:<26}{family:<14}{ours['fit'] * 1e3:7.1f} ms  {'  '.join(cells)}")


@pytest.mark.parametrize("family", Case.families)
def test_grid_search(note, family):
    """200 fits of a small table."""
    grid = {"random_state": range(40)}
    case = Case(rows=500, columns=10)
    X, y = draw(case, case.rows, 0)
    model, peers = contenders(family, case)
    with measure.kept_to(1), warnings.catch_warnings(action="ignore"):
        ours, *theirs = (
            measure.best(lambda own=own: GridSearchCV(own, grid).fit(X, y), 0)
            for own in (model, *peers)
        )
    note(f"{'grid search':<26}{family:<14}{ours * 1e3:7.1f} ms  fit {min(theirs) / ours:.1f}*")


@pytest.mark.parametrize("family", Case.families)
def test_growth(note, family, quick):
    """Time and peak memory of a fit at ten times the size, over those at the plain size."""
    rows = 2_000 if quick else 20_000

    def cost(levels=50, **sizes):
        case = Case(**{"rows": rows, "columns": 10, "classes": 3} | sizes)
        X, y = draw(case, case.rows, 0)
        X[:, -1] = np.random.default_rng(0).integers(levels, size=case.rows)
        model = contenders(family, case)[0].set_params(categorical_features=[-1])
        model.set_params(**{"n_estimators": 10} if family != "DecisionTree" else {})
        before = measure.reset_peak()
        seconds = measure.best(lambda: model.fit(X, y), 0.2)
        return np.array([seconds, max(measure.status_bytes("VmHWM") - before, 1e6)])

    plain, larger = cost(), {"rows": 10 * rows, "columns": 100, "classes": 30, "levels": 500}
    ratios = {name: cost(**{name: size}) / plain for name, size in larger.items()}
    cells = (f"{name} {time:.1f}, {memory:.1f}" for name, (time, memory) in ratios.items())
    note(f"{'ten times the':<26}{family:<14}{'  '.join(cells)}")
