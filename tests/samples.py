"""Seeded tables and estimators that several test files use."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import treers

KINDS = [
    getattr(treers, name) for name in treers.__all__ if name.endswith(("Classifier", "Regressor"))
]
CLASSIFIERS = [kind for kind in KINDS if is_classifier(kind())]
REGRESSORS = [kind for kind in KINDS if kind not in CLASSIFIERS]
QUINLAN = [kind for kind in KINDS if "min_cases" in kind().get_params()]

every_kind = pytest.mark.parametrize("kind", KINDS)
every_classifier = pytest.mark.parametrize("kind", CLASSIFIERS)
every_regressor = pytest.mark.parametrize("kind", REGRESSORS)


def small(kind, **parameters):
    """An estimator that is quick and repeatable."""
    usual, own = {"random_state": 0, "n_estimators": 8}, kind().get_params()
    return kind(**{name: usual[name] for name in usual.keys() & own}).set_params(**parameters)


def random_table(seed, rows=300, columns=5, classes=None, gaps=0.0):
    """Columns with few to many ties, and a noisy target that depends on them."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    signal = X @ random.normal(size=columns) + random.normal(size=rows)
    steps = random.choice([1, 4, 50, 1e9], size=columns)
    X = np.round(X * steps) / steps
    X[random.random(X.shape) < gaps] = np.nan
    if classes is None:
        return X, signal
    return X, np.argsort(np.argsort(signal)) * classes // rows


def target_for(kind, values):
    """The values for a regressor, or three classes of them for a classifier."""
    return np.digitize(values, np.quantile(values, [0.3, 0.6])) if kind in CLASSIFIERS else values


def mixed_frame(kind, rows=400, seed=0):
    """Numbers, text and dates, with gaps, and a target for `kind`."""
    random = np.random.default_rng(seed)
    X, signal = random_table(seed, rows, 3, gaps=0.1)
    town = random.integers(80, size=rows)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        wood=random.choice(np.array(["ash", "elm", "oak", None]), rows),
        town=[f"town {number}" for number in town],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D"),
    )
    return frame, target_for(kind, signal + 2 * (frame.wood == "elm").to_numpy(bool) + town % 3)


def assert_same_trees(first, second):
    """The same tests and the same leaves, bit for bit."""
    for one, other in zip(first.trees_, second.trees_, strict=True):
        for name in ("first_child", "missing_child", "feature", "threshold", "value"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
        assert one.subsets == other.subsets


def assert_same_splits(first, second):
    """The same rows in each node, whatever the units."""
    for one, other in zip(first.trees_, second.trees_, strict=True):
        for name in ("feature", "missing_child", "n_node_samples"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)


def sparse_table(seed, rows=700, columns=60):
    """Columns from a hundredth to a half full, with both signs, ties and gaps."""
    random = np.random.default_rng(seed)
    stored = random.random((rows, columns)) < random.choice([0.01, 0.03, 0.05, 0.5], columns)
    X = stored * np.round(random.normal(size=(rows, columns)), [0, 1, 5][seed % 3])
    y = np.exp((X @ random.normal(size=columns) + random.normal(size=rows)) / 4)
    X[stored & (random.random(X.shape) < 0.1) & (np.arange(columns) % 4 == 1)] = np.nan
    return X, y, random.uniform(0.1, 3, rows) if seed % 2 else None


def patients(seed, count=300, visits=8):
    """A panel in which five columns and the label are each patient's own, and two are noise."""
    random = np.random.default_rng(seed)
    own, patient = random.normal(size=(count, 5)), np.repeat(np.arange(count), visits)
    y = own[:, 0] + random.logistic(size=count) > 0
    return (
        np.column_stack([own[patient], random.normal(size=(len(patient), 2))]),
        y[patient],
        patient,
    )
