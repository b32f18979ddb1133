"""`X`, `y` and their weights, read together for a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._containers import Table, open_container
from ._schema import Schema
from ._target import read_labels, read_values, read_weights, rescale, weigh_classes
from ._values import Array, Floats


@dataclass
class Dataset:
    """The rows of positive weight. Those of weight zero leave no trace, as if absent."""

    schema: Schema
    table: Table
    target: Array
    classes: Array | None
    weights: Floats | None
    # The caller's number of rows, and which of them are here, unless all are.
    given_rows: int
    kept: Array | None


def read_dataset(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    classify: bool,
    class_weights: list[Any],
    categorical: Any,
    known: tuple[Schema, Array | None] | None = None,
) -> Dataset:
    """Read the arguments of `fit`, with the schema and classes `known` from an earlier one."""
    container = open_container(X)
    rows = container.shape[0]
    for size, what in zip(container.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {what}(s) (shape={container.shape}) while a minimum of 1 is required."
            )
    target, classes = read_labels(y, rows) if classify else (read_values(y, "y", rows), None)
    weights = read_weights(sample_weight, rows)

    kept = None
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        target, weights = target[kept], weights[kept]
        if classes is not None:
            present, labels = np.unique(target.astype(np.intp), return_inverse=True)
            target, classes = labels.astype(np.uint32), classes[present]
    if known is not None and known[1] is not None and classes is not None:
        target, classes = _recode(target, classes, known[1]), known[1]

    if classes is not None and class_weights:
        factors = np.prod([weigh_classes(each, target, classes) for each in class_weights], axis=0)
        weights = factors[target] * (1 if weights is None else weights / weights.max())
        if not weights.any():
            raise ValueError("class_weight leaves every row with a weight of zero")
        if not weights.all():
            left = np.flatnonzero(weights)
            target, weights, kept = (
                target[left],
                weights[left],
                left if kept is None else kept[left],
            )

    if known is None:
        schema, table = Schema.learn(container, categorical, kept)
    else:
        schema, table = known[0], known[0].encode(container, "warm_start", kept, by_column=True)
    weights = None if weights is None else rescale(weights)
    return Dataset(schema, table, target, classes, weights, rows, kept)


def _recode(labels: Array, classes: Array, known: Array) -> Array:
    positions = {label: at for at, label in enumerate(known)}
    if new := [label for label in classes if label not in positions]:
        raise ValueError(f"warm_start cannot add classes, but y has {np.array(new).tolist()}")
    return np.array([positions[label] for label in classes], np.uint32)[labels]
