"""Untidy tables are read as their owners meant, or refused with the cause."""

import uuid

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import treers
import treers.dask
from samples import KINDS, assert_same_trees, every_classifier, every_kind, small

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
    assert model.trees_[0].value[0] == pytest.approx([0.2, 0.4, 0.4])
    assert exported(model)([1, 7]) == ["(0, 5]", "(5, 10]"]
    with pytest.raises(ValueError, match="y is missing in row 3"):
        model.fit(X, pd.cut(X["x"], [0, 5, 12]))


def test_intervals_are_categories():
    bins = pd.cut([1, 7, 12], [0, 5, 10, 20])
    model = Tree().fit(frame(pd.arrays.IntervalArray(bins)), [1, 2, 3])
    for cells in bins, bins.astype(str):
        assert_array_equal(model.predict(frame(cells)), [1, 2, 3])
    assert exported(model)(bins) == [1, 2, 3]


@pytest.mark.parametrize(
    ("convert", "advice"),
    [(lambda X: dd.from_pandas(X, 1), r"X\.compute\(\)"), (duckdb.from_df, "convert it")],
)
def test_other_frames_are_not_matched_by_position(convert, advice):
    X = pd.DataFrame({"age": [20, 60], "pay": [60, 20]})
    model = Tree().fit(X, [0, 1])
    with pytest.raises(TypeError, match=advice):
        model.predict(convert(X[["pay", "age"]]))
    with pytest.raises(TypeError, match=advice):
        model.fit(convert(X), [0, 1])


def two_columns():
    X = pd.DataFrame(np.random.default_rng(0).integers(6, size=(200, 2)), columns=["a", "b"])
    return X, ((X.a + X.b) % 3 == 0).to_numpy(int)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if hasattr(kind(), "monotonic_cst")])
def test_constraints_in_a_series_are_read_by_name(kind):
    X, y = two_columns()
    expected = small(kind, monotonic_cst=[1, 0]).fit(X, y)
    for signs in pd.Series({"b": 0, "a": 1}), pd.Series({"a": 1}), pd.Series([1, 0]):
        assert_same_trees(small(kind, monotonic_cst=signs).fit(X, y), expected)


@pytest.mark.parametrize("labelled", [dict, pd.Series])
def test_masks_with_labels_are_read_by_name(labelled):
    X, y = two_columns()
    mask, kind = labelled({"b": False, "a": True}), treers.GradientBoostingRegressor
    for given, plain in [
        ({"categorical_features": mask}, {"categorical_features": ["a"]}),
        ({"categorical_features": pd.Series(["a"], [1])}, {"categorical_features": ["a"]}),
        ({"interaction_cst": [mask]}, {"interaction_cst": [["a"]]}),
    ]:
        assert_same_trees(small(kind, **given).fit(X, y), small(kind, **plain).fit(X, y))


@pytest.mark.parametrize(
    "parameters",
    [
        {"monotonic_cst": pd.Series({"a": 1, "c": 0})},
        {"monotonic_cst": pd.Series([1, -1], ["a", "a"])},
        {"monotonic_cst": {"a": 1, 0: -1}},
        {"categorical_features": pd.Series({"b": 0, "a": 1})},
        {"categorical_features": {"b": 0, "a": 1}},
        {"interaction_cst": {("a",): ["b"]}},
        {"class_weight": pd.Series({1: 2.0, 0: 1.0})},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_labels_that_cannot_be_followed_are_refused(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        small(treers.GradientBoostingClassifier, **parameters).fit(*two_columns())


def test_importances_in_a_series_are_drawn_by_name():
    ax = treers.plot_importance(Tree().fit(*two_columns()), pd.Series({"b": 0.9, "a": 0.1}))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]


@pytest.mark.parametrize("convert", [pd.DataFrame, np.array, sparse.csr_array])
def test_a_blank_column_among_numbers_is_unused(convert):
    model = Tree().fit(convert([[1.0, np.nan], [2.0, np.nan], [3.0, 5.0]]), [1, 2, 3], [1, 1, 0])
    for later in [[1, "late"], [2, None]], convert([[1.0, 7.0], [2.0, -7.0]]):
        assert_array_equal(model.predict(later), [1, 2])


def test_a_blank_column_leaves_a_matrix_to_be_read_in_place():
    X = np.array([[1.0, np.nan], [2.0, np.nan]])
    assert Tree().fit(X, [1, 2])._read(X) is X


@every_kind
def test_matching_by_position_is_pointed_out(kind):
    X, y = two_columns()
    named, unnamed = small(kind).fit(X, y), small(kind).fit(X.to_numpy(), y)
    for rows in X.to_numpy(float), X.to_numpy().tolist(), sparse.csr_array(X.to_numpy()):
        with pytest.warns(UserWarning, match=f"not have valid feature names, but {kind.__name__}"):
            assert_array_equal(named.predict(rows), unnamed.predict(rows))
    with pytest.warns(UserWarning, match=f"X has feature names, but {kind.__name__}"):
        assert_array_equal(unnamed.predict(X), named.predict(X))
    numbered = pd.DataFrame(X.to_numpy())
    assert_array_equal(
        small(kind).fit(numbered, y).predict(X.to_numpy()), unnamed.predict(numbered)
    )


@every_classifier
def test_labels_that_are_mostly_distinct_are_pointed_out(kind):
    X = np.arange(30.0)[:, None]
    with pytest.warns(UserWarning, match="number of unique classes is greater than 50%"):
        small(kind).fit(X, np.arange(30) % 16)
    small(kind).fit(X, np.arange(30) % 15).score(X, np.arange(30))
