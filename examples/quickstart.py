"""Fit a random forest to a table with text and gaps, explain it, and save it."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

import treers

# Wines of three cultivars, made untidy: one column becomes words, and a tenth of cells go missing.
wine = load_wine()
table = wine.data.astype(object)
hue = wine.feature_names.index("hue")
table[:, hue] = np.array(["violet", "ruby", "brick"])[np.digitize(wine.data[:, hue], [0.8, 1.1])]
table[np.random.default_rng(0).random(table.shape) < 0.1] = None
labels = wine.target_names[wine.target]

# A pandas, Polars or Arrow frame works the same way. Nothing needs encoding or filling in.
X_train, X_test, y_train, y_test = train_test_split(table, labels, random_state=0)
forest = treers.RandomForestClassifier(random_state=0).fit(X_train, y_train)
print(f"Held-out accuracy: {forest.score(X_test, y_test):.3f}")

print("Most important columns:")
for at in np.argsort(-forest.feature_importances_)[:3]:
    print(f"  {wine.feature_names[at]:<30} {forest.feature_importances_[at]:.2f}")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "wine.treers")
    forest.save(path)
    print("The saved model says of the first wine:", treers.load(path).predict(X_test[:1])[0])
