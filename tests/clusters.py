"""A cluster of worker processes on loopback, and tables cut into partitions for it."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client
from scipy import sparse


def cluster(workers, **options):
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # The scheduler serves its metrics over HTTP even with no dashboard.
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=workers, threads_per_worker=1, processes=True, **local, **options)


def cut(rows, starts):
    """A Dask collection whose partitions begin at `starts`."""
    bounds = list(itertools.pairwise([*starts, rows.shape[0]]))
    if isinstance(rows, np.ndarray) or sparse.issparse(rows):
        chunks = (tuple(b - a for a, b in bounds), *rows.shape[1:])
        return da.from_array(rows, chunks, asarray=False)
    return dd.from_delayed([dask.delayed(rows.iloc[a:b]) for a, b in bounds], meta=rows.iloc[:0])
