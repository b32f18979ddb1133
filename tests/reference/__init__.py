"""The learners in plain NumPy: the tests' oracle, and a column of every benchmark.

Nothing here uses treers. Tables are float matrices with NaN for missing values.
"""

from .adaboost import AdaBoost
from .boosting import Boosting
from .cart import Cart
from .forest import Forest
from .quinlan import C45, Id3

__all__ = ["C45", "AdaBoost", "Boosting", "Cart", "Forest", "Id3"]
