"""Gradient boosting, with each worker holding the bins of its own partitions."""

from contextlib import closing
from itertools import accumulate
from typing import Any

import dask
import numpy as np
from sklearn.base import clone

from .._boosting import GradientBoosting, Job
from .._core import Holder, agree_bins, boost_away, census
from .._dataset import Dataset
from .._parameters import draw_seed
from .._values import Array
from ._cluster import gather, opaque
from ._crew import Crew, Piece
from ._partitions import Partition
from ._reading import Reader, Rows, read

_Census = tuple[Array, Array]


def fit(estimator: GradientBoosting, sets: list[list[Partition]], client: Any) -> None:
    if callable(getattr(estimator, "loss", None)):
        raise ValueError("treers.dask.fit takes the built-in losses, not a function")
    if len(sets) == 1 and estimator._holds_out():
        raise ValueError("early stopping on Dask needs X_val and y_val")
    training = read(client, clone(estimator), sets[0], None)
    every = [
        training,
        *(read(client, clone(estimator), parts, training.reader) for parts in sets[1:]),
    ]
    rows, reader = sum(training.sizes), training.reader
    # It stands for the table, of which it knows only whether any target is not zero.
    data = Dataset("y", np.array([training.any_nonzero]), reader.classes, None, rows)
    data.schema = reader.schema

    def run(plan: str, max_bins: int, show: Any) -> Any:
        bins = agree_bins(plan, _censuses(client, training, max_bins))
        settings = opaque((plan, bins, rows))
        pieces = [
            Piece(_hold, (settings, own, (number, first), *part), size)
            for number, each in enumerate(every)
            for own in [opaque(each.reader)]
            for part, first, size in zip(each.parts, _firsts(each), each.sizes, strict=False)
        ]
        sizes = [(sum(each.sizes), each.reader.top is not None) for each in every]
        with closing(Crew(client, pieces, estimator.n_jobs)) as crew:
            return boost_away(plan, bins, sizes, crew.exchange, show)

    estimator._boost(Job(data, rows, len(sets) > 1, draw_seed(estimator.random_state), None, run))


def _firsts(rows: Rows) -> list[int]:
    return list(accumulate(rows.sizes, initial=0))


def _hold(
    settings: tuple[str, bytes, int], reader: Reader, place: tuple[int, int], *part: Any
) -> Any:
    plan, bins, total = settings
    return Holder(plan, bins, reader.read(*part).rows(), place, total)


def _censuses(client: Any, rows: Rows, max_bins: int) -> list[_Census]:
    """Count each column's values: in a sample of rows, or in all if they are few or levels."""
    reader, total, levels = opaque(rows.reader), sum(rows.sizes), rows.reader.schema.level_counts()
    found: dict[int, _Census] = {}

    def take(columns: list[int], bins: int | None) -> None:
        if columns:
            each = zip(rows.parts, _firsts(rows), strict=False)
            tasks = [
                dask.delayed(_count)(reader, opaque((columns, first, total, bins)), *part)
                for part, first in each
            ]
            found.update(
                zip(columns, map(_merge, zip(*gather(client, tasks), strict=True)), strict=True)
            )

    take([at for at, count in enumerate(levels) if count is None], max_bins)
    take(
        [at for at in range(len(levels)) if at not in found or len(found[at][0]) <= max_bins], None
    )
    return [found[at] for at in range(len(levels))]


def _count(
    reader: Reader, question: tuple[list[int], int, int, int | None], *part: Any
) -> list[_Census]:
    return census(reader.read(*part).table, *question)


def _merge(parts: tuple[_Census, ...]) -> _Census:
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct)).astype(np.uint32)
