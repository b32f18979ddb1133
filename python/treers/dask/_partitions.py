"""Dask collections as a list of partitions, which only workers ever open."""

from typing import Any, NamedTuple

import dask
import dask.array


class Partition(NamedTuple):
    """Delayed rows, their targets, and their weights or None."""

    X: Any
    y: Any
    weights: Any


def partitions(X: Any, y: Any, weights: Any, suffix: str) -> list[Partition]:
    given = {f"X{suffix}": X, f"y{suffix}": y} | (
        {} if weights is None else {f"sample_weight{suffix}": weights}
    )
    for name, each in given.items():
        if not (dask.is_dask_collection(each) and hasattr(each, "to_delayed")):
            raise TypeError(
                f"{name} must be a Dask array, data frame or series, not a {type(each).__name__}"
            )
    if X.ndim != 2:
        raise ValueError(f"X{suffix} must be a table of rows and columns")
    pieces = {name: _pieces(each, X) for name, each in given.items()}
    if len({len(each) for each in pieces.values()}) > 1:
        counts = ", ".join(f"{name} has {len(each)}" for name, each in pieces.items())
        raise ValueError(
            f"the partitions must match, but {counts}: take them all from one frame, or persist it"
        )
    return [Partition(*[*parts, None][:3]) for parts in zip(*pieces.values(), strict=True)]


def _pieces(collection: Any, X: Any) -> list[Any]:
    if not isinstance(collection, dask.array.Array):
        # Optimising in full would join files, and more of them for y than for X.
        return list(collection.simplify().to_delayed(optimize_graph=False))
    chunks: dict[int, Any] = {1: -1} if collection.numblocks[1:] > (1,) else {}
    # Sizes that are not known are NaN, and equal nothing.
    if isinstance(X, dask.array.Array) and collection.shape[0] - X.shape[0] == 0:
        chunks[0] = X.chunks[0]
    differs = any(collection.chunks[axis] != wanted for axis, wanted in chunks.items())
    return list((collection.rechunk(chunks) if differs else collection).to_delayed().ravel())
