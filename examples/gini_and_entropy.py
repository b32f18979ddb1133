"""Gini beside entropy: the curves have one shape, and the trees about one accuracy."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

import treers

shares = np.linspace(0, 1, 201)
_, ax = plt.subplots(layout="constrained")
for measure, style in ((treers.gini, "-"), (treers.entropy, "--")):
    ax.plot(shares, [measure([p, 1 - p]) for p in shares], style, label=measure.__name__)
    tree = treers.DecisionTreeClassifier(criterion=measure.__name__)
    accuracy = cross_val_score(tree, *load_wine(return_X_y=True)).mean()
    print(f"{measure.__name__:<8} five-fold accuracy on wines: {accuracy:.3f}")
ax.set(xlabel="Share of the first class", ylabel="Impurity")
ax.legend()
plt.show()
