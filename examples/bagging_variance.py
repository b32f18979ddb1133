"""Bagging cuts the variance of one tree: fit both to many noisy samples of one curve."""

import matplotlib.pyplot as plt
import numpy as np

import treers

random, grid = np.random.default_rng(0), np.linspace(0, 6, 300)[:, None]
samples = [random.uniform(0, 6, (100, 1)) for _ in range(30)]
targets = [np.sin(X[:, 0]) + random.normal(0, 0.3, 100) for X in samples]
models = {
    "One tree": treers.DecisionTreeRegressor(),
    "50 bagged trees": treers.BaggingRegressor(n_estimators=50, random_state=0),
}
_, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    fits = np.array([model.fit(X, y).predict(grid) for X, y in zip(samples, targets, strict=True)])
    ax.plot(grid, fits.T, color="#0072B2", alpha=0.15)
    ax.plot(grid, np.sin(grid), color="black")
    ax.set_title(f"{name}: variance {fits.var(axis=0).mean():.3f}")
    print(ax.get_title())
plt.show()
