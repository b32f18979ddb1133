"""Forests that split many-levelled categories into subsets, beside forests on ordinal codes."""

import numpy as np
import pytest

import real
import treers
from measure import loss

# Those with a column of more than ten levels.
NAMES = "mlc_churn VerbAgg mn_police ames hotel_rates Males polls hpc_data covid"
TABLES = [source for source in real.TUNED if any(name in source for name in NAMES.split())]


def forest_loss(table, seed):
    kind = treers.RandomForestClassifier if table.classify else treers.RandomForestRegressor
    return loss(table, kind(random_state=seed).fit(table.X, table.y).predict_raw(table.X_test))


def loss_ratio(source):
    splits = enumerate(real.load(source, seed) for seed in range(3))
    losses = [
        [forest_loss(table, seed), forest_loss(table.coded(), seed)] for seed, table in splits
    ]
    return np.divide(*np.mean(losses, axis=0))


def test_subsets_beat_ordinal_codes(capsys, quick):
    if quick:
        pytest.skip("needs whole tables")
    ratios = {source: loss_ratio(source) for source in TABLES}
    ratios["geometric mean"] = np.exp(np.mean(np.log(list(ratios.values()))))
    with capsys.disabled():
        print("\nLoss with subsets over loss with ordinal codes:")
        print("\n".join(f"{source:<36}{ratio:.3f}" for source, ratio in ratios.items()))
    assert ratios["geometric mean"] <= 1
