"""ID3 and C4.5. A node's rows come with weights, which a missing value divides among branches."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from .cart import midpoint, purity

EQUAL = 1e-6


@dataclass
class Node:
    counts: np.ndarray
    column: int = -1
    # None for a branch for each level.
    threshold: float | None = None
    children: list = field(default_factory=list)

    def branch(self, x):
        return x if self.threshold is None else np.where(np.isnan(x), x, x > self.threshold)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def errors(self):
        return self.counts.sum() - self.counts.max()


def information(counts):
    """Entropy times weight, along the last axis."""
    return -purity(counts, counts.sum(axis=-1), "entropy")


@dataclass
class Id3:
    """`levels` gives the number of levels of each column of categories."""

    levels: dict = field(default_factory=dict)
    min_cases: float = 1

    def fit(self, X, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        self.X, self.Y = np.asarray(X, float), (y[:, None] == np.unique(y)).astype(float)
        self.root = self._finish(self._grow(np.arange(len(y)), weights), weights)
        return self

    def _finish(self, root, weights):
        return root

    def _grow(self, rows, weights):
        node = Node(weights @ self.Y[rows])
        if node.errors() < EQUAL or weights.sum() < 2 * self.min_cases - EQUAL:
            return node
        offers = [self._offer(column, rows, weights) for column in range(self.X.shape[1])]
        best, merit = None, 0
        for offer, own in self._merits([offer for offer in offers if offer]):
            if own > merit + EQUAL:
                best, merit = offer, own
        if best:
            node.column, node.threshold = best[:2]
            node.children = [self._grow(*part) for part in self._divide(node, rows, weights)]
        return node

    def _merits(self, offers):
        return [(offer, offer[2]) for offer in offers]

    def _divide(self, node, rows, weights):
        branches = node.branch(self.X[rows, node.column])
        missing = np.isnan(branches)
        for branch in range(self.levels.get(node.column, 2)):
            own = branches == branch
            part = weights * (own + missing * weights[own].sum() / weights[~missing].sum())
            yield rows[part > 0], part[part > 0]

    def _offer(self, column, rows, weights):
        """A column's test as its column, threshold, gain and split information, if it has one."""
        x, total = self.X[rows, column], weights.sum()
        known = ~np.isnan(x)
        values, keys = np.unique(x[known], return_inverse=True)
        table = np.zeros((len(values), self.Y.shape[1]))
        np.add.at(table, keys, weights[known, None] * self.Y[rows[known]])
        before, threshold, charge = information(table.sum(axis=0)), None, 0
        if column not in self.levels:
            left = table.cumsum(axis=0)[:-1]
            cuts = np.stack([left, table.sum(axis=0) - left], axis=1)
            least = self._least_side(table.sum(), known.sum())
            allowed = cuts.sum(axis=2).min(axis=1) >= least - EQUAL
            if not allowed.any():
                return None
            after = np.where(allowed, information(cuts).sum(axis=1), np.inf)
            at = np.argmax(after <= after.min() + EQUAL * total)
            table, charge = cuts[at], self._charge(allowed.sum())
            threshold = self._threshold(column, midpoint(*values[at : at + 2]))
        elif (table.sum(axis=1) >= self.min_cases - EQUAL).sum() < 2:
            return None
        gain = (before - information(table).sum() - charge) / total
        split = information(np.append(table.sum(axis=1), weights[~known].sum())) / total
        return (column, threshold, gain, split) if threshold is None or gain >= EQUAL else None

    def _least_side(self, weight, rows):
        return self.min_cases

    def _charge(self, cuts):
        return 0

    def _threshold(self, column, middle):
        return max(middle, self._value_under(column, middle))

    def _value_under(self, column, middle):
        x = self.X[:, column]
        return x[x <= middle + 1e-14].max()

    def predict_proba(self, X):
        shares = np.zeros((len(X), self.Y.shape[1]))
        pending = [(self.root, self.root, np.arange(len(X)), np.ones(len(X)))]
        while pending:
            parent, node, rows, parts = pending.pop()
            if not node.children:
                counts = (node if node.counts.any() else parent).counts
                shares[rows] += parts[:, None] * counts / counts.sum()
                continue
            branches = node.branch(X[rows, node.column])
            for branch, child in enumerate(node.children):
                share = child.counts.sum() / node.counts.sum()
                own = parts * np.where(np.isnan(branches), share, branches == branch)
                pending.append((node, child, rows[own > 0], own[own > 0]))
        return shares


@dataclass
class C45(Id3):
    min_cases: float = 2
    confidence: float = 0.25

    def _least_side(self, weight, rows):
        least = max(self.min_cases, min(25, 0.1 * weight / self.Y.shape[1]))
        return least if rows >= 2 * least - EQUAL else np.inf

    def _charge(self, cuts):
        return np.log2(cuts)

    def _threshold(self, column, middle):
        return self._value_under(column, middle)

    def _merits(self, offers):
        many = 0.3 * len(self.X)
        gains = [gain for column, _, gain, _ in offers if self.levels.get(column, 0) < many]
        floor = np.mean(gains) - 1e-3 if gains else np.inf
        return [(offer, offer[2] / offer[3]) for offer in offers if offer[2] >= floor]

    def _finish(self, root, weights):
        self._collapse(root)
        return self._prune(root, np.arange(len(weights)), weights)

    def _collapse(self, node):
        if sum(leaf.errors() for leaf in node.leaves()) >= node.errors() - 1e-3:
            node.children = []
        for child in node.children:
            self._collapse(child)

    def _pessimistic(self, total, errors):
        if total < EQUAL:
            return 0
        if errors < 1:
            flawless = total * (1 - self.confidence ** (1 / total))
            return flawless + errors * (self._pessimistic(total, 1) - flawless)
        if errors + 0.5 >= total:
            return max(total, errors)
        z, seen = NormalDist().inv_cdf(1 - self.confidence), errors + 0.5
        spread = z * np.sqrt(seen * (1 - seen / total) + z * z / 4)
        return total * (seen + z * z / 2 + spread) / (total + z * z)

    def _estimate(self, node, rows, weights):
        """The errors to expect of a subtree, if it had these rows."""
        if not node.children or not len(rows):
            return self._pessimistic(weights.sum(), Node(weights @ self.Y[rows]).errors())
        parts = zip(node.children, self._divide(node, rows, weights), strict=True)
        return sum(self._estimate(child, *part) for child, part in parts)

    def _prune(self, node, rows, weights):
        leaf = Node(weights @ self.Y[rows])
        if not node.children or not len(rows):
            return leaf
        parts = zip(node.children, self._divide(node, rows, weights), strict=True)
        children = [self._prune(child, *part) for child, part in parts]
        tree = Node(leaf.counts, node.column, node.threshold, children)
        sizes = np.array([child.counts.sum() for child in children])
        heaviest = children[np.flatnonzero(sizes >= sizes.max() - EQUAL)[-1]]
        as_leaf, as_tree, as_branch = (
            self._estimate(each, rows, weights) for each in (leaf, tree, heaviest)
        )
        if as_leaf <= min(as_tree, as_branch) + 0.1 + EQUAL:
            return leaf
        return self._prune(heaviest, rows, weights) if as_branch <= as_tree + 0.1 + EQUAL else tree
