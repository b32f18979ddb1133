"""Tables as readers of files deliver them give the clean result, or a message with the cause."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import LeaveOneOut, cross_val_predict, train_test_split

import treers

Tree = treers.DecisionTreeRegressor
Y = [0, 1, 2, 3]
LONG = [2**53 + 1, 2**53 + 3, None, 5]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def through(write, read, **options):
    def reader(file):
        written = io.BytesIO()
        getattr(pd.read_csv(file), write)(written, index=False)
        return read(io.BytesIO(written.getvalue()), **options)

    return reader


NULLS = pa.csv.ConvertOptions(strings_can_be_null=True)
READERS = {
    "pandas": pd.read_csv,
    "pandas nullable": lambda file: pd.read_csv(file, dtype_backend="numpy_nullable"),
    "pandas on Arrow": lambda file: pd.read_csv(file, dtype_backend="pyarrow"),
    "pandas Excel": through("to_excel", pd.read_excel),
    "pandas Parquet": through("to_parquet", pd.read_parquet),
    "pandas Parquet on Arrow": through("to_parquet", pd.read_parquet, dtype_backend="pyarrow"),
    "Polars": lambda file: pl.read_csv(file, try_parse_dates=True),
    "Polars Parquet": through("to_parquet", pl.read_parquet),
    "Arrow": lambda file: pa.csv.read_csv(file, convert_options=NULLS),
}
every_reader = pytest.mark.parametrize("reader", READERS.values(), ids=READERS)


def csv(cells):
    return io.BytesIO("".join(["same,x\n", *(f"1,{cell}\n" for cell in cells)]).encode())


def frame(cells):
    return pd.DataFrame({"x": cells})


@every_reader
@pytest.mark.parametrize("categorical", [[], ["x"]])
@pytest.mark.parametrize(
    "cells",
    [
        ["1", "", "4"],
        ["true", "", "false"],
        ["ash", "", "elm"],
        ["2020-01-01", "", "2021-01-01"],
        ["09:30:00", "", "23:00:00"],
        ["2020-01-01T00:00:00+01:00", "", "2020-06-01T00:00:00+02:00"],
    ],
    ids=str,
)
def test_a_file_of_one_row_has_other_dtypes_but_the_same_prediction(reader, categorical, cells):
    model = Tree(categorical_features=categorical).fit(reader(csv(cells)), [0, 1, 2])
    assert [model.predict(reader(csv([cell])))[0] for cell in cells] == [0, 1, 2]


@every_reader
def test_a_change_of_inferred_type_is_explained(reader):
    with pytest.raises(ValueError, match=r"'x' held text.* now holds numbers. Readers infer"):
        Tree().fit(reader(csv(["12", "A7"])), [0, 1]).predict(reader(csv(["12"])))
    with pytest.raises(ValueError, match=r"'x' held numbers.* such as '\?'"):
        Tree().fit(reader(csv([1, 2])), [0, 1]).predict(reader(csv([1.5, "?", 2])))


def test_a_column_that_was_empty_is_not_read():
    model = Tree().fit(frame(Y).assign(note=np.nan), Y)
    assert_array_equal(model.predict(frame(Y).assign(note=[1, "late", [], None])), Y)


def test_long_integers_are_rounded_in_any_container():
    table = pa.table({"x": LONG})
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table):
        assert_array_equal(Tree().fit(X, Y).predict(table.to_pandas()), Y)


def test_long_ids_keep_their_digits_or_are_refused():
    model = Tree(categorical_features=["x"]).fit(frame(pd.array(LONG, "Int64")), Y)
    assert_array_equal(model.predict(frame([cell and Decimal(cell) for cell in LONG])), Y)
    assert_array_equal(model.predict(frame([np.nan, 5])), [2, 3])
    with pytest.raises(ValueError, match=r"'x' holds categories beyond 2\*\*53 as floats"):
        model.predict(frame(LONG))
    with pytest.raises(ValueError, match=r"'x' holds categories beyond 2\*\*53 as floats"):
        model.fit(frame(LONG), Y)


@pytest.mark.parametrize(
    "cells",
    [
        [0, 1, 2, 3],
        [0, 1.5, np.nan, 3],
        ["a", "b", None, "c"],
        np.array(["2020", "2021", "NaT", "2022"], "M8[s]"),
    ],
    ids=str,
)
def test_sparse_columns(cells):
    assert_array_equal(Tree().fit(frame(pd.arrays.SparseArray(cells)), Y).predict(frame(cells)), Y)


def test_periods_are_their_starts():
    months = pd.PeriodIndex(["2020-01", "2020-02", None, "2021-01"], freq="M")
    for cells in months, months.astype(object), pd.Categorical(months):
        assert_array_equal(Tree().fit(frame(cells), Y).predict(frame(months.start_time)), Y)


def test_periods_are_not_labels():
    with pytest.raises(ValueError, match="y holds periods"):
        treers.DecisionTreeClassifier().fit(frame(Y), pd.period_range("2020", periods=4, freq="M"))


def test_mixed_offsets_name_instants():
    texts = "2020-01-01T03:00+05:00", "2020-01-01T00:00Z", "2019-12-31T23:00-02:00"
    cells = [dt.datetime.fromisoformat(text) for text in (*texts, "9999-12-31T23:00-05:00")]
    model = Tree(categorical_features=["x"]).fit(frame(cells), Y)
    assert_array_equal(model.predict(frame(pd.to_datetime(list(texts), utc=True))), Y[:3])
    assert_array_equal(model.predict(frame([pd.Timestamp(text) for text in texts])), Y[:3])


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pa.csv.read_csv])
def test_integer_names_survive_a_file(read):
    X = pd.DataFrame({0: 7, 1: Y})
    for written in X, X[[1, 0]]:
        back = read(io.BytesIO(written.to_csv(index=False).encode()))
        assert_array_equal(Tree().fit(X, Y).predict(back), Y)
        assert_array_equal(Tree().fit(back, Y).predict(X), Y)


def test_a_missing_name_is_shown_beside_the_spare_ones():
    with pytest.raises(ValueError, match=r"lacks.*\['x'\]. Its other columns are \[' x'\]"):
        Tree().fit(frame(Y), Y).predict(pd.DataFrame({" x": Y}))
    with pytest.raises(ValueError, match=r"lacks.*\[0\]$"):
        Tree().fit(pd.DataFrame({0: Y, "0": Y}), Y).predict(pd.DataFrame({"0": Y}))


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        ([("a", "x"), ("a", "y")], ("a", "y")),
        (pd.to_datetime(["2020", "2021"]), pd.Timestamp("2021")),
        ([2020, 2021], 2021),
        ([2020, 2021], 1),
        ([1, 0], "0"),
        ([1, 0], -1),
    ],
    ids=str,
)
def test_names_that_are_not_text(names, chosen):
    X = pd.DataFrame([[0, 1], [0, 2], [0, 3]], columns=pd.Index(names))
    model = Tree(categorical_features=[chosen]).fit(X, [0, 1, 0])
    assert model.trees_[0].subsets == {0: (2,)}
    assert_array_equal(model.predict(X.iloc[:, ::-1]), [0, 1, 0])


def test_an_integer_that_could_be_either_of_two_columns_is_refused():
    with pytest.raises(ValueError, match="one column's position and another's name"):
        Tree(categorical_features=[1]).fit(pd.DataFrame({1: Y, 2: Y}), Y)


def test_what_is_no_table_is_named():
    with pd.read_csv(csv(Y), chunksize=2) as chunks:
        for X in {"x": Y}, chunks:
            with pytest.raises(ValueError, match=f"X is a {type(X).__name__}"):
                Tree().fit(X, Y)


@pytest.mark.parametrize(
    "index",
    [range(4), list("abcd"), [1, "a", 2, "b"], pd.MultiIndex.from_product([["a", "b"], [1, 2]])],
    ids=str,
)
def test_a_shuffled_index_is_pointed_out(index):
    X = frame(Y).set_axis(index)
    y, shuffled = X["x"], X["x"].iloc[[2, 0, 1, 3]]
    with pytest.warns(UserWarning, match="y has the index of X in another order"):
        assert_array_equal(Tree().fit(X, shuffled).predict(X), shuffled)
    with pytest.warns(UserWarning, match="sample_weight has the index of y in another order"):
        Tree().fit(X.to_numpy(), y, shuffled)
    with pytest.warns(UserWarning, match="y_val has the index of X_val in another order"):
        treers.GradientBoostingRegressor(n_estimators=1).fit(X, y, X_val=X, y_val=shuffled)
    assert_array_equal(Tree().fit(X, shuffled.loc[X.index]).predict(X), Y)


def test_indexes_that_agree_or_are_unrelated_pass_in_silence():
    X = frame(range(20))
    X, _, y, _ = train_test_split(X, X["x"], random_state=0)
    for labels in y, y.reset_index(drop=True), y.set_axis(y.index.astype("Int64")):
        assert_array_equal(Tree().fit(X, labels).predict(X), y)


def test_cross_validation_works_after_one_index_is_reset():
    X = frame(Y).iloc[[2, 0, 1, 3]]
    with pytest.warns(UserWarning, match="another order"):
        predicted = cross_val_predict(Tree(), X, X["x"].reset_index(drop=True), cv=LeaveOneOut())
    assert_array_equal(predicted, cross_val_predict(Tree(), X, X["x"], cv=LeaveOneOut()))
