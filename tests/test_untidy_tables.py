"""Untidy tables are read as their owners meant, or refused with the cause."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

import treers
import treers.dask
from samples import assert_same_trees

Tree = treers.DecisionTreeRegressor

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def frame(cells):
    return pd.DataFrame({"x": cells})


def exported(model):
    module = {}
    exec(treers.to_python(model), module)
    return lambda cells: [module["predict"]({"x": cell}) for cell in cells]


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["elm", "ash"])], ids=str)
def test_polars_categories_in_an_arrow_table(dtype):
    X = pl.DataFrame({"x": ["ash", None, "elm"]}, schema={"x": dtype})
    assert_same_trees(Tree().fit(pa.table(X), [1, 2, 3]), Tree().fit(X, [1, 2, 3]))
    labels = pa.table(X.drop_nulls())["x"]
    model = treers.DecisionTreeClassifier().fit([[0], [1]], labels)
    assert model.predict([[0], [1]]).tolist() == ["ash", "elm"]
