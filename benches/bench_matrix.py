"""One thing varied at a time from a middling table, beside the fastest peer at each call.

Each cell is that peer's time over treers', starred if treers takes over 10 ms. Saving and loading
go through a file, which for peers in Python is a pickle.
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
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import measure
import originals
import treers
from bench_quinlan import LEARNERS

TEST_ROWS = 10_000
TEXT = ["x1", "x5"]
EXACT, BOOSTING = ("DecisionTree", "RandomForest", "ExtraTrees"), ("boosting",)
GENERAL, QUINLAN = (*EXACT, "Bagging", "AdaBoost", *BOOSTING), ("ID3", *LEARNERS)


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
    # The trees in a forest or AdaBoost, and boosting's rounds.
    members: int = 10
    rounds: int = 40
    families: tuple = (*GENERAL, *QUINLAN)


CASES = {
    "middling": Case(),
    "regression": Case(classes=0, families=GENERAL),
    "150 rows": Case(rows=150),
    "5M rows": Case(5_000_000, 5, members=2, families=(*GENERAL, "ID3", "C5.0")),
    "100,000 rows": Case(100_000, 5, families=QUINLAN),
    "5 columns": Case(columns=5),
    "20,000 columns": Case(rows=300, columns=20_000),
    "10 classes": Case(classes=10),
    "100 classes": Case(classes=100, members=5, rounds=20),
    "float32": Case(form="float32"),
    "by column": Case(form="by column"),
    "pandas text": Case(form="pandas"),
    "Polars text": Case(form="polars"),
    "gaps": Case(gaps=True, families=(*EXACT, "Bagging", *BOOSTING, *QUINLAN)),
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


def contenders(family, case, threads=1):
    """treers' estimator, and its peers in Python."""
    task = "Classifier" if case.classes else "Regressor"
    if family in LEARNERS:
        return clone(LEARNERS[family][0]).set_params(n_jobs=threads), []
    if family == "ID3":
        peer = sklearn.tree.DecisionTreeClassifier(criterion="entropy", random_state=0)
        return treers.ID3Classifier(n_jobs=threads), [peer]
    if family == "boosting":
        usual, loss = {"n_estimators": case.rounds, "n_jobs": threads}, case.loss
        ours = getattr(treers, f"GradientBoosting{task}")(**usual, **{"loss": loss} if loss else {})
        lightgbm = getattr(pytest.importorskip("lightgbm"), f"LGBM{task}")
        peers = [lightgbm(objective={"absolute_error": "l1"}.get(loss, loss), verbose=-1, **usual)]
        if not loss:
            hessboost = getattr(pytest.importorskip("hessboost.sklearn"), f"Hessboost{task}")
            shape = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "max_bin": 255}
            peers.append(hessboost(learning_rate=0.1, **usual, **shape))
        return ours, peers
    libraries = [treers, sklearn.tree if family == "DecisionTree" else sklearn.ensemble]
    if family in ("RandomForest", "ExtraTrees") and not (case.trees or case.gaps):
        libraries.append(pytest.importorskip("sklearnex.ensemble"))
    each = [getattr(library, family + task)(random_state=0, **case.trees) for library in libraries]
    usual = {"n_estimators": case.members, "n_jobs": threads}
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


def times(model, case, training, X, path):
    """The seconds of each call that the model has."""
    table, y, weights = training
    calls = {
        "fit": lambda: model.fit(table, y, **{"sample_weight": weights} if case.weights else {})
    }
    calls["predict"] = lambda: model.predict(X)
    if case.classes:
        calls["proba"] = lambda: model.predict_proba(X)
    if type(model).__module__.startswith("treers"):
        calls |= {"save": lambda: model.save(path), "load": lambda: treers.load(path)}
    else:
        calls["save"] = lambda: path.write_bytes(pickle.dumps(model))
        calls["load"] = lambda: pickle.loads(path.read_bytes())
    found = {
        name: measure.best(call, 0.1 if name == "fit" else 0.04) for name, call in calls.items()
    }
    for size in (1, 10, 100):
        found[f"{size} rows"] = measure.best(lambda rows=X[:size]: model.predict(rows), 0.005)
    # Models that are not sums are refused, and by the package those that it does not know.
    with contextlib.suppress(ValueError):
        size = 1 if case.rows > 1e6 else 4 if case.classes > 10 else 32
        explain = explainer(model)
        found["SHAP"] = measure.best(lambda: explain(X[:size]), 0.04)
    return found


def original_times(family, case, training, X):
    def numbered(table):
        frame = table.to_pandas() if case.form == "polars" else pd.DataFrame(table)
        levels = pd.CategoricalDtype(map(str, range(2, 21)))
        return frame.astype(dict.fromkeys(frame.columns.intersection(TEXT), levels))

    run = originals.c50 if "C5.0" in family else originals.weka
    table, y, weights = training
    repeats = 1 if case.rows * case.columns > 4e5 or case.classes > 2 else 3
    return run(numbered(table), y, numbered(X), LEARNERS[family][1], repeats, weights).seconds


@pytest.mark.parametrize(
    ("varied", "family"), [(name, family) for name, own in CASES.items() for family in own.families]
)
def test_matrix(note, varied, family, quick, tmp_path):
    case = CASES[varied]
    if quick and case.rows * case.columns > 2e5:
        pytest.skip("needs a whole table")
    weights = np.random.default_rng(0).uniform(0.1, 3, case.rows) if case.weights else None
    training = *draw(case, case.rows, 0), weights
    cells = 2 * 10**6 if family in LEARNERS else 2 * 10**7
    test, _ = draw(case, min(TEST_ROWS, cells // case.columns), 1)
    # A peer's fewer threads still count when it has more.
    theirs = [original_times(family, case, training, test)] if family in LEARNERS else []
    for threads in measure.THREADS:
        model, peers = contenders(family, case, threads)
        peers = [peer for peer in peers if threads == 1 or "n_jobs" in peer.get_params()]
        if case.form in ("pandas", "polars"):
            encoder = make_column_transformer((OrdinalEncoder(), TEXT), remainder="passthrough")
            peers = [make_pipeline(encoder, peer) for peer in peers]
        with measure.kept_to(threads), warnings.catch_warnings(action="ignore"):
            ours = times(model, case, training, test, tmp_path / "ours")
            theirs += [times(peer, case, training, test, tmp_path / "peer") for peer in peers]
        best = {name: [own[name] for own in theirs if name in own] for name in ours}
        ratios = (
            f"{name} {min(best[name]) / seconds:.2f}{'*' * (seconds > 0.01)}"
            for name, seconds in ours.items()
            if best[name]
        )
        note(f"{varied:<26}{family:<16}{threads}t {ours['fit'] * 1e3:8.1f} ms  {'  '.join(ratios)}")


@pytest.mark.parametrize("family", [*GENERAL, "ID3"])
def test_grid_search(note, family):
    """200 fits of a small table."""
    grid = {"max_depth" if family == "ID3" else "random_state": range(1, 41)}
    case = Case(rows=500, columns=10)
    X, y = draw(case, case.rows, 0)
    model, peers = contenders(family, case)
    with measure.kept_to(1), warnings.catch_warnings(action="ignore"):
        ours, *theirs = (
            measure.best(lambda own=own: GridSearchCV(own, grid).fit(X, y), 0)
            for own in (model, *peers)
        )
    note(f"{'grid search':<26}{family:<14}{ours * 1e3:7.1f} ms  fit {min(theirs) / ours:.1f}*")


@pytest.mark.parametrize("family", [*GENERAL, *QUINLAN])
def test_growth(note, family, quick):
    """Time and peak memory of a fit at ten times the size, over those at the plain size."""
    # PART grows a tree for each rule, and finds more rules in more rows.
    rows = 2_000 if quick or family == "PART" else 20_000

    def cost(levels=50, **sizes):
        case = Case(**{"rows": rows, "columns": 10, "classes": 3} | sizes)
        X, y = draw(case, case.rows, 0)
        X[:, -1] = np.random.default_rng(0).integers(levels, size=case.rows)
        model = contenders(family, case)[0].set_params(categorical_features=[-1])
        model.set_params(**{"n_estimators": 10} if family in GENERAL[1:] else {})
        before = measure.reset_peak()
        seconds = measure.best(lambda: model.fit(X, y), 0.2)
        return np.array([seconds, max(measure.status_bytes("VmHWM") - before, 1e6)])

    plain, larger = cost(), {"rows": 10 * rows, "columns": 100, "classes": 30, "levels": 500}
    ratios = {name: cost(**{name: size}) / plain for name, size in larger.items()}
    cells = (f"{name} {time:.1f}, {memory:.1f}" for name, (time, memory) in ratios.items())
    note(f"{'ten times the':<26}{family:<16}{'  '.join(cells)}")
