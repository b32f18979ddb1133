"""Iris as if-else rules, as a picture, and as Python."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

import treers

iris = load_iris(as_frame=True)
X, y = iris.data, iris.target_names[iris.target]
tree = treers.C45Classifier().fit(X, y)
print(treers.export_text(tree), treers.export_rules(tree), sep="\n\n")

module = {}
exec(treers.to_python(tree), module)
print("\nThe exported code says of the last flower:", module["predict"](X.iloc[-1].to_dict()))

treers.plot_tree(tree)
plt.show()
