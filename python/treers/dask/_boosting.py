"""Gradient boosting, with each worker holding the bins of its own partitions."""

from contextlib import closing
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import numpy as np
from sklearn.base import clone

from .._boosting import GradientBoosting, Job
from .._core import Binning, Holder, agree_bins, boost_away, census
from .._dataset import Dataset
from .._parameters import draw_seed
from ._cluster import Lease, gather, opaque
from ._crew import Crew, Piece
from ._partitions import Partition
from ._reading import Reader, Rows, read


def fit(estimator: GradientBoosting, sets: list[list[Partition]], lease: Lease) -> None:
    client = lease.client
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
    estimator._check_any_nonzero(training.any_nonzero)
    data = Dataset("y", np.zeros(0), reader.classes, None, rows)
    data.schema = reader.schema

    def run(plan: str, show: Any) -> Any:
        binning = agree_bins(plan, rows, partial(_censuses, client, training))
        settings = opaque((plan, binning))
        pieces = [
            Piece(_hold, (settings, own, (number, first), *part), size)
            for number, each in enumerate(every)
            for own in [opaque(each.reader)]
            for part, first, size in zip(each.parts, _firsts(each), each.sizes, strict=False)
        ]
        sizes = [(sum(each.sizes), each.reader.top is not None) for each in every]
        with closing(Crew(lease, pieces, estimator.n_jobs)) as crew:
            return boost_away(plan, binning, sizes, crew.exchange, show)

    estimator._boost(Job(data, rows, len(sets) > 1, draw_seed(estimator.random_state), None, run))


def _firsts(rows: Rows) -> list[int]:
    return list(accumulate(rows.sizes, initial=0))


def _hold(
    settings: tuple[str, Binning], reader: Reader, place: tuple[int, int], *part: Any
) -> Holder:
    return Holder(*settings, reader.read(*part).rows(), place)


def _censuses(client: Any, rows: Rows, columns: list[int], max_bins: int | None) -> list[bytes]:
    """Have each partition count some columns' values."""
    question = opaque((rows.reader, columns, sum(rows.sizes), max_bins))
    each = zip(_firsts(rows), rows.parts, strict=False)
    return gather(client, [dask.delayed(_count)(question, first, *part) for first, part in each])


def _count(question: tuple[Reader, list[int], int, int | None], first: int, *part: Any) -> bytes:
    reader, columns, total, max_bins = question
    return census(reader.read(*part).table, columns, first, total, max_bins)
