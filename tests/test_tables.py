"""The same values give the same model in any container, and ambiguity is named."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import treers
from samples import assert_same_trees, every_kind, mixed_frame, random_table, small, target_for

Tree = treers.DecisionTreeRegressor

# These tests pass frames and arrays to the same model on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:X .* feature names")


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def with_repeated_entries(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape)


NUMERIC = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "column-major": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=7), mask=np.isnan(X)),
    "objects": lambda X: X.astype(object),
    "lists": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "pandas on Arrow": lambda X: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    "Polars": lambda X: pl.DataFrame(X, orient="row").fill_nan(None),
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
    "repeated entries": with_repeated_entries,
}


@every_kind
@pytest.mark.parametrize("categorical", [[], [1]])
def test_containers_of_numbers(kind, categorical):
    X, y = random_table(0, 200, 4, gaps=0.1)
    X, y = np.round(X * 2), target_for(kind, y)
    expected = small(kind, categorical_features=categorical).fit(X, y)
    for name, convert in NUMERIC.items():
        model = small(kind, categorical_features=categorical).fit(convert(X), y)
        assert_same_trees(model, expected)
        assert_array_equal(model.predict_raw(convert(X)), expected.predict_raw(X), err_msg=name)


def chunked(frame):
    pieces = [pa.Table.from_pandas(part, preserve_index=False) for part in (frame[:90], frame[90:])]
    encoded = [piece.set_column(3, "wood", piece["wood"].dictionary_encode()) for piece in pieces]
    return pa.concat_tables(encoded)


MIXED = {
    "objects": lambda X: X.astype(object),
    "array": lambda X: X.to_numpy(),
    "lists": lambda X: X.to_numpy().tolist(),
    "categories": lambda X: X.astype({"wood": pd.CategoricalDtype(["yew", "oak", "elm", "ash"])}),
    "nullable": lambda X: X.convert_dtypes(),
    "on Arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "seconds": lambda X: X.astype({"day": "M8[s]"}),
    "dates": lambda X: X.assign(day=X.day.dt.date),
    "ISO text": lambda X: X.astype({"day": str}),
    "periods": lambda X: X.assign(day=X.day.dt.to_period("D")),
    "shuffled index": lambda X: X.set_axis(np.random.default_rng(0).permutation(len(X))),
    "Polars": pl.from_pandas,
    "Polars categories": lambda X: pl.from_pandas(X).cast({"wood": pl.Categorical, "day": pl.Date}),
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "chunked Arrow": chunked,
}


@pytest.mark.parametrize("convert", MIXED.values(), ids=MIXED)
def test_containers_of_mixed_columns(convert):
    X, y = mixed_frame(Tree)
    expected, model = Tree().fit(X, y), Tree().fit(convert(X), y)
    assert_same_trees(model, expected)
    assert_array_equal(expected.predict(convert(X)), model.predict(X))
    assert_array_equal(expected.predict(convert(X)[:1]), model.predict(X)[:1])


@pytest.mark.parametrize(
    "cells",
    [
        [True, None, False],
        [7, None, 3],
        [Decimal("1.5"), None, Decimal("0.5")],
        [dt.timedelta(milliseconds=1), None, dt.timedelta(0)],
        [dt.time(9, 30), None, dt.time(9)],
        [dt.datetime(2020, 1, 1, hour, tzinfo=dt.UTC) if hour else None for hour in (2, 0, 1)],
    ],
    ids=str,
)
def test_other_types_are_numbers(cells):
    frame = pd.DataFrame({"x": cells})
    tables = frame, frame.convert_dtypes(), pl.DataFrame({"x": cells}), pa.table({"x": cells})
    expected = Tree().fit([[cell] for cell in cells], [1, 2, 3])
    assert not expected.trees_[0].subsets
    for X in tables:
        assert_same_trees(Tree().fit(X, [1, 2, 3]), expected)
        assert_array_equal(expected.predict(X), [1, 2, 3])


def test_time_zones_name_the_same_instant():
    X = pd.DataFrame({"at": pd.date_range("2020", periods=5, freq="h", tz="UTC")})
    model = Tree().fit(X, range(5))
    assert_array_equal(model.predict(X.assign(at=X["at"].dt.tz_convert("+09:00"))), range(5))
    with pytest.raises(ValueError, match="'at' held dates with a time zone"):
        model.predict(X.assign(at=X["at"].dt.tz_localize(None)))


def test_ordered_categories_keep_their_order():
    order, cells = ["low", "mid", "high"], ["low", "mid", "high", None]
    frame = pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)})
    for X in frame, pa.table(frame), pl.DataFrame({"x": cells}, schema={"x": pl.Enum(order)}):
        model = Tree(max_depth=1).fit(X, [0, 10, 1, 10])
        assert model.trees_[0].threshold[0] == 0.5
        assert_array_equal(model.predict([["high"], ["new"], ["low"]]), [7, 7, 0])


def test_empty_columns():
    X = pd.DataFrame({"x": [1, 2], "wood": ["ash", "elm"], "nothing": [None, None]})
    for convert in (pd.DataFrame, pl.from_pandas, pa.table):
        model = Tree().fit(convert(X), [1, 2])
        assert_array_equal(model.predict(convert(X.assign(nothing="text", wood=np.nan))), [1, 2])
        assert_array_equal(model.predict(convert(X.astype({"wood": "string"})[:0])), [])
    blank = pl.DataFrame({"x": [2], "wood": [None], "nothing": [None]}).cast({"wood": pl.String})
    assert_array_equal(model.predict(blank), [2])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_are_matched_by_name(convert):
    model = Tree().fit(convert({"age": [20, 60], "pay": [60, 20]}), [0, 1])
    swapped = convert({"note": [[1], [2]], "pay": [60, 20], "age": [20, 60]})
    assert_array_equal(model.predict(swapped), [0, 1])
    with pytest.raises(ValueError, match=r"lacks.*'pay'"):
        model.predict(convert({"age": [20], "wage": [60]}))


def test_integer_names_are_names():
    X = pd.DataFrame([[20, 60], [60, 20]])
    assert_array_equal(Tree().fit(X, [0, 1]).predict(X[[1, 0]]), [0, 1])


def test_duplicate_names_are_refused():
    X = pd.DataFrame([[1, 2]], columns=["age", "age"])
    with pytest.raises(ValueError, match=r"duplicate.*'age'"):
        Tree().fit(X, [0])
    with pytest.raises(ValueError, match=r"duplicate.*'age'"):
        Tree().fit(X.iloc[:, :1], [0]).predict(X)


@pytest.mark.parametrize(("before", "after"), [([1, 2], ["1", "2"]), (["1", "2"], [1, 2])])
@pytest.mark.parametrize("categorical", [[], ["zip"]])
def test_numbers_and_text_are_not_confused(before, after, categorical):
    model = Tree(categorical_features=categorical).fit(pd.DataFrame({"zip": before}), [0, 1])
    with pytest.raises(ValueError, match="column 'zip' held"):
        model.predict(pd.DataFrame({"zip": after}))
    with pytest.raises(ValueError, match="column 'zip' mixes"):
        model.fit(pd.DataFrame({"zip": [before[0], after[1]]}), [0, 1])


@pytest.mark.parametrize("chosen", [["b"], [1], [-1], [False, True], np.array([False, True])])
def test_ways_to_name_categories(chosen):
    X = pd.DataFrame({"a": 0, "b": [1, 2, 3]})
    assert Tree(categorical_features=chosen).fit(X, [0, 1, 0]).trees_[0].subsets == {0: (2,)}


@pytest.mark.parametrize(
    "y",
    [
        ["no", "yes"],
        np.array([b"no", b"yes"]),
        np.array([False, True]),
        np.array([-3, 2**62 + 1]),
        np.array([1, 200], np.uint8),
        np.array([1.0, 2.0], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        pd.Series([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        pd.Series(["yes", "no"], dtype="category"),
        pd.Series([4, 2], dtype="Int64"),
        pl.Series(["yes", "no"]),
        pa.chunked_array([["yes"], ["no"]]),
    ],
    ids=str,
)
def test_labels_come_back_in_their_own_type(y, tmp_path):
    treers.DecisionTreeClassifier().fit([[0], [1]], y).save(tmp_path / "model")
    predicted = treers.load(tmp_path / "model").predict([[0], [1]])
    assert_array_equal(predicted, np.asarray(y), strict=True)


@every_kind
def test_inputs_are_left_as_they_were(kind, tmp_path):
    X, y = random_table(0, gaps=0.1)
    y, weights = target_for(kind, y), np.arange(300.0) % 3
    np.save(tmp_path / "X.npy", X)
    views = np.load(tmp_path / "X.npy", mmap_mode="r"), y.repeat(2)[::2], weights.copy()
    assert_same_trees(small(kind).fit(*views), small(kind).fit(X, y, weights))
    for view, original in zip(views, (X, y, weights), strict=True):
        assert_array_equal(view, original)
    assert [view.flags.writeable for view in views] == [False, True, True]
    matrix = with_repeated_entries(X)
    stored = matrix.nnz
    small(kind).fit(matrix, y).predict(matrix)
    assert matrix.nnz == stored


def test_awkward_columns_of_arrow_and_polars():
    words = ["a", None, "b"]
    chunks = [
        pa.array(part).dictionary_encode(null_encoding="encode") for part in (words[:2], ["b"])
    ]
    for X in (
        pa.table({"x": pa.chunked_array(chunks)}),
        pa.table(pl.DataFrame({"x": words})),
        pl.DataFrame({"^x$": words}),
        pl.DataFrame({"x": [1, None, 2]}, schema={"x": pl.Int128}),
    ):
        model = Tree().fit(X, [1, 2, 3])
        assert_array_equal(model.predict(X), [1, 2, 3])
        assert len(model.predict(X[:0])) == 0


def test_a_null_in_a_dictionary_of_labels_is_missing():
    y = pa.chunked_array([pa.array(["a", None]).dictionary_encode()])
    with pytest.raises(ValueError, match="y is missing in row 1"):
        treers.DecisionTreeClassifier().fit([[0], [1]], y)


def test_labels_that_numpy_would_change():
    zoned = [dt.datetime(2020, 1, day, tzinfo=dt.UTC) for day in (1, 2, 3)]
    for y in [2**63, -1, 2**63 + 1], pl.Series(zoned):
        model = treers.DecisionTreeClassifier().fit([[0], [1], [2]], y)
        assert model.predict([[0], [1], [2]]).tolist() == list(y)
