"""Gradient boosting of leaf-wise trees, in float64, with a bin for each value or quantile."""

import heapq
import itertools
from dataclasses import dataclass

import numpy as np

from .cart import TIE, Cart, Node

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def quantile(values, weights, share):
    order = np.argsort(values)
    passed = weights[order].cumsum()
    return values[order][np.searchsorted(passed, share * passed[-1] * (1 - 1e-10))]


def softmax(raw):
    chances = np.exp(raw - raw.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


@dataclass
class Boosting:
    loss: str = "squared_error"
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    step: str = "newton"
    quantile: float = 0.5

    def fit(self, X, y, sample_weight=None):
        w = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        self.edges = [self._edges(x[~np.isnan(x)]) for x in X.T.astype(float)]
        # Missing values get the last of 256 bins.
        bins = np.column_stack(
            [np.searchsorted(e, x) for e, x in zip(self.edges, X.T, strict=True)]
        )
        bins = np.where(np.isnan(X), 255, bins) + 256 * np.arange(X.shape[1])
        Y = y[:, None].astype(float)
        if self.loss == "log_loss":
            Y = 1.0 * (np.unique(y) == Y)
            prior = np.log(w @ Y / w.sum())
            Y, self.base = (Y[:, 1:], np.diff(prior)) if len(prior) == 2 else (Y, prior)
        elif self.loss in POWERS:
            self.base = np.log(w @ Y / w.sum())
        elif self.loss == "squared_error":
            self.base = w @ Y / w.sum()
        else:
            self.base = np.array([quantile(y, w, 0.5 if self.loss == "huber" else self.quantile)])

        raw, self.trees = np.tile(self.base, (len(y), 1)), []
        for _ in range(self.n_estimators):
            delta = quantile(abs(Y - raw)[:, 0], w, self.quantile) if self.loss == "huber" else None
            gradients, hessians = self._derivatives(Y, raw, delta)
            for output, (g, h) in enumerate(zip(gradients.T * w, hessians.T * w, strict=True)):
                tree = Cart()
                tree.root, leaves = self._grow(X, bins, g, h if self.step == "newton" else w, w)
                for node, rows in leaves:
                    residuals = Y[rows, output] - raw[rows, output]
                    step = self._step(g[rows], h[rows], residuals, w[rows], delta)
                    node.value = np.array([self.learning_rate * step])
                    raw[rows, output] += node.value
                self.trees.append(tree)
        return self

    @staticmethod
    def _edges(x):
        values = np.unique(x)
        if len(values) > 255:
            values = np.unique(np.quantile(x, np.linspace(0, 1, 255)))
        return values[:-1] / 2 + values[1:] / 2

    def _derivatives(self, Y, raw, delta):
        if self.loss == "log_loss":
            chances = softmax(raw) if Y.shape[1] > 1 else 1 / (1 + np.exp(-raw))
            return chances - Y, chances * (1 - chances)
        if power := POWERS.get(self.loss):
            observed, expected = Y * np.exp((1 - power) * raw), np.exp((2 - power) * raw)
            return expected - observed, (2 - power) * expected + (power - 1) * observed
        error = raw - Y
        if self.loss == "huber":
            error = np.clip(error, -delta, delta)
        elif self.loss != "squared_error":
            error = (error > 0) * (1 - self.quantile) - (error < 0) * self.quantile
        return error, np.ones_like(raw)

    def _step(self, g, h, residuals, w, delta):
        if self.loss == "huber":
            median = quantile(residuals, w, 0.5)
            return median + np.average(np.clip(residuals - median, -delta, delta), weights=w)
        if self.loss in ("absolute_error", "quantile"):
            return quantile(residuals, w, self.quantile)
        factor = 1 - 1 / len(self.base) if len(self.base) > 1 else 1
        limit = (
            50
            if self.loss == "log_loss"
            else 3 / self.learning_rate
            if self.loss in POWERS
            else np.inf
        )
        return np.clip(-factor * g.sum() / (h.sum() + self.l2_regularization), -limit, limit)

    def _grow(self, X, bins, g, h, w):
        """Return the root, and each leaf with its rows."""
        queue, leaves, order = [], {}, itertools.count()

        def add(rows, depth):
            node, number = Node(np.zeros(1), len(rows), w[rows].sum()), next(order)
            leaves[number] = node, rows
            if depth != self.max_depth and (best := self._best_split(bins[rows], g[rows], h[rows])):
                heapq.heappush(queue, (-best[0], number, depth, best[1]))
            return node

        root = add(np.arange(len(g)), 0)
        while queue and len(leaves) < self.max_leaf_nodes:
            _, number, depth, (column, missing_left, cut) = heapq.heappop(queue)
            node, rows = leaves.pop(number)
            node.column, node.missing_right = column, not missing_left
            node.threshold = np.append(self.edges[column], np.inf)[cut]
            right = node.goes_right(X[rows, column].astype(float))
            node.children = add(rows[~right], depth + 1), add(rows[right], depth + 1)
            if not np.isnan(X[rows, column]).any():
                node.missing_right = node.children[1].weight >= node.children[0].weight
        return root, leaves.values()

    def _best_split(self, bins, g, h):
        """Return the best gain, and its column, side for missing values and cut; or None."""
        columns, least = (
            bins.shape[1],
            1e-3 if self.loss in ("log_loss", "poisson", "tweedie") else 0,
        )
        sums = [
            np.bincount(bins.ravel(), each.repeat(columns), 256 * columns).reshape(columns, 1, 256)
            for each in (g, h, np.ones_like(g))
        ]
        sides = np.array([[0], [1]])
        left_g, left_h, left_n = (s[..., :-1].cumsum(axis=2) + sides * s[..., -1:] for s in sums)
        right_g, right_h, right_n = g.sum() - left_g, h.sum() - left_h, len(g) - left_n
        allowed = np.minimum(left_n, right_n) >= self.min_samples_leaf
        allowed &= np.minimum(left_h, right_h) > least
        l2 = self.l2_regularization
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.where(allowed, left_g**2 / (left_h + l2) + right_g**2 / (right_h + l2), 0)
        own = g.sum() ** 2 / (h.sum() + l2)
        if scores.max() <= own * (1 + TIE):
            return None
        first = np.argmax(scores >= scores.max() * (1 - TIE))
        return scores.max() - own, np.unravel_index(first, scores.shape)

    def predict_raw(self, X):
        raw = np.tile(self.base, (len(X), 1))
        for number, tree in enumerate(self.trees):
            raw[:, number % len(self.base)] += tree.predict_raw(X)[:, 0]
        return raw
