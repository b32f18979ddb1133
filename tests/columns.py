"""One-column tables, in each container that holds text."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

import treers
import treers.dask


def frame(cells):
    return pd.DataFrame({"x": cells})


def exported(model):
    module = {}
    exec(treers.to_python(model), module)
    return lambda cells: [module["predict"]({"x": cell}) for cell in cells]


TEXT_CONTAINERS = {
    "NumPy": lambda cells: np.array([cell or "" for cell in cells])[:, None],
    "lists": lambda cells: [[cell] for cell in cells],
    "objects": lambda cells: frame(cells).astype(object),
    "strings": lambda cells: frame(cells).astype("string"),
    "pandas on Arrow": lambda cells: frame(cells).astype(pd.ArrowDtype(pa.string())),
    "Polars": lambda cells: pl.DataFrame({"x": cells}),
    "Arrow": lambda cells: pa.table({"x": cells}),
}
every_container = pytest.mark.parametrize("convert", TEXT_CONTAINERS.values(), ids=TEXT_CONTAINERS)
DAYS = pd.date_range("2024-01-01", periods=120)
ISO_DAYS = DAYS.strftime("%Y-%m-%d").tolist()
AMOUNTS = (np.arange(120) * 37.25 + 800).tolist()
