"""Each library's gradient boosting and AdaBoost behind one interface, at the same settings."""

from typing import NamedTuple

import numpy as np
import pytest
import sklearn.ensemble
from threadpoolctl import threadpool_limits

import reference
import treers
from contenders import Contender, Ydf
from reference.boosting import softmax


class Shape(NamedTuple):
    """A tree's limits. The rest is fixed: rate 0.1, 255 bins, 20 rows a leaf and no L2."""

    leaves: int
    depth: int | None = None


class Booster(Contender):
    def __init__(self, table, threads, trees, shape):
        self.shape = shape
        # scikit-learn takes its threads from this limit, and XGBoost keeps within it.
        threadpool_limits(threads, "openmp")
        self.classes = table.y.max() + 1 if table.classify else 0
        super().__init__(table, threads, trees)

    def prepare(self, table):
        """These libraries split categories themselves, once text is marked as such."""
        return table.categorised()

    def by_task(self, value, binary, multiclass):
        return {0: value, 2: binary}.get(self.classes, multiclass)

    def shares(self, values):
        return np.column_stack([1 - values, values]) if self.classes == 2 else values

    def one_row(self, model, row):
        """Return the library's fastest call for one row."""
        return lambda: self.predict(model, row)

    def saved_bytes(self, model):
        return None


class Treers(Booster):
    def fit(self):
        kind = (
            treers.GradientBoostingClassifier if self.classes else treers.GradientBoostingRegressor
        )
        limits = {"max_leaf_nodes": self.shape.leaves, "max_depth": self.shape.depth}
        return kind(n_estimators=self.trees, n_jobs=self.threads, **limits).fit(
            self.table.X, self.table.y
        )


class ScikitLearn(Booster):
    def fit(self):
        task = "Classifier" if self.classes else "Regressor"
        limits = {"max_leaf_nodes": self.shape.leaves, "max_depth": self.shape.depth}
        model = getattr(sklearn.ensemble, f"HistGradientBoosting{task}")(
            max_iter=self.trees, early_stopping=False, **limits
        )
        return model.fit(self.table.X, self.table.y)


class LightGbm(Booster):
    quantised = False

    def fit(self):
        lightgbm = pytest.importorskip("lightgbm")
        params = {
            "objective": self.by_task("regression", "binary", "multiclass"),
            "num_class": self.by_task(1, 1, self.classes),
            "num_leaves": self.shape.leaves,
            "max_depth": self.shape.depth or -1,
            "use_quantized_grad": self.quantised,
            "num_threads": self.threads,
            "verbose": -1,
        }
        return lightgbm.train(params, lightgbm.Dataset(self.table.X, self.table.y), self.trees)

    def predict(self, model, X):
        return self.shares(model.predict(X, num_threads=self.threads))

    def one_row(self, model, row):
        return lambda: model.predict(row, num_threads=1)


class QuantisedLightGbm(LightGbm):
    quantised = True


class Daal4py(LightGbm):
    """Only predicts, with LightGBM's model."""

    def prepare(self, table):
        return table.coded()

    def fit(self):
        daal4py = pytest.importorskip("daal4py")
        daal4py.daalinit(self.threads)
        return daal4py.mb.convert_model(super().fit())

    def predict(self, model, X):
        return model.predict_proba(X) if self.classes else model.predict(X)

    one_row = Booster.one_row


class XGBoost(Booster):
    def params(self):
        """It limits a leaf's hessian, not its rows; 20 rows hold about this much."""
        classes = {"num_class": int(self.classes)} if self.classes > 2 else {}
        return classes | {
            "objective": self.by_task("reg:squarederror", "binary:logistic", "multi:softprob"),
            "tree_method": "hist",
            "grow_policy": "depthwise" if self.shape.depth else "lossguide",
            "max_leaves": 0 if self.shape.depth else self.shape.leaves,
            "max_depth": self.shape.depth or 0,
            "min_child_weight": 1 if self.classes else 20,
            "eta": 0.1,
            "lambda": 0,
            "max_bin": 255,
            "nthread": self.threads,
        }

    def fit(self):
        xgboost = pytest.importorskip("xgboost")
        options = {"max_bin": 255, "nthread": self.threads, "enable_categorical": True}
        return xgboost.train(
            self.params(),
            xgboost.QuantileDMatrix(self.table.X, self.table.y, **options),
            self.trees,
        )

    def predict(self, model, X):
        return self.shares(model.inplace_predict(X))

    def one_row(self, model, row):
        return lambda: model.inplace_predict(row)


class Hessboost(XGBoost):
    def fit(self):
        hessboost = pytest.importorskip("hessboost")
        return hessboost.train(
            self.params(), hessboost.DMatrix(self.table.X, self.table.y), self.trees
        )

    def predict(self, model, X):
        return self.shares(model.predict(X))

    def one_row(self, model, row):
        if not isinstance(row, np.ndarray):
            return lambda: model.predict(row)
        values = row[0].astype(np.float32)
        return lambda: model.predict_row(values)


class CatBoost(Booster):
    """Oblivious trees, of the depth that gives about as many leaves."""

    def fit(self):
        catboost = pytest.importorskip("catboost")
        X, kind = (
            self.table.X,
            catboost.CatBoostClassifier if self.classes else catboost.CatBoostRegressor,
        )
        model = kind(
            iterations=self.trees,
            learning_rate=0.1,
            depth=round(np.log2(self.shape.leaves)),
            thread_count=self.threads,
            cat_features=None if isinstance(X, np.ndarray) else list(X.select_dtypes("category")),
            verbose=False,
            allow_writing_files=False,
        )
        return model.fit(X, self.table.y)

    def predict(self, model, X):
        return (model.predict_proba if self.classes else model.predict)(
            X, thread_count=self.threads
        )


class YdfBooster(Ydf, Booster):
    def fit(self):
        learner = self.ydf.GradientBoostedTreesLearner(
            label="y",
            task=self.task(),
            num_trees=self.trees,
            growing_strategy="BEST_FIRST_GLOBAL",
            max_num_nodes=self.shape.leaves,
            max_depth=-1,
            min_examples=20,
            validation_ratio=0.0,
            early_stopping="NONE",
            discretize_numerical_columns=True,
            num_threads=self.threads,
        )
        return learner.train(self.columns(self.table.X) | {"y": self.table.y})


class Reference(Booster):
    def prepare(self, table):
        return table.coded()

    def fit(self):
        loss = "log_loss" if self.classes else "squared_error"
        return reference.Boosting(loss, self.trees, 0.1, *self.shape).fit(
            self.table.X, self.table.y
        )

    def predict(self, model, X):
        raw = model.predict_raw(X)
        return (
            softmax(np.pad(raw, ((0, 0), (int(self.classes == 2), 0))))
            if self.classes
            else raw[:, 0]
        )


BOOSTERS = {
    "treers": Treers,
    "lightgbm": LightGbm,
    "lightgbm quantised": QuantisedLightGbm,
    "xgboost": XGBoost,
    "hessboost": Hessboost,
    "scikit-learn": ScikitLearn,
    "catboost": CatBoost,
    "numpy": Reference,
}
PREDICTORS = {"daal4py": Daal4py, "ydf": YdfBooster}


class AdaBoost(Contender):
    def fit(self):
        task = "Classifier" if self.table.classify else "Regressor"
        return getattr(self.library, f"AdaBoost{task}")(random_state=0, **self.options()).fit(
            self.table.X, self.table.y
        )


class TreersAdaBoost(AdaBoost):
    library = treers

    def options(self):
        return {"n_jobs": self.threads}


class ScikitLearnAdaBoost(AdaBoost):
    library = sklearn.ensemble

    def options(self):
        if np.isnan(self.table.X).any():
            pytest.skip("it refuses missing values")
        return {}


class ReferenceAdaBoost(Contender):
    def fit(self):
        tree = (
            reference.Cart("gini", 1) if self.table.classify else reference.Cart("squared_error", 3)
        )
        return reference.AdaBoost(tree).fit(self.table.X, self.table.y)

    def predict(self, model, X):
        raw = model.predict_raw(X)
        classes = raw.shape[1]
        return softmax(raw * classes / (classes - 1) ** 2) if self.table.classify else raw[:, 0]

    def saved_bytes(self, model):
        return None


ADABOOSTS = {
    "treers": TreersAdaBoost,
    "scikit-learn": ScikitLearnAdaBoost,
    "numpy": ReferenceAdaBoost,
}
