"""Public tables with the predictions of Weka and R's C50, if they lie beside the checkout."""

import functools
import json
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "quinlan"
_INDEX = FOLDER / "data" / "tables.json"
TABLES = json.loads(_INDEX.read_text()) if _INDEX.exists() else {}


@functools.cache
def load(name):
    """A table with its declared levels, its classes' numbers, and each row's fold."""
    if name not in TABLES:
        pytest.skip("the reference tables are absent")
    about = TABLES[name]
    text = dict.fromkeys([*about["categorical"], "target"], str)
    path = FOLDER / "data" / f"{name}.csv.gz"
    X = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    for column, levels in about["categorical"].items():
        X[column] = pd.Categorical(X[column], levels, ordered=column in about["ordered"])
    y = pd.Categorical(X.pop("target"), about["classes"]).codes.astype(int)
    return X, y, X.pop("fold").to_numpy()


def results(name, program):
    """A program's held-out prediction for each row, and its models' mean size."""
    predicted = pd.read_csv(FOLDER / "predictions" / f"{name}.csv.gz")[program].to_numpy()
    sizes = pd.read_csv(FOLDER / "reference.csv", index_col=["table", "model"]).mean_size
    return predicted, sizes[name, program]
