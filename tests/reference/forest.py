"""A random forest: the mean of CART trees on bootstrap samples."""

from dataclasses import dataclass, replace

import numpy as np

from .cart import Cart


@dataclass
class Forest:
    tree: Cart
    n_estimators: int = 100
    seed: int = 0

    def fit(self, X, y):
        random, classes = np.random.default_rng(self.seed), np.unique(y)
        self.trees = []
        for seed in random.integers(2**32, size=self.n_estimators):
            counts = np.bincount(random.integers(len(y), size=len(y)), minlength=len(y))
            self.trees.append(replace(self.tree, seed=seed).fit(X, y, counts, classes))
        return self

    def predict_raw(self, X):
        return sum(tree.predict_raw(X) for tree in self.trees) / len(self.trees)
