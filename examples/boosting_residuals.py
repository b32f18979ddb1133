"""Each round of boosting fits a small tree to what the rounds before it left over."""

import matplotlib.pyplot as plt
import numpy as np

import treers

random = np.random.default_rng(0)
X = np.sort(random.uniform(0, 6, (200, 1)), axis=0)
y = np.sin(X[:, 0]) + random.normal(0, 0.1, 200)
model = treers.GradientBoostingRegressor(n_estimators=30, learning_rate=0.3, max_leaf_nodes=3)
stages = list(model.fit(X, y).staged_predict(X))

_, axes = plt.subplots(2, 4, figsize=(10, 4.2), sharex=True, sharey=True, layout="constrained")
for (fit, left), rounds in zip(axes.T, (1, 3, 10, 30), strict=True):
    residuals = y - stages[rounds - 1]
    fit.scatter(X, y, s=5, color="#999999")
    fit.plot(X, stages[rounds - 1], color="#0072B2")
    left.scatter(X, residuals, s=5, color="#D55E00")
    fit.set_title(f"Round {rounds}: error {residuals.std():.2f}")
    print(fit.get_title())
axes[0, 0].set_ylabel("Prediction")
axes[1, 0].set_ylabel("Residual")
plt.show()
