"""Dates and numbers that came as text are parsed, or refused with the cause."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import treers
import treers.dask
from clusters import cluster, cut
from columns import AMOUNTS, DAYS, ISO_DAYS, TEXT_CONTAINERS, every_container, exported, frame
from samples import assert_same_trees, every_kind, small, target_for

Tree = treers.DecisionTreeRegressor

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fit_text(cells, convert=frame, **parameters):
    return Tree(**parameters).fit(convert(cells), np.arange(len(cells)))


def is_categories(model):
    return bool(model.trees_[0].subsets)


@every_kind
def test_iso_text_gives_the_model_of_parsed_dates(kind):
    y = target_for(kind, np.arange(120.0))
    expected, model = small(kind).fit(frame(DAYS), y), small(kind).fit(frame(ISO_DAYS), y)
    assert treers.export_text(model) == treers.export_text(expected)
    later = frame(["2023-01-01", "2024-02-15 12:00", "2030-01-01"])
    parsed = frame(pd.to_datetime(later.x, format="ISO8601"))
    assert_array_equal(model.predict_raw(parsed), expected.predict_raw(later))


@every_container
@pytest.mark.parametrize("rows", [60, 1200])
def test_iso_text_with_gaps_in_any_container(convert, rows):
    times = pd.Series(pd.date_range("2024-01-01", periods=rows, freq="100min"))
    cells = times.astype(str).tolist()
    cells[:4], times[:4] = [None, "", "  ", "NaT"], pd.NaT
    model = fit_text(cells, convert)
    assert_same_trees(model, fit_text(times))
    assert_array_equal(model.predict(convert(cells)), [1.5] * 4 + [*range(4, rows)])
    assert model.predict(convert([""])) == 1.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("zoned", [False, True])
def test_any_iso_spelling_gives_the_bits_that_pandas_does(seed, zoned):
    random, cells = np.random.default_rng(seed), []
    for ticks in random.integers(-(2**62), 2**62, 200):
        text = str(np.datetime64(int(ticks), "ns")).replace("T", random.choice(["T", " "]))
        text = text[: random.choice([13, 16, 19, 21, 23, 26, 29] + [10] * (not zoned))]
        cells.append(text + zoned * random.choice(["Z", "+00:00", "+05:30", "-0800", "-03"]))
    parsed = frame(pd.to_datetime(cells, format="ISO8601", utc=zoned))
    model = fit_text(cells)
    assert_array_equal(model._read(frame(cells)), model._read(parsed))
    module = {}
    exec(treers.to_python(model), module)
    for given in cells, parsed.x:
        assert [module["_read"]({"x": cell})["x"] for cell in given] == [*model._read(parsed)[0]]


@pytest.mark.parametrize(
    "cell",
    [
        "?",
        "soon",
        "03/01/2024",
        "2023-02-29",
        "2024-13-01",
        "2024-04-00",
        "0000-01-01",
        "2024-03-01 24:30",
        "2024-03-01 09:60",
        "2024-03-01T09:30+25:00",
        "2024-03-01T09:30Z",
        "२०२४-03-01",
    ],
)
def test_a_bad_cell_among_dates_is_named(cell):
    named = f"column 'x'.*{re.escape(repr(cell))}"
    with pytest.raises(ValueError, match=named):
        fit_text([*ISO_DAYS, cell])
    for model in fit_text(ISO_DAYS), fit_text(DAYS):
        with pytest.raises(ValueError, match=named):
            model.predict(frame([ISO_DAYS[0], cell]))
        with pytest.raises(ValueError, match=re.escape(repr(cell))):
            exported(model)([cell])


def test_a_row_of_weight_zero_may_hold_anything():
    weights = [0] + [1] * 120
    model = Tree().fit(frame(["?", *ISO_DAYS]), np.arange(-1, 120), weights)
    assert_same_trees(model, fit_text(DAYS))


def test_a_bad_date_in_a_held_out_row_is_named():
    for at in range(0, 120, 15):
        cells = [*ISO_DAYS[:at], "?", *ISO_DAYS[at:]]
        model = small(
            treers.GradientBoostingRegressor, early_stopping=True, validation_fraction=0.5
        )
        with pytest.raises(ValueError, match=r"column 'x'.*'\?'"):
            model.fit(frame(cells), np.arange(121))


def test_dates_that_are_categories_take_iso_text():
    model = fit_text(DAYS[:3], categorical_features=["x"])
    assert_array_equal(model.predict(frame(pd.Categorical(ISO_DAYS[:3]))), [0, 1, 2])
    assert exported(model)(ISO_DAYS[:3]) == [0, 1, 2]


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


UNPARSED = {
    **{
        form: DAYS.strftime(form).tolist()
        for form in (
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d/%m/%y %H:%M",
            "%Y/%m/%d",
            "%d %b %Y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%a %b %d %H:%M:%S %Y",
            "%Y-%m-%d %I:%M %p",
            "%Y%m%d",
            "%Y_%m_%d",
            "%G-W%V-%u",
        )
    },
    **{
        form: [form.format(amount) for amount in AMOUNTS]
        for form in (
            "{}",
            "{:.0f}",
            "{:,.2f}",
            "${:,.0f}",
            "{:.0f}%",
            "({:.2f})",
            "{:.0f}kg",
            "{:e}",
            "{:.1f}K",
            "{:.0f} sqft",
            "<{:.3f}",
        )
    },
    "decimal commas": [european(f"{amount:,.2f} €") for amount in AMOUNTS],
    "months": pd.period_range("2015", periods=60, freq="M").astype(str).tolist(),
    "times": pd.date_range("2024", periods=400, freq="61s").strftime("%H:%M:%S").tolist(),
    "a quarter in words": [*map(str, AMOUNTS[:90]), *(f"under {at}" for at in range(30))],
    "a short table": [str(amount) for amount in AMOUNTS[:20]],
}


@pytest.mark.parametrize("cells", UNPARSED.values(), ids=UNPARSED)
def test_other_dates_and_numbers_in_text_are_refused(cells):
    for convert in TEXT_CONTAINERS.values():
        with pytest.raises(ValueError, match=r"column (0|'x') .* pd\..*categorical_feat") as error:
            fit_text(cells, convert)
        assert any(repr(cell) in str(error.value) for cell in cells)


@pytest.mark.parametrize(
    ("numbers", "marker"),
    [(AMOUNTS, marker) for marker in ("?", "NA", "#N/A", "-", " ", "#DIV/0!", "pending", "<5")]
    + [([*range(20)] * 6, "?"), (range(100), "about 12"), (AMOUNTS, "12O.5"), (AMOUNTS, "x12")],
)
def test_the_cell_that_made_numbers_text_is_named(numbers, marker):
    with pytest.raises(
        ValueError, match=f"'x' holds numbers.*{re.escape(repr(marker))}.*na_values"
    ):
        fit_text([*map(str, numbers), marker])


CATEGORIES = {
    "postcodes": [f"{code:05}" for code in range(2139, 99999, 900)],
    "one code among numbers": [*map(str, range(100)), "A7"],
    "seats": [f"{row}{seat}" for row in range(1, 30) for seat in "ABK"],
    "numbered ids": [str(at) for at in range(100)],
    "five-digit codes": [str(10_001 + 97 * at) for at in range(100)],
    "long ids": [str(2**60 + at) for at in range(100)],
    "children": ["1", "2", "3", "4+"],
    "cylinders": ["4", "5", "6", "8"],
    "ratings with gaps": [*map(str, range(1, 11)), "?"],
    "hours": [*map(str, range(24))],
    "years of service": [*map(str, range(20)), "20+"],
    "ranges": [f"{low}-{low + 4}" for low in range(0, 200, 5)],
    "versions": [f"{a}.{b}.{c}" for a in (1, 2) for b in range(5) for c in range(12)],
    "short versions": [f"{a}.{b}" for a in (1, 2, 3) for b in range(14)],
    "times": [f"{hour:02}:{minute}" for hour in range(24) for minute in ("00", "30")],
    "addresses": [f"10.0.{at}.1" for at in range(100)],
    "part numbers": [f"{1000 + at}-{50 + at}-77" for at in range(40)],
    "a few dates and a word": ["2023-01-01", "2024-01-01", "never"],
    "a few prices": ["$5", "$10", "$20"],
    "gap markers": ["", "?"],
}


@pytest.mark.parametrize("cells", CATEGORIES.values(), ids=CATEGORIES)
def test_codes_and_few_levels_stay_categories(cells):
    y = np.tile(np.arange(len(cells)) % 2, 5)
    model = Tree().fit(frame(cells * 5), y)
    assert is_categories(model)
    assert_array_equal(model.predict(frame(cells * 5)), y)


@pytest.mark.parametrize("cells", [ISO_DAYS, UNPARSED["%m/%d/%Y"], UNPARSED["{:,.2f}"]])
def test_declared_categories_are_not_parsed(cells):
    cells = [*cells, "?"] * 2
    assert is_categories(fit_text(cells, categorical_features=["x"]))
    assert is_categories(fit_text(pd.Categorical(cells)))
    assert is_categories(fit_text(pl.Series(cells, dtype=pl.Categorical), pl.DataFrame))


@pytest.fixture(scope="module")
def client():
    with cluster(1) as client:
        yield client


def outcome(fit):
    try:
        model = fit()
    except ValueError as error:
        return str(error)
    return model._fitted.schema, treers.export_text(model)


PARTITIONED = {
    "dates": frame(ISO_DAYS),
    "dates after blanks": frame([""] * 30 + ISO_DAYS),
    "dates after gaps": frame([None] * 30 + ISO_DAYS),
    "dates after a marker": frame(["?", *ISO_DAYS]),
    "words after dates": frame(ISO_DAYS[:30] + [f"lot {at % 50}" for at in range(100)]),
    "amounts": frame([str(amount) for amount in AMOUNTS]),
    "numbers after a code": frame(["A7", *map(str, range(100))]),
    "hours": frame([str(hour % 24) for hour in range(120)]),
    "a saved index": pd.DataFrame({"Unnamed: 0": range(120), "x": np.arange(120) // 50}),
    "no heading": pd.DataFrame({"Unnamed: 0": np.arange(120) % 40, "x": 1}),
}


@pytest.mark.parametrize("X", PARTITIONED.values(), ids=PARTITIONED)
def test_partitions_are_read_as_the_whole_table(client, X):
    y = pd.Series(np.arange(len(X)), dtype=float)
    model = small(treers.GradientBoostingRegressor, n_estimators=1, min_samples_leaf=2)
    starts = [0, 1, 10, 30]
    away = outcome(lambda: treers.dask.fit(clone(model), cut(X, starts), cut(y, starts), client))
    assert away == outcome(lambda: model.fit(X, y))
