"""Options, and the table that follows a run."""

import itertools
import math
import statistics

import pytest

import measure
import tables

ROWS, NOTES = [], []


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="small samples of every table")
    parser.addoption("--trees", type=int, help="trees in a forest (default: 20, or 5 if quick)")


def pytest_configure(config):
    # The table below replaces pytest-benchmark's, which has no ratios, loss or memory.
    config.option.benchmark_quiet = True


@pytest.fixture(scope="session")
def quick(request):
    return request.config.option.quick


@pytest.fixture(scope="session", params=tables.NAMES)
def name(request):
    return request.param


@pytest.fixture
def table(name, quick):
    whole = tables.load(name)
    return whole.head(2_000 if name == "fashion" else 8_000, 5_000) if quick else whole


@pytest.fixture(scope="session")
def fitted(name):
    """Keep a contender's model from its fit for its predictions, which come next."""
    latest = {}

    def get(contender, fit):
        key = type(contender), contender.threads
        if key not in latest:
            latest.clear()
            latest[key] = fit()
        return latest[key]

    return get


@pytest.fixture
def note():
    """Add a line to the summary. With `-s` it also shows at once."""

    def add(line):
        print(line, flush=True)
        NOTES.append(line)

    return add


@pytest.fixture
def record(benchmark, name, quick):
    """Benchmark a call as one row of the table. Return its result, and the row for more facts."""

    def run(work, library, threads, call):
        benchmark.group = f"{work}, {name}, {threads} threads"
        result = measure.run(benchmark, call, 0.1 if quick else 1.2)
        row = benchmark.extra_info
        row.update(work=work, table=name, threads=threads, library=library)
        row["seconds"] = benchmark.stats.stats.min
        ROWS.append(row)
        return result, row

    return run


def pytest_terminal_summary(terminalreporter):
    def case(row):
        return row["work"], row["threads"], tables.NAMES.index(row["table"])

    def cell(row, key, unit, digits):
        return " " * 10 if row.get(key) is None else f"{row[key] / unit:10.{digits}}"

    write, ratios = terminalreporter.write_line, {}
    for (work, threads), rows in itertools.groupby(
        sorted(ROWS, key=case), lambda row: case(row)[:2]
    ):
        rows = list(rows)
        ours = {row["table"]: row["seconds"] for row in rows if row["library"] == "treers"}
        titles = "ms", "x treers", "loss", "peak MB", "held MB", "saved MB"
        write(
            f"\n{f'{work}, {threads} thread(s)':<34}" + "".join(f"{title:>10}" for title in titles)
        )
        for row in rows:
            row["ratio"] = row["seconds"] / ours.get(row["table"], math.nan)
            if row["table"] in tables.HEADLINE and row["library"] != "treers":
                ratios.setdefault((work, threads, row["library"]), []).append(row["ratio"])
            cells = [cell(row, "seconds", 1e-3, "3f"), cell(row, "ratio", 1, "1f")]
            cells += [cell(row, "loss", 1, "5g")]
            cells += [cell(row, key, 1e6, "1f") for key in ("peak", "held", "saved")]
            write(f"{row['table']:<12}{row['library']:<22}" + "".join(cells))
    write("\nGeometric mean of time over treers' time, on the headline tables:")
    for (work, threads, library), each in ratios.items():
        write(f"{work:<20}{threads} thread(s)  {library:<22}{statistics.geometric_mean(each):8.1f}")
    write("\n".join(["", *NOTES]))
