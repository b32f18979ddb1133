"""Forests and bagging: each worker has the whole table, and grows its share of the trees."""

from typing import Any

import dask
import numpy as np
from dask.sizeof import sizeof
from scipy import sparse
from sklearn.base import clone

from .._core import Model
from .._ensemble import Ensemble
from .._estimator import from_bytes
from .._parameters import draw_seed
from ._cluster import gather, opaque, workers
from ._partitions import Partition

# The table's partitions, their copy in one piece, and its ranks and trees must fit together.
_COPIES = 4


def fit(estimator: Ensemble, parts: list[Partition], client: Any) -> None:
    present = workers(client)
    size = sum(gather(client, [dask.delayed(_size)(part.X) for part in parts]))
    limit = min(worker["memory_limit"] or np.inf for worker in present.values())
    if size * _COPIES > limit:
        raise ValueError(
            f"{type(estimator).__name__} needs the whole table in each worker, and room for it "
            f"{_COPIES} times over, but X takes {size / 1e6:,.0f} MB and a worker may use "
            f"{limit / 1e6:,.0f} MB: take a sample, or use gradient boosting"
        )
    seed, count = draw_seed(estimator.random_state), estimator.n_estimators
    settled = opaque(clone(estimator).set_params(random_state=seed, verbose=False))
    table = [
        None if each[0] is None else dask.delayed(_join)(*each) for each in zip(*parts, strict=True)
    ]
    shares = np.array_split(np.arange(count), min(len(present), count))
    grown = [dask.delayed(_grow)(settled, slice(own[0], own[-1] + 1), *table) for own in shares]
    # Dask would rather leave every task beside the table.
    futures = [
        client.compute(task, workers=[address], allow_other_workers=True)
        for task, address in zip(grown, present, strict=False)
    ]
    (saved,) = gather(client, [dask.delayed(_finish)(settled, futures, *table)])
    estimator._adopt(from_bytes(saved)._fitted)


def _size(part: Any) -> int:
    """Sent to a worker itself, `sizeof` forgets the types that it knows."""
    return int(sizeof(part))


def _join(*parts: Any) -> Any:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(list(parts))


def _grow(estimator: Ensemble, share: slice, *table: Any) -> tuple[bytes, list[float]]:
    prepared = estimator._prepare(*table)
    model, alphas = prepared.training.grow(prepared.seeds[share], None, None)
    return model.to_bytes([], estimator.n_jobs), alphas


def _finish(estimator: Ensemble, grown: list[tuple[bytes, list[float]]], *table: Any) -> bytes:
    first, *others = (Model.from_bytes(data)[0] for data, _ in grown)
    alphas = [alpha for _, own in grown for alpha in own]
    estimator = clone(estimator)
    return estimator._finish(estimator._prepare(*table), first.joined(others), alphas)._to_bytes()
