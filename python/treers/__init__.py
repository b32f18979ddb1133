"""Fast decision trees and tree ensembles that take a table as it is."""

from ._adaboost import AdaBoostClassifier, AdaBoostRegressor
from ._bagging import BaggingClassifier, BaggingRegressor
from ._boosting import GradientBoostingClassifier, GradientBoostingRegressor
from ._cart import DecisionTreeClassifier, DecisionTreeRegressor
from ._core import VERSION as __version__
from ._estimator import load
from ._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._impurity import entropy, gain_ratio, gini, information_gain, variance_reduction
from ._quinlan import C45Classifier, C50Classifier, ID3Classifier, PARTClassifier
from ._tree import Tree

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "C45Classifier",
    "C50Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ID3Classifier",
    "PARTClassifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Tree",
    "__version__",
    "entropy",
    "gain_ratio",
    "gini",
    "information_gain",
    "load",
    "variance_reduction",
]
