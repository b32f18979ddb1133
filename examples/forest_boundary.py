"""A forest's decision boundary on two pairs of Iris columns."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

import treers

iris = load_iris(as_frame=True)
X, y = iris.data, iris.target_names[iris.target]
forest = treers.RandomForestClassifier(random_state=0)
print(f"All four columns: {cross_val_score(forest, X, y).mean():.3f}")

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, part in zip(axes, ("sepal", "petal"), strict=True):
    pair = X.filter(like=part)
    title = f"The {part} pair: {cross_val_score(forest, pair, y).mean():.3f}"
    print(title)
    treers.plot_decision_boundary(forest.fit(pair, y), pair, y, ax=ax).set_title(title)
axes[0].get_legend().remove()
plt.show()
