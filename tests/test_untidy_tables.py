"""Untidy tables are read as their owners meant, or refused with the cause."""

import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal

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


def test_the_least_and_greatest_times():
    dates = [pd.Timestamp.min, pd.Timestamp("2020-01-01"), pd.Timestamp.max]
    spans = [pd.Timedelta.min, pd.Timedelta(0), pd.Timedelta.max]
    for cells in dates, spans, [date.tz_localize("UTC") for date in dates]:
        X = frame(cells)
        for table in X, X.astype(object), pa.table(X), pl.from_pandas(X):
            model = Tree(max_depth=1).fit(table, [0, 1, 1])
            assert -4.7e9 < model.trees_[0].threshold[0] < -3.8e9
            assert_array_equal(model.predict(X), [0, 1, 1])
        assert exported(model)(cells) == [0, 1, 1]


def test_uuids_are_text():
    ids = [uuid.UUID(int=2**127 + 1), None, uuid.UUID(int=7)]
    table = pa.table({"x": pa.array([each and each.bytes for each in ids], pa.uuid())})
    expected = Tree().fit(frame([each and str(each) for each in ids]), [1, 2, 3])
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype), frame(ids):
        assert_same_trees(Tree().fit(X, [1, 2, 3]), expected)
    assert exported(expected)(ids) == [1, 2, 3]
    with pytest.raises(ValueError, match="y holds UUIDs"):
        treers.DecisionTreeClassifier().fit([[0], [1]], ids[::2])


def test_the_bins_of_cut_are_labels():
    X = frame([1, 7, 12, 15])
    y = pd.cut(X["x"], [0, 5, 10, 20])
    model = treers.DecisionTreeClassifier(class_weight={y[1]: 2}).fit(X, y)
    assert model.classes_.tolist() == y.cat.categories.tolist()
    assert (model.predict(X) == y).all()
    assert model.score(X, y) == 1
    assert_array_equal(model.trees_[0].value[0], [0.2, 0.4, 0.4])
    assert exported(model)([1, 7]) == ["(0, 5]", "(5, 10]"]
    with pytest.raises(ValueError, match="y is missing in row 3"):
        model.fit(X, pd.cut(X["x"], [0, 5, 12]))


def test_intervals_are_categories():
    bins = pd.cut([1, 7, 12], [0, 5, 10, 20])
    model = Tree().fit(frame(pd.arrays.IntervalArray(bins)), [1, 2, 3])
    for cells in bins, bins.astype(str):
        assert_array_equal(model.predict(frame(cells)), [1, 2, 3])
    assert exported(model)(bins) == [1, 2, 3]
