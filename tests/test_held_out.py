"""Rows that are held out stand for new ones, whatever relates the table's rows."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, recall_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, cross_validate

import treers
from samples import assert_same_trees, patients
from treers import GradientBoostingClassifier as Classifier
from treers import GradientBoostingRegressor as Regressor

pytestmark = pytest.mark.filterwarnings("error:Neighbouring rows")

HOLDING_OUT = {
    "tuner": Classifier(random_state=0),
    "share": Classifier(random_state=0, validation_fraction=0.2),
    "stopping": Classifier(random_state=0, n_estimators=300, early_stopping=True),
    "pruning": treers.DecisionTreeClassifier(random_state=0, ccp_alpha="cv"),
}
every_way = pytest.mark.parametrize("way", HOLDING_OUT)


def related():
    return pytest.warns(UserWarning, match="rows are related.*groups=.*shuffle")


def loss_on_new_patients(model, change=lambda X, patient: X):
    X, y, patient = patients(99, count=2000)
    return log_loss(y, model.predict_proba(change(X, patient + 10_000)))


@pytest.mark.parametrize("seed", range(3))
def test_related_rows_get_a_compromise_a_warning_and_an_honest_score(seed):
    X, y, _ = patients(seed)
    with related():
        model = Classifier(random_state=seed).fit(X, y)
    loss = loss_on_new_patients(model)
    assert loss < 0.8
    assert model.validation_score_[-1] > loss - 0.1


@pytest.mark.parametrize("seed", range(3))
def test_groups_serve_new_subjects_and_all_rows_are_refitted(seed):
    X, y, patient = patients(seed)
    model = Classifier(random_state=seed).fit(X, y, groups=patient)
    assert loss_on_new_patients(model) < 0.65
    assert model.trees_[0].n_node_samples[0] == len(y)


def with_noise(X, patient):
    return X + np.random.default_rng(0).normal(scale=0.05, size=X.shape)


def with_id(X, patient):
    return np.column_stack([patient, X])


@pytest.mark.parametrize("change", [with_noise, with_id])
@pytest.mark.parametrize(("count", "visits"), [(300, 8), (1500, 4), (40, 100)])
def test_other_panels(change, count, visits):
    X, y, patient = patients(0, count, visits)
    with related():
        model = Classifier(random_state=0).fit(change(X, patient), y)
    # New ids all lie beyond the last patient's, and so share that patient's errors.
    assert loss_on_new_patients(model, change) < (1 if change is with_id else 0.8)


def test_counts_of_new_subjects_nearly_add_up():
    shares = []
    for seed in range(4):
        random, member = np.random.default_rng(seed), np.repeat(np.arange(1500), 5)
        X, X_new = random.normal(size=(2, 1500, 4))
        own = random.gamma(1, size=1500)
        y = random.poisson((3 * np.exp(X[:, 0] / 2) * own)[member])
        with related():
            model = Regressor(loss="poisson", random_state=seed).fit(X[member], y)
        # What these members' visits would have been with the new ones' columns.
        expected = y.mean() * np.exp(X_new[:, 0] / 2).mean() / np.exp(X[:, 0] / 2).mean()
        shares.append(model.predict(X_new).mean() / expected)
    assert 0.88 < np.mean(shares) < 1.05


def test_a_panel_that_is_sorted_by_class():
    X, y, _ = patients(0)
    order = np.argsort(y, kind="stable")
    with related():
        assert loss_on_new_patients(Classifier(random_state=0).fit(X[order], y[order])) < 0.8


@every_way
def test_every_way_of_holding_out_copes_with_related_rows(way):
    X, y, patient = patients(0)
    X_new, y_new, _ = patients(99, count=2000)
    with warnings.catch_warnings(action="ignore"):
        models = (
            clone(HOLDING_OUT[way]).fit(X, y),
            clone(HOLDING_OUT[way]).fit(X, y, groups=patient),
        )
    for model in models:
        # The Brier score of a coin is 0.25, and that of remembering each patient about 0.4.
        assert np.mean((model.predict_proba(X_new)[:, 1] - y_new) ** 2) < 0.27


def test_a_table_sorted_by_its_own_id_serves_known_subjects():
    random = np.random.default_rng(0)
    store, effects = np.repeat(np.arange(200), 30), 2 * random.normal(size=200)
    X = np.column_stack([store, random.normal(size=6000)])
    y, y_new = effects[store] + X[:, 1] / 2 + random.normal(size=(2, 6000))
    order = random.permutation(6000)
    with related():
        models = (
            Regressor(random_state=0).fit(X, y),
            Regressor(random_state=0).fit(X[order], y[order]),
        )
    in_order, shuffled = (root_mean_squared_error(y_new, model.predict(X)) for model in models)
    assert in_order < 1.02 * shuffled


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("order", ["none", "target", "measurement", "level", "rounded"])
def test_independent_rows_get_no_warning_in_any_order(seed, order):
    random = np.random.default_rng(seed)
    rows = [150, 600, 2000, 5000][seed]
    X = pd.DataFrame(random.normal(size=(rows, 3)))
    X = X.assign(level=random.choice([*"abcde"], rows), rounded=random.integers(90, size=rows))
    y = np.exp(X[0] + (X.level == "c") + X.rounded / 90) + random.normal(size=rows) / 4
    keys = {"none": X.index, "target": y, "measurement": X[0]} | dict(X)
    order = np.argsort(np.asarray(keys[order]), kind="stable")
    X, y = X.iloc[order], y.iloc[order]
    assert Regressor(random_state=0, learning_rate=0.3).fit(X, y).score(X, y) > 0.8
    assert Classifier(random_state=0, learning_rate=0.3).fit(X, y > 2).score(X, y > 2) > 0.9


@every_way
@pytest.mark.parametrize("seed", range(3))
def test_a_target_that_waves_along_the_sorted_column_is_learnt(way, seed):
    random = np.random.default_rng(seed)
    X, X_new = np.sort(30 * random.random((2, 600, 1)), axis=1)
    y = np.sin(X[:, 0]) + random.normal(size=600) / 10 > 0
    assert clone(HOLDING_OUT[way]).fit(X, y).score(X_new, np.sin(X_new[:, 0]) > 0) > 0.93


@pytest.mark.parametrize("encoding", ["numbers", "text", "one-hot"])
@pytest.mark.parametrize("seed", range(3))
def test_an_experiment_in_standard_order_is_learnt(encoding, seed):
    random = np.random.default_rng(seed)
    cells = pd.DataFrame(itertools.product(range(4), range(4), range(3)), columns=[*"abc"])
    if encoding != "numbers":
        cells = cells.replace(dict(enumerate(["none", "low", "medium", "high"])))
    if encoding == "one-hot":
        cells = pd.get_dummies(cells)
    means, rows = random.normal(size=48), np.repeat(range(48), 10)
    y = means[rows] + 0.3 * random.normal(size=480)
    assert Regressor(random_state=0).fit(cells.iloc[rows], y).score(cells, means) > 0.97


def test_a_grid_of_measurements_gets_no_warning():
    X = np.reshape(np.meshgrid(*[np.linspace(-3, 3, 50)] * 2), (2, -1)).T
    y = np.sin(3 * X[:, 0]) * np.cos(3 * X[:, 1])
    assert Regressor(random_state=0, learning_rate=0.3).fit(X, y).score(X, y) > 0.95


def test_a_seasonal_series_keeps_its_seasons():
    for seed in range(4):
        random, day = np.random.default_rng(seed), np.arange(3000)
        weather = np.convolve(random.normal(size=3009), np.ones(10) / 10**0.5, "valid")
        X = np.column_stack([day, day % 7, weather])
        y = np.sin(day * 2 * np.pi / 365) + 0.3 * (weather + random.normal(size=3000)) > 0
        seen = random.random(3000) < 0.75
        with warnings.catch_warnings(action="ignore"):
            model = Classifier(random_state=0).fit(X[seen], y[seen])
        assert log_loss(y[~seen], model.predict_proba(X[~seen])) < 0.3


def rare_positives(seed, rows, encode):
    random = np.random.default_rng(seed)
    X = random.integers(6, size=(rows, 10))
    y = (X[:, :3] < 2).sum(axis=1) * 2.5 - 7.4 + random.logistic(size=rows) > 0
    return encode(X, random), y


ENCODINGS = {
    "text": lambda X, _: pd.DataFrame(np.array([*"abcdef"])[X]),
    "one-hot": lambda X, _: np.eye(6)[X].reshape(len(X), -1),
    "sparse": lambda X, _: sparse.csr_array(np.eye(6)[X].reshape(len(X), -1)),
    "numbers": lambda X, random: X + random.random(X.shape),
}


def take(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


@pytest.mark.parametrize("encoding", ENCODINGS)
@every_way
def test_oversampling_is_like_weighting(encoding, way):
    (X, y), (X_new, y_new) = (
        rare_positives(seed, rows, ENCODINGS[encoding]) for seed, rows in enumerate([2000, 10_000])
    )
    rows = np.r_[:2000, np.tile(np.flatnonzero(y), 11)]
    model = clone(HOLDING_OUT[way])
    if way == "stopping":
        # A tenth of the rows has too few positives to stop by.
        model.set_params(validation_fraction=0.3)
    copied, weighted = clone(model).fit(take(X, rows), y[rows]), model.fit(X, y, 1 + 11 * y)
    recalls = [recall_score(y_new, model.predict(X_new)) for model in (copied, weighted)]
    assert recalls[0] > recalls[1] - 0.15 > 0.25


@pytest.mark.parametrize(
    "numbering",
    [np.arange, np.random.default_rng(0).permutation, lambda rows: np.arange(rows) / 24],
)
def test_copies_are_found_beside_a_row_number(numbering):
    (X, y), (X_new, y_new) = (rare_positives(seed, 4000, ENCODINGS["text"]) for seed in (0, 1))
    rows = np.random.default_rng(0).permutation(np.r_[:2000, np.tile(np.flatnonzero(y[:2000]), 11)])
    model = Classifier(random_state=0).fit(X.iloc[rows].assign(n=numbering(len(rows))), y[rows])
    assert recall_score(y_new, model.predict(X_new.assign(n=range(4000)))) > 0.5


@pytest.mark.parametrize("encoding", ["text", "one-hot"])
@pytest.mark.parametrize("columns", [3, 4, 10])
@pytest.mark.parametrize("copy", [np.tile, np.repeat])
def test_every_row_twice_is_like_once(encoding, columns, copy):
    random = np.random.default_rng(0)
    levels = random.integers(6, size=(6500, columns))
    X, y = ENCODINGS[encoding](levels, None), (levels[:, 0] < 3) + random.logistic(size=6500) > 0.5
    once, twice = (
        Classifier(random_state=0).fit(take(X, rows), y[rows]).predict_proba(X[1500:])
        for rows in (np.arange(1500), copy(np.arange(1500), 2))
    )
    assert log_loss(y[1500:], twice) < log_loss(y[1500:], once) + 0.01


def test_chance_repeats_are_learnt_beside_oversampling():
    random = np.random.default_rng(0)
    levels, risk = random.integers(100, size=8000), random.choice([0.01, 0.01, 0.01, 0.3], 100)
    X, y = pd.DataFrame({"level": pd.Categorical(levels)}), random.random(8000) < risk[levels]
    rows = np.r_[:3000, np.tile(np.flatnonzero(y[:3000]), 9)]
    model = Classifier(random_state=0).fit(X.iloc[rows], y[rows])
    assert recall_score(y[3000:], model.predict(X[3000:])) > 0.8
    assert model.score(X[3000:], y[3000:]) > 0.7


@pytest.mark.parametrize("way", ["tuner", "pruning"])
def test_the_names_and_container_of_groups_do_not_matter(way):
    X, y, patient = patients(0, count=60)
    names = [f"patient {number}" for number in patient]
    first, *others = (
        clone(HOLDING_OUT[way]).fit(X, y, groups=groups)
        for groups in (
            patient,
            -patient / 4,
            names,
            pl.Series(names),
            pd.Series(names, dtype="category"),
            pd.to_datetime(patient, unit="D"),
        )
    )
    for other in others:
        assert_same_trees(first, other)


@pytest.mark.parametrize("kind", [treers.RandomForestClassifier, treers.BaggingClassifier])
def test_bags_draw_whole_groups(kind):
    X, y, patient = patients(0)
    model = kind(n_estimators=40, oob_score=True, random_state=0).fit(X, y, groups=patient)
    assert model.oob_score_ == pytest.approx(model.score(*patients(99, count=2000)[:2]), abs=0.07)
    for rows in pickle.loads(pickle.dumps(model)).estimators_samples_:
        assert not np.ptp(np.bincount(rows, minlength=len(y)).reshape(-1, 8), axis=1).any()


def test_metadata_routing_passes_groups_on():
    X, y, patient = patients(0)
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": GroupKFold(2), "params": {"groups": patient}, "scoring": "neg_log_loss"}
        scores = cross_validate(Classifier(random_state=0), X, y, error_score="raise", **options)
    assert scores["test_score"].mean() > -0.69


@every_way
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (range(79), "groups has 79 rows"),
        ([0, 1, None, *range(77)], "groups is missing in row 2"),
        (["a", np.nan] * 40, "groups is missing in row 1"),
        (["a", 1] * 40, "groups mixes"),
        (np.zeros((80, 2)), "groups must be one column"),
        (["a"] * 80, "groups has only one group"),
    ],
)
def test_bad_groups_are_refused_and_change_nothing(way, groups, message):
    X, y, patient = patients(0, count=10)
    model = clone(HOLDING_OUT[way]).fit(X, y, groups=patient)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, groups=groups)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_groups_that_each_have_a_class_to_themselves_are_refused():
    X, y, _ = patients(0, count=30)
    for model in HOLDING_OUT.values():
        with pytest.raises(ValueError, match="too few groups that share their classes"):
            clone(model).fit(X, y, groups=y)


def test_one_group_leaves_nothing_out_of_bag():
    X, y, _ = patients(0, count=30)
    with pytest.raises(ValueError, match="only one group"):
        treers.RandomForestClassifier(oob_score=True).fit(X, y, groups=np.zeros(len(y)))
