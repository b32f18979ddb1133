"""AdaBoost: SAMME for classes, and R2 with the linear loss for values."""

from dataclasses import dataclass, replace

import numpy as np

from .cart import Cart


@dataclass
class AdaBoost:
    tree: Cart
    n_estimators: int = 50
    seed: int = 0

    def fit(self, X, y):
        random, rows = np.random.RandomState(self.seed), len(y)
        classify = self.tree.criterion != "squared_error"
        others = len(np.unique(y)) - 1 if classify else 1
        weights, self.trees, self.weights, self.errors = np.ones(rows), [], [], []
        for _ in range(self.n_estimators):
            weights /= weights.sum()
            if classify:
                tree = replace(self.tree).fit(X, y, weights)
                losses = tree.classes_[tree.predict_raw(X).argmax(axis=1)] != y
            else:
                random.randint(2**31 - 1)  # scikit-learn seeds its tree here.
                counts = np.bincount(random.choice(rows, rows, p=weights), minlength=rows)
                tree = replace(self.tree).fit(X, y, counts)
                losses = abs(tree.predict_raw(X)[:, 0] - y)
                losses /= losses.max()
            error = weights @ losses
            if error >= others / (others + 1):
                break
            self.trees.append(tree)
            self.errors.append(error)
            self.weights.append(np.log((1 - error) / error * others) if error else 1.0)
            if not error:
                break
            weights *= np.exp(self.weights[-1] * (losses - 1.0))
        return self

    def predict_raw(self, X):
        """Return each class's share of the vote, or the weighted median."""
        each, weights = (
            np.array([tree.predict_raw(X) for tree in self.trees]),
            np.array(self.weights),
        )
        if self.tree.criterion != "squared_error":
            return np.average(np.eye(each.shape[2])[each.argmax(axis=2)], axis=0, weights=weights)
        order = np.argsort(each, axis=0)
        middle = np.argmax(weights[order].cumsum(axis=0) >= weights.sum() / 2, axis=0)
        return np.take_along_axis(np.sort(each, axis=0), middle[None], axis=0)[0]
