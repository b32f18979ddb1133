"""The learners in plain NumPy: the tests' oracle, and a column of every benchmark.

Nothing here uses treers. Tables are float matrices with NaN for missing values.
"""

from .cart import Cart
from .forest import Forest

__all__ = ["Cart", "Forest"]
