"""Classification and regression trees."""

import json
import math
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import Bunch

from ._core import Training
from ._dataset import Dataset
from ._estimator import Classifying, Estimator, Fitted, Regressing
from ._parameters import (
    CLASS_WEIGHT,
    NONE,
    Rule,
    check,
    columns_per_node,
    count_of,
    draw_seed,
    number,
    one_of,
    parameter,
    share,
    whole,
)
from ._progress import progress
from ._values import Array

CLASS_CRITERIA = one_of("gini", "entropy", "log_loss")
VALUE_CRITERIA = one_of("squared_error", "friedman_mse")
MAX_FEATURES = one_of(None, "sqrt", "log2") | whole(1) | share(1.0)
_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}


class Sampling(NamedTuple):
    """How many rows and columns each tree is given, and how they are drawn."""

    rows: int
    bootstrap: bool
    columns: int
    bootstrap_columns: bool
    balance: bool

    @classmethod
    def everything(cls, data: Dataset) -> "Sampling":
        return cls(len(data.target), False, data.schema.width, False, False)


@dataclass(eq=False, repr=False)
class Growing(Estimator):
    """The parameters that shape a CART tree, alone or in a forest."""

    criterion: str = parameter("squared_error", VALUE_CRITERIA)
    max_depth: int | None = parameter(None, NONE | whole(1))
    min_samples_split: int | float = parameter(2, whole(2) | share(1.0))
    min_samples_leaf: int | float = parameter(1, whole(1) | share(1.0))
    min_weight_fraction_leaf: float = parameter(0.0, number(0, 0.5))
    max_features: int | float | str | None = parameter(None, MAX_FEATURES)
    max_leaf_nodes: int | None = parameter(None, NONE | whole(2))
    min_impurity_decrease: float = parameter(0.0, number(0))
    ccp_alpha: float | str = parameter(0.0, number(0) | one_of("cv"))
    max_bins: int | None = parameter(None, NONE | whole(2))
    monotonic_cst: None = parameter(
        None, Rule("None, as monotone constraints are not supported", NONE.holds)
    )


@dataclass(eq=False, repr=False)
class DecisionTree(Growing):
    splitter: str = parameter("best", one_of("best", "random"))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree on a table `X` and its target `y`."""
        data, training = self._prepare(X, y, sample_weight)
        with progress(self.verbose, type(self).__name__, 1) as show:
            model, (alpha,) = training.grow([draw_seed(self.random_state)], None, show)
        attributes = data.attributes() | self._attributes(data.schema.width, alpha)
        return self._adopt(Fitted(model, data.schema, attributes, {}))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the `ccp_alphas` at which the tree loses subtrees, and its `impurities` then."""
        training = self._prepare(X, y, sample_weight)[1]
        alphas, impurities = training.pruning_path(draw_seed(self.random_state))
        return Bunch(ccp_alphas=np.array(alphas), impurities=np.array(impurities))

    def apply(self, X: Any) -> Array:
        """Return the number of the leaf that each row reaches."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix that marks the nodes that each row passes."""
        return self._paths(X)[0]

    def get_depth(self) -> int:
        """Return the number of tests on the longest path."""
        return self.trees_[0].max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.trees_[0].n_leaves

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, Training]:
        check(self)
        data = self._read_dataset(X, y, sample_weight)
        return data, self._training(data, Sampling.everything(data), "mean", self.n_jobs, False)

    def _attributes(self, columns: int, alpha: float) -> dict[str, Any]:
        return {"max_features_": columns_per_node(self.max_features, columns), "ccp_alpha_": alpha}

    def _members(self, ensemble: Fitted, alphas: list[float], columns: int) -> list[Any]:
        """Make a fitted copy of this tree for each tree of an ensemble."""
        names = ("n_outputs_", "classes_", "n_classes_")
        shared = {name: value for name, value in ensemble.attributes.items() if name in names}
        return [
            copy(self)._adopt(
                Fitted(
                    ensemble.model.member(at),
                    ensemble.schema,
                    shared | self._attributes(columns, alpha),
                    {},
                )
            )
            for at, alpha in enumerate(alphas)
        ]

    def _training(
        self, data: Dataset, sampling: Sampling, combine: str, n_jobs: int | None, shuffle: bool
    ) -> Training:
        """Plan to grow trees like this one on samples of `data`."""
        rows = len(data.target)
        tree = {
            "impurity": _SYNONYMS.get(self.criterion, self.criterion),
            "random_splits": self.splitter == "random",
            "max_depth": self.max_depth,
            "min_samples_split": count_of(self.min_samples_split, rows, math.ceil),
            "min_samples_leaf": count_of(self.min_samples_leaf, rows, math.ceil),
            "min_weight_fraction_leaf": float(self.min_weight_fraction_leaf),
            "max_features": columns_per_node(self.max_features, sampling.columns),
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_impurity_decrease": float(self.min_impurity_decrease),
            "ccp_alpha": None if self.ccp_alpha == "cv" else float(self.ccp_alpha),
            "shuffle": shuffle,
        }
        classes = None if data.classes is None else len(data.classes)
        plan = {
            "schema": {"levels": data.schema.level_counts(), "classes": classes},
            "tree": tree,
            "sampling": sampling._asdict(),
            "combine": combine,
            "max_bins": self.max_bins,
            "n_jobs": n_jobs,
        }
        return Training(data.rows(), json.dumps(plan, default=int))


@dataclass(eq=False, repr=False)
class DecisionTreeClassifier(Classifying, DecisionTree):
    """A classification tree (CART) with exact splits.

    The parameters are scikit-learn's, with its defaults, and these:

    - `ccp_alpha="cv"` prunes by ten-fold cross-validation and the one-standard-error rule.
    - `max_bins` limits each numeric column to that many bins. None keeps every value.
    - `categorical_features` names columns of numbers that are categories. Text always is.
    - `n_jobs` is the number of threads. None uses every core.
    - `verbose="auto"` shows a progress bar for long fits in a terminal or notebook.

    >>> tree = DecisionTreeClassifier().fit([["ash"], ["elm"], ["oak"]], ["yes", "no", "yes"])
    >>> tree.predict([["elm"], ["oak"]]).tolist()
    ['no', 'yes']
    """

    criterion: str = parameter("gini", CLASS_CRITERIA)
    class_weight: Any = parameter(None, CLASS_WEIGHT)


@dataclass(eq=False, repr=False)
class DecisionTreeRegressor(Regressing, DecisionTree):
    """A regression tree (CART) with exact splits. See `DecisionTreeClassifier` for parameters.

    >>> DecisionTreeRegressor().fit([[1], [2], [None]], [10, 20, 90]).predict([[None]])
    array([90.])
    """
