"""Every learner at its defaults, on handwritten digits."""

from sklearn.datasets import load_digits
from sklearn.model_selection import KFold, cross_validate

import treers

X, y = load_digits(return_X_y=True)
models = [getattr(treers, name)() for name in treers.__all__ if name.endswith("Classifier")]
models += [treers.C50Classifier(rules=True), treers.C50Classifier(trials=10)]

print(f"{'Learner':<32}{'Accuracy':>9}{'Fit, ms':>9}")
for model in models:
    result = cross_validate(model, X, y, cv=KFold(3, shuffle=True, random_state=0))
    print(f"{model!r:<32}{result['test_score'].mean():9.3f}{1000 * result['fit_time'].mean():9.0f}")
