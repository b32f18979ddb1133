"""Gradient boosting."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from . import _constraints
from ._cart import DecisionTreeRegressor
from ._core import boost_gradients
from ._dataset import Dataset, HoldOut
from ._ensemble import TREE_COUNT
from ._estimator import Fitted, Seeded, view
from ._parameters import (
    CALLABLE,
    COLLECTION,
    FLAG,
    NONE,
    RATE,
    Rule,
    check,
    check_more,
    columns_per_node,
    draw_seed,
    number,
    one_of,
    parameter,
    share,
    whole,
)
from ._progress import progress
from ._staged import StagedClassifying, StagedRegressing
from ._target import refuse
from ._values import Array, Floats

_AUTO = one_of("auto")
_INSIDE = Rule("a number between 0 and 1", lambda v: number(0, 1).holds(v) and 0 < v < 1)
_LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
_TEXTBOOK = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_leaf_nodes": 31,
    "max_depth": None,
    "l2_regularization": 0.0,
    "subsample": 1.0,
    "max_features": 1.0,
    "max_bins": 255,
    "validation_fraction": 0.1,
    "n_iter_no_change": 10,
}


@dataclass(eq=False, repr=False)
class GradientBoosting(Seeded):
    n_estimators: int | str = parameter("auto", _AUTO | TREE_COUNT)
    learning_rate: float | str = parameter("auto", _AUTO | RATE)
    max_leaf_nodes: int | str | None = parameter("auto", _AUTO | NONE | whole(2))
    max_depth: int | str | None = parameter("auto", _AUTO | NONE | whole(1))
    min_samples_leaf: int | str = parameter("auto", _AUTO | whole(1))
    l2_regularization: float | str = parameter("auto", _AUTO | number(0))
    subsample: float | str = parameter("auto", _AUTO | share(1.0) | whole(1, 1))
    max_features: Any = parameter(
        "auto", one_of("auto", "sqrt", "log2", None) | whole(1) | share(1.0)
    )
    max_bins: int | str = parameter("auto", _AUTO | whole(2, 65_535))
    monotonic_cst: Any = parameter(None, NONE | COLLECTION)
    interaction_cst: Any = parameter(None, one_of(None, "pairwise", "no_interactions") | COLLECTION)
    early_stopping: bool | str = parameter("auto", _AUTO | FLAG)
    validation_fraction: float | str = parameter("auto", _AUTO | _INSIDE)
    n_iter_no_change: int | str = parameter("auto", _AUTO | whole(1))
    warm_start: bool = parameter(False, FLAG)
    step: str = parameter("newton", one_of("newton", "gradient"))

    def _loss(self, data: Dataset, validation: Dataset | None) -> Any:
        """Describe the loss to the core, and refuse targets that it cannot take."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost trees on a table `X` and its target `y`, watching `X_val` if it is given."""
        check(self)
        earlier = self._fitted if self.warm_start and self.__sklearn_is_fitted__() else None
        # A warm start goes on with the seed that it drew, unless it is given one.
        keeps_seed = earlier and not isinstance(self.random_state, Integral)
        seed = earlier.private["seed"] if earlier and keeps_seed else draw_seed(self.random_state)
        params = self._choose(X_val is not None)
        if X_val is None and (y_val is not None or sample_weight_val is not None):
            raise ValueError("y_val and sample_weight_val need X_val")
        holds_out = params["early_stopping"] and X_val is None
        hold_out = HoldOut(params["validation_fraction"], seed) if holds_out else None
        data = self._read_dataset(X, y, sample_weight, earlier=earlier, hold_out=hold_out)
        validation = (
            data.held_out if X_val is None else data.read_more(X_val, y_val, sample_weight_val)
        )
        if params["min_samples_leaf"] == "auto":
            params["min_samples_leaf"] = min(20, max(1, len(data.target) // 20))

        done = earlier.attributes["n_estimators_"] if earlier else 0
        check_more(params["n_estimators"], done)
        plan = json.dumps(
            self._plan(params, data, validation, seed), default=lambda value: value.item()
        )
        rules = [
            _constraints.directions(self.monotonic_cst, data.schema),
            _constraints.groups(self.interaction_cst, data.schema),
        ]
        if earlier and rules != earlier.private["constraints"]:
            raise ValueError("warm_start cannot change constraints, which earlier trees may break")
        custom = getattr(self, "loss", None)
        with progress(self.verbose, type(self).__name__, params["n_estimators"] - done) as show:
            model, (training_losses, validation_losses) = boost_gradients(
                plan,
                data.rows(),
                validation.rows() if validation else None,
                _as_arrays(custom) if callable(custom) else None,
                earlier.model if earlier else None,
                show,
            )
        rounds = done + len(training_losses)
        attributes = data.attributes() | {"params_": params, "n_estimators_": rounds}
        attributes["n_trees_per_iteration_"] = len(model) // rounds
        for name, losses in (
            ("train_score_", training_losses),
            ("validation_score_", validation_losses),
        ):
            before = earlier.attributes[name] if earlier else []
            # Rounds that had no validation rows have no score.
            gap = np.full(
                rounds - len(before) - len(losses) if len(before) or losses else 0, np.nan
            )
            attributes[name] = np.concatenate([before, gap, losses])
        return self._adopt(
            Fitted(model, data.schema, attributes, {"seed": seed, "constraints": rules})
        )

    def _choose(self, has_validation: bool) -> dict[str, Any]:
        """Replace each "auto" that does not depend on the table."""
        given = {
            name: getattr(self, name) for name in (*_TEXTBOOK, "min_samples_leaf", "early_stopping")
        }
        # As in scikit-learn's class of this name, asking for patience asks for early stopping.
        automatic = _TEXTBOOK | {
            "early_stopping": has_validation or self.n_iter_no_change != "auto"
        }
        return {name: automatic.get(name, v) if v == "auto" else v for name, v in given.items()}

    def _plan(
        self, params: dict[str, Any], data: Dataset, validation: Dataset | None, seed: int
    ) -> dict[str, Any]:
        schema, stopping = (
            data.schema,
            ("early_stopping", "validation_fraction", "n_iter_no_change"),
        )
        monotone = _constraints.directions(self.monotonic_cst, schema)
        if monotone and data.classes is not None and len(data.classes) > 2:
            raise ValueError("monotonic_cst has no meaning with more than two classes")
        boosting = {name: value for name, value in params.items() if name not in stopping} | {
            "loss": self._loss(data, validation),
            "newton": self.step == "newton",
            "max_features": columns_per_node(params["max_features"], schema.width) / schema.width,
            "monotone": monotone,
            "interactions": _constraints.groups(self.interaction_cst, schema),
            "pairwise": isinstance(self.interaction_cst, str)
            and self.interaction_cst == "pairwise",
            "patience": params["n_iter_no_change"] if params["early_stopping"] else None,
            "seed": seed,
        }
        levels = {"levels": schema.level_counts(), "classes": None}
        return {"schema": levels, "boosting": boosting, "n_jobs": self.n_jobs}

    def _stages(self, X: Any) -> Iterator[Floats]:
        model, table = self._fitted.model, self._read(X)
        each = self._fitted.attributes["n_trees_per_iteration_"]
        raw: Any = 0.0
        for start in range(0, len(model), each):
            raw = raw + model.part(start, start + each).raw(table, self.n_jobs)
            yield raw.copy()

    @view
    def estimators_(self) -> Array:
        """The trees as regressors, a row for each round. The learning rate is in their leaves."""
        fitted, members = self._fitted, np.empty(len(self._fitted.model), object)
        bare = Fitted(fitted.model, fitted.schema, {"n_outputs_": 1}, {})
        members[:] = DecisionTreeRegressor()._members(
            bare, [0.0] * len(members), fitted.schema.width
        )
        return members.reshape(fitted.attributes["n_estimators_"], -1)


def _as_arrays(loss: Callable[..., Any]) -> Callable[[Floats, Floats], list[Floats]]:
    """Let a loss return anything that broadcasts to the rows, such as a constant hessian."""

    def call(y: Floats, raw: Floats) -> list[Floats]:
        parts = loss(y, raw)
        if not isinstance(parts, tuple | list) or len(parts) != 3:
            raise ValueError(
                "loss must return three things: the loss, its gradient and its hessian"
            )
        return [np.array(np.broadcast_to(part, y.shape), np.float64) for part in parts]

    return call


@dataclass(eq=False, repr=False)
class GradientBoostingClassifier(StagedClassifying, GradientBoosting):
    """A sum of small trees, each a step down the cross-entropy.

    A parameter left at `"auto"` takes the value in brackets, and `params_` shows what was used.

    - `n_estimators` (100) rounds, each step shrunk by `learning_rate` (0.1).
    - `max_leaf_nodes` (31), `max_depth` (None) and `min_samples_leaf` (20, less under 400 rows).
    - `l2_regularization` (0) is added to each leaf's hessian.
    - `subsample` (1.0) of the rows for each round, and `max_features` (1.0) for each split.
    - `max_bins` (255) for each numeric column, up to 65,535.
    - `monotonic_cst` and `interaction_cst` are as in scikit-learn, and also take column names.
    - `early_stopping` (on if `X_val` or `n_iter_no_change` is given) stops after
      `n_iter_no_change` (10) rounds without a better loss on `X_val`, or on a held-out
      `validation_fraction` (0.1), and keeps the best round.
    - `step="newton"` chooses splits by the second-order gain, and `"gradient"` fits each tree to
      the negative gradient by least squares.

    >>> X, y = [["ash"], ["elm"], ["oak"]] * 10, ["yes", "no", "yes"] * 10
    >>> GradientBoostingClassifier(n_estimators=20).fit(X, y).predict([["elm"]]).tolist()
    ['no']
    """

    loss: str = parameter("log_loss", one_of("log_loss"))

    def _loss(self, data: Dataset, validation: Dataset | None) -> Any:
        return {"log_loss": data.attributes()["n_classes_"]}

    def _shape(self, raw: Floats) -> Floats:
        return raw if self.n_classes_ == 2 else super()._shape(raw)

    def apply(self, X: Any) -> Array:
        """Return the leaf that each row reaches, by row, round and tree of the round."""
        return self._leaves(X).reshape(-1, self.n_estimators_, self.n_trees_per_iteration_)


@dataclass(eq=False, repr=False)
class GradientBoostingRegressor(StagedRegressing, GradientBoosting):
    """A sum of small trees, each a step down a loss. See `GradientBoostingClassifier`.

    `loss` is one of these, or a function `(y, raw) -> (loss, gradient, hessian)` of arrays:

    - `"squared_error"` or `"absolute_error"`.
    - `"quantile"`, at `quantile` (0.5).
    - `"huber"`, which is linear beyond the `quantile` (0.9) of the residuals' sizes.
    - `"poisson"`, `"gamma"`, or `"tweedie"` with a `power` (1.5) from 1 to 2, on a log link.

    >>> model = GradientBoostingRegressor(loss="poisson", n_estimators=200)
    >>> model.fit([[1], [2]] * 20, [10, 30] * 20).predict([[2]]).round(3)
    array([30.])
    """

    loss: Any = parameter("squared_error", one_of(*_LOSSES) | CALLABLE)
    quantile: float | None = parameter(None, NONE | _INSIDE)
    power: float | None = parameter(None, NONE | number(1, 2))

    def _loss(self, data: Dataset, validation: Dataset | None) -> Any:
        if self.quantile is not None and self.loss not in ("quantile", "huber"):
            raise ValueError(f"quantile is for the quantile and Huber losses, not {self.loss!r}")
        if self.power is not None and self.loss != "tweedie":
            raise ValueError(f"power is for the Tweedie loss, not {self.loss!r}")
        if callable(self.loss):
            return "custom"
        if self.loss in ("quantile", "huber"):
            return {self.loss: self.quantile or {"quantile": 0.5, "huber": 0.9}[self.loss]}
        power = {"poisson": 1, "gamma": 2, "tweedie": self.power or 1.5}.get(self.loss)
        if power is None:
            return self.loss
        for each in filter(None, (data, validation)):
            bad = each.target <= 0 if power == 2 else each.target < 0
            fault = "not positive" if power == 2 else "negative"
            refuse(
                each.spread(bad, False), each.name, f"{fault}, which the {self.loss} loss forbids,"
            )
        if not data.target.any():
            raise ValueError(f"y is all zero, which the {self.loss} loss forbids")
        return {"tweedie": power}

    def apply(self, X: Any) -> Array:
        """Return the number of the leaf that each row reaches in each tree."""
        return self._leaves(X)
