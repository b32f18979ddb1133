"""CART. A target is a matrix: one column of values, or a 0-or-1 column for each class."""

import itertools
from dataclasses import dataclass

import numpy as np

TIE = 1e-11


@dataclass
class Node:
    value: np.ndarray
    rows: int
    weight: float
    column: int = -1
    threshold: float = np.nan
    # In a test of categories, the levels that part from the missing values.
    levels: np.ndarray | None = None
    missing_right: bool = False
    children: tuple = ()

    def goes_right(self, x):
        if self.levels is not None:
            return np.isin(x, self.levels) != self.missing_right
        return np.where(np.isnan(x), self.missing_right, x > self.threshold)


def midpoint(below, above):
    """Halfway, as a short decimal if it is one but for rounding."""
    middle = below / 2 + above / 2
    if abs(middle) < 1e9 and abs(round(middle, 6) - middle) <= 2.0**-52 * max(
        abs(below), abs(above)
    ):
        middle = round(middle, 6)
    return middle if middle < above else below


def purity(sums, weight, criterion):
    """Minus the risk of rows with these sums of targets, up to a constant that splits keep."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if criterion == "entropy":
            return np.where(sums > 0, sums * np.log2(sums / weight[..., None]), 0).sum(axis=-1)
        return (sums**2).sum(axis=-1) / weight


@dataclass
class Cart:
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: int | None = None
    categorical: tuple = ()
    seed: int = 0

    def fit(self, X, y, sample_weight=None, classes=None):
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if self.criterion == "squared_error":
            self.classes_, Y = None, np.asarray(y, float)[:, None]
        else:
            self.classes_ = np.unique(y) if classes is None else classes
            Y = (np.asarray(y)[:, None] == self.classes_).astype(float)
        random = np.random.default_rng(self.seed)

        def leaf(rows):
            value = np.average(Y[rows], axis=0, weights=weights[rows])
            return Node(value, len(rows), weights[rows].sum())

        rows = np.flatnonzero(weights)
        self.root = leaf(rows)
        pending = [(self.root, rows, 0)]
        while pending:
            node, rows, depth = pending.pop()
            if depth == self.max_depth or (Y[rows] == Y[rows[0]]).all():
                continue
            columns = np.arange(X.shape[1])
            draws = [columns]
            if self.max_features:
                draws = np.split(random.permutation(columns), [self.max_features])
            if any(self._split(node, X, Y[rows], weights[rows], rows, each) for each in draws):
                right = node.goes_right(X[rows, node.column])
                sides = rows[~right], rows[right]
                node.children = tuple(map(leaf, sides))
                pending += zip(node.children, sides, [depth + 1] * 2, strict=True)
        return self

    def _split(self, node, X, Y, weights, rows, columns):
        """Give `node` the best test among `columns`, the first of equals, if there is one."""
        if not len(columns):
            return False
        Y = Y - node.value if self.classes_ is None else Y
        # For each row: a count of one, its weight, and its weighted target.
        stats = np.column_stack([np.ones(len(Y)), weights, weights[:, None] * Y])
        tie = TIE * (weights @ Y**2).sum()
        table = X[np.ix_(rows, columns)].astype(float)

        order = np.argsort(table, axis=0, kind="stable")
        ordered = np.take_along_axis(table, order, axis=0)
        missing = np.isnan(ordered)
        left = stats[order].cumsum(axis=0)[:-1]
        is_cut = ~missing[:-1] & (ordered[:-1] != ordered[1:])
        scores = [np.where(is_cut, self._score(left, stats), -np.inf)]
        if missing.any():
            left += np.isnan(table).T @ stats
            scores.append(np.where(is_cut & ~missing[1:], self._score(left, stats), -np.inf))
        scores = np.concatenate(scores)

        best = scores.max(axis=0)
        subsets = {}
        for at in np.flatnonzero(np.isin(columns, self.categorical)) if self.categorical else ():
            best[at], subsets[at] = self._best_subset(table[:, at], stats, tie)
        if best.max() == -np.inf:
            return False
        at = np.argmax(best >= best.max() - tie)
        node.column, x = columns[at], table[:, at]
        if at in subsets:
            right = subsets[at]
        else:
            missing_left, cut = divmod(np.argmax(scores[:, at] >= best[at] - tie), len(x) - 1)
            below, above = ordered[cut : cut + 2, at]
            node.threshold = np.inf if np.isnan(above) else midpoint(below, above)
            right = np.where(np.isnan(x), not missing_left, x > node.threshold)
        heavier = weights[right].sum() >= weights[~right].sum() * (1 - TIE)
        node.missing_right = bool(right[np.isnan(x)][0] if np.isnan(x).any() else heavier)
        if at in subsets:
            node.levels = np.unique(x[right != node.missing_right])
        return True

    def _score(self, left, stats):
        sides = left, stats.sum(axis=0) - left
        score = sum(purity(side[..., 2:], side[..., 1], self.criterion) for side in sides)
        allowed = np.minimum(sides[0][..., 0], sides[1][..., 0]) >= self.min_samples_leaf
        return np.where(allowed, score, -np.inf)

    def _best_subset(self, x, stats, tie):
        """Try every subset. Return the best one's score, and the rows that it sends right."""
        levels, codes = np.unique(x, return_inverse=True)
        subsets = np.array(list(itertools.product([False, True], repeat=len(levels))))
        scores = self._score(subsets @ (np.eye(len(levels))[codes].T @ stats), stats)
        return scores.max(), subsets[np.argmax(scores >= scores.max() - tie)][codes]

    def predict_raw(self, X):
        values = np.empty((len(X), len(self.root.value)))
        pending = [(self.root, np.arange(len(X)))]
        while pending:
            node, rows = pending.pop()
            if not node.children:
                values[rows] = node.value
            elif len(rows):
                right = node.goes_right(X[rows, node.column].astype(float))
                pending += zip(node.children, (rows[~right], rows[right]), strict=True)
        return values

    def nodes(self):
        """Yield every node, depth first."""
        pending = [self.root]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)
