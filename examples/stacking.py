"""Stacking comes from scikit-learn, and takes treers' estimators like its own."""

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import cross_val_score

import treers

X, y = load_breast_cancer(return_X_y=True)
members = {
    "rules": treers.C50Classifier(rules=True),
    "forest": treers.RandomForestClassifier(random_state=0),
    "boosting": treers.GradientBoostingClassifier(n_estimators=100),
}
for name, model in (members | {"stacked": StackingClassifier(list(members.items()))}).items():
    print(f"{name:<10}{cross_val_score(model, X, y).mean():.3f}")
