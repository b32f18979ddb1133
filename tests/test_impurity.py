import numpy as np
import pytest

import treers


def test_known_values():
    assert treers.gini([1, 1]) == 0.5
    assert treers.gini([1, 9]) == pytest.approx(0.18, abs=1e-16)
    assert treers.entropy([9, 5]) == pytest.approx(0.940, abs=5e-4)
    assert treers.gini([0, 4]) == treers.entropy([0, 4]) == treers.entropy([]) == 0
    assert treers.gain_ratio(["a", "a"], [0, 1]) == 0


@pytest.mark.parametrize("seed", range(10))
def test_gain_is_the_divergence_from_independence(seed):
    random = np.random.default_rng(seed)
    x = random.integers(4, size=200)
    y = (x + random.integers(3, size=200)) % 5
    joint = np.histogram2d(x, y, [np.arange(5), np.arange(6)])[0] / 200
    apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    divergence = joint[joint > 0] @ np.log2(joint[joint > 0] / apart[joint > 0])
    assert treers.information_gain(x, y) == pytest.approx(divergence)
    assert treers.gain_ratio(x, y) == pytest.approx(divergence / treers.entropy(np.bincount(x)))
    within = sum(np.mean(x == branch) * y[x == branch].var() for branch in range(4))
    assert treers.variance_reduction(x, y + 1e9) == pytest.approx(y.var() - within, rel=1e-5)


def test_missing_values_are_one_branch():
    assert treers.information_gain([None, np.nan, "a", "a"], [0, 0, 1, 1]) == 1


@pytest.mark.parametrize("counts", [[-1, 2], [np.nan, 1], [[1, 2]], ["a"]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(ValueError, match="counts"):
        treers.gini(counts)
