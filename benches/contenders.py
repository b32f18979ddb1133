"""Each library's forest or tree behind one interface, at the same settings."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree

import reference
import treers


class Contender:
    """`prepare` is not timed. `predict` gives values, or a column of shares for each class."""

    def __init__(self, table, threads, trees, seed=0):
        self.threads, self.trees, self.seed = threads, trees, seed
        self.table = self.prepare(table)

    def prepare(self, table):
        return table.coded()

    def predict(self, model, X):
        return model.predict_proba(X) if self.table.classify else model.predict(X)

    def saved_bytes(self, model):
        return len(pickle.dumps(model))


class Estimator(Contender):
    """A library with scikit-learn's interface and defaults. No `trees` means a single tree."""

    def build(self, trees, forests, **tree_options):
        task = "Classifier" if self.table.classify else "Regressor"
        if self.trees is None:
            return getattr(trees, f"DecisionTree{task}")(random_state=self.seed, **tree_options)
        forest = getattr(forests, f"RandomForest{task}")
        return forest(self.trees, n_jobs=self.threads, random_state=self.seed)


class Treers(Estimator):
    def prepare(self, table):
        return table

    def fit(self):
        return self.build(treers, treers, n_jobs=self.threads).fit(self.table.X, self.table.y)


class ScikitLearn(Estimator):
    def fit(self):
        return self.build(sklearn.tree, sklearn.ensemble).fit(self.table.X, self.table.y)


class Intelex(Estimator):
    def prepare(self, table):
        self.forests = pytest.importorskip("sklearnex.ensemble")
        return table.coded()

    def fit(self):
        return self.build(None, self.forests).fit(self.table.X, self.table.y)


class Ydf(Contender):
    def prepare(self, table):
        self.ydf = pytest.importorskip("ydf")
        self.ydf.verbose(0)
        return table

    def columns(self, X):
        return {"x": X} if isinstance(X, np.ndarray) else {k: v.to_numpy() for k, v in X.items()}

    def task(self):
        return self.ydf.Task.CLASSIFICATION if self.table.classify else self.ydf.Task.REGRESSION

    def fit(self):
        width = self.table.X.shape[1]
        learner = self.ydf.RandomForestLearner(
            label="y",
            task=self.task(),
            num_trees=self.trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=int(width**0.5) if self.table.classify else -1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.threads,
            random_seed=self.seed,
        )
        return learner.train(self.columns(self.table.X) | {"y": self.table.y})

    def predict(self, model, X):
        try:
            values = model.predict(self.columns(X), num_threads=self.threads)
        except ValueError:
            # Its fast engine refuses very large trees.
            values = model.predict(self.columns(X), use_slow_engine=True)
        if not self.table.classify:
            return values
        shares = np.column_stack([1 - values, values]) if values.ndim == 1 else values
        return shares[:, np.argsort(np.array(model.label_classes(), int))]

    def saved_bytes(self, model):
        with tempfile.TemporaryDirectory() as folder:
            model.save(folder)
            return sum(file.stat().st_size for file in Path(folder).iterdir())


class Reference(Contender):
    def fit(self):
        X, classify = self.table.X, self.table.classify
        model = reference.Cart("gini" if classify else "squared_error")
        if self.trees is not None:
            model.max_features = int(X.shape[1] ** 0.5) if classify else None
            model = reference.Forest(model, self.trees, self.seed)
        return model.fit(X, self.table.y)

    def predict(self, model, X):
        values = model.predict_raw(X)
        return values if self.table.classify else values[:, 0]

    def saved_bytes(self, model):
        return None


TREES = {"treers": Treers, "scikit-learn": ScikitLearn, "numpy": Reference}
FORESTS = TREES | {"intelex": Intelex, "ydf": Ydf}
