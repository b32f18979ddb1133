"""ID3, C4.5, PART and C5.0."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import confusion_matrix

import reference
import treers
from samples import QUINLAN, mixed_frame, random_table
from treers import C45Classifier, C50Classifier, ID3Classifier, PARTClassifier

TREES = [ID3Classifier, C45Classifier, C50Classifier]
VARIANTS = [
    *(kind() for kind in QUINLAN),
    C50Classifier(trials=5),
    C50Classifier(rules=True),
    C50Classifier(rules=True, trials=3),
    C50Classifier(winnow=True, soft_thresholds=True, subset=False),
    C50Classifier(costs={(0, 1): 4}, trials=3),
]
every_variant = pytest.mark.parametrize("model", VARIANTS, ids=repr)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    ("kind", "oracle"), [(ID3Classifier, reference.Id3), (C45Classifier, reference.C45)]
)
def test_trees_match_the_reference(kind, oracle, seed):
    X, y = random_table(seed, 400, classes=2 + seed % 3, gaps=0.15 * (seed % 2))
    X[:, :2] = np.clip(np.round(X[:, :2]) + 2, 0, 4)
    weights = np.random.default_rng(seed).uniform(0.2, 2, 300) if seed % 5 == 0 else None
    frame = pd.DataFrame(X).astype(dict.fromkeys([0, 1], pd.CategoricalDtype(np.arange(5.0))))
    model = kind().fit(frame[:300], y[:300], weights)
    expected = oracle({0: 5, 1: 5}).fit(X[:300], y[:300], weights)
    assert model.get_n_leaves() == len(expected.root.leaves())
    np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("levels", [2, 3, 13, 70])
def test_a_long_table_with_gaps_blends_as_the_reference_and_as_single_rows(levels):
    X, y = random_table(levels, 9000, classes=3, gaps=0.2)
    X[:, :2] = np.floor(X[:, :2] * 100) % levels
    frame = pd.DataFrame(X).astype(dict.fromkeys([0, 1], pd.CategoricalDtype(np.arange(levels))))
    model = ID3Classifier(n_jobs=1).fit(frame[:400], y[:400])
    oracle = reference.Id3({0: levels, 1: levels}).fit(X[:400], y[:400])
    found = model.predict_proba(frame)
    np.testing.assert_allclose(found, oracle.predict_proba(X), atol=1e-9)
    for row in range(0, 9000, 300):
        np.testing.assert_array_equal(model.predict_proba(frame[row : row + 1])[0], found[row])


@every_variant
def test_threads_batches_units_and_saving_change_nothing(model):
    X, y = mixed_frame(C50Classifier, rows=6000)
    model = clone(model).set_params(n_jobs=1).fit(X, y)
    expected = model.predict_proba(X[:300])
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    for other in (clone(model).set_params(n_jobs=3).fit(X, y), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict_proba(X[:300]), expected)
    for row in range(20):
        np.testing.assert_array_equal(model.predict_proba(X[row : row + 1])[0], expected[row])
    X = X.assign(a=X.a * 1e-9, b=X.b * 1e12)
    np.testing.assert_allclose(clone(model).fit(X, y).predict_proba(X[:300]), expected, atol=1e-9)


@pytest.mark.parametrize("kind", QUINLAN)
def test_a_missing_value_or_a_new_level_blends_the_branches(kind):
    model = kind().fit([["ash"]] * 30 + [["elm"]] * 10, [0] * 30 + [1] * 10)
    np.testing.assert_allclose(model.predict_raw([[None], ["yew"]]), [[0.75, 0.25]] * 2)


@pytest.mark.parametrize("kind", TREES)
def test_apply_follows_the_heaviest_branch(kind):
    model = kind().fit([["ash"]] * 5 + [["elm"]] * 20 + [["oak"]] * 9, [0] * 5 + [1] * 20 + [2] * 9)
    assert model.apply([[None], ["elm"]]).tolist() == [2, 2]
    assert model.trees_[0].branches == {0: (("ash",), ("elm",), ("oak",))}


@pytest.mark.parametrize("kind", TREES)
def test_a_declared_level_without_rows_predicts_as_its_parent(kind):
    woods = pd.CategoricalDtype(["oak", "yew", "ash"])
    X = pd.DataFrame({"wood": ["ash"] * 30 + ["oak"] * 10}, dtype=woods)
    model = kind().fit(X, [0] * 30 + [1] * 10)
    assert model.predict([["yew"]]).tolist() == [0]
    assert "yew" in sum(model.trees_[0].branches[0], ())


def test_c50_smooths_a_leaf_by_the_prior():
    model = C50Classifier().fit([[1]] * 30 + [[2]] * 10, [0] * 30 + [1] * 10)
    np.testing.assert_allclose(model.predict_proba([[2]]), [[0.75 / 11, 10.25 / 11]])


def test_c50_cuts_ordered_levels_and_groups_others():
    sizes = ["tiny", "small", "big", "huge"]
    X, y = pd.DataFrame({"size": sizes * 20}), [0, 0, 1, 1] * 20
    tree = C50Classifier().fit(X.astype(pd.CategoricalDtype(sizes, ordered=True)), y).trees_[0]
    assert tree.threshold[0] == 1
    assert C50Classifier().fit(X, y).trees_[0].branches == {0: (("big", "huge"), ("small", "tiny"))}


@pytest.mark.parametrize("options", [{}, {"rules": True}, {"trials": 5}], ids=str)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_dearer_error_is_rarer(classes, options):
    X, y = random_table(1, 6000, columns=2, classes=classes)
    errors = []
    for cost in (0.2, 1, 6):
        model = C50Classifier(costs={(0, 1): cost}, **options).fit(X[:3000], y[:3000])
        errors.append(confusion_matrix(y[3000:], model.predict(X[3000:]))[0, 1])
    assert errors[0] > errors[1] > errors[2]


def test_costs_as_a_matrix_have_a_row_for_each_true_class():
    X, y = random_table(1, classes=2)
    models = (C50Classifier(costs=costs).fit(X, y) for costs in ([[0, 9], [1, 0]], {(0, 1): 9}))
    np.testing.assert_array_equal(*(model.predict(X) for model in models))


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ([[0, 1]], "shape"),
        ({(0, 7): 2}, "not a pair of the classes"),
        ([[0, -1], [1, 0]], "not negative"),
        ([[1, 1], [1, 0]], "diagonal"),
    ],
)
def test_bad_costs_are_refused(costs, message):
    with pytest.raises(ValueError, match=message):
        C50Classifier(costs=costs).fit(*random_table(0, classes=2))


def test_winnowing_drops_noise():
    X = np.random.default_rng(0).normal(size=(1000, 20))
    model = C50Classifier(winnow=True).fit(X, X[:, 3] + X[:, 7] > 0)
    assert not model.winnowed_[[3, 7]].any()
    assert model.winnowed_.sum() >= 14
    assert not model.attribute_usage_[model.winnowed_].any()


def test_a_soft_threshold_blends_nearby_values():
    X, y = random_table(0, 2000, columns=1, classes=2)
    model = C50Classifier(soft_thresholds=True, min_cases=600).fit(X + np.cos(X), y)
    tree = model.trees_[0]
    (low, high), cut, (left, right) = tree.soft_bounds[0], tree.threshold[0], tree.value[1:3]
    shares = model.predict_raw([[low], [(cut + high) / 2], [high]])
    np.testing.assert_allclose(shares, [left, 0.25 * left + 0.75 * right, right])


@pytest.mark.parametrize(("rules", "second"), [(False, 62.5), (True, 25)])
def test_attribute_usage_counts_rows_in_which_a_column_is_known_and_tested(rules, second):
    X = [
        [0, 0, 5],
        [0, 1, 5],
        [1, 0, 5],
        [1, 0, 5],
        [1, 0, 5],
        [1, 1, 5],
        [1, 1, 5],
        [0, 1, 5],
    ] * 20
    model = C50Classifier(rules=rules).fit(X, [0, 0, 1, 1, 1, 2, 2, 0] * 20)
    assert model.attribute_usage_.tolist() == [100, second, 0]


def test_boosting_helps_and_stops_when_it_is_perfect():
    X = np.random.default_rng(0).normal(size=(4000, 5))
    y = X.sum(axis=1) > 0
    one, ten = (C50Classifier(trials=trials).fit(X[:2000], y[:2000]) for trials in (1, 10))
    assert ten.score(X[2000:], y[2000:]) > one.score(X[2000:], y[2000:]) + 0.015
    assert (ten.n_trials_, ten.apply(X).shape) == (10, (4000, 10))
    for early_stopping, trials in ((True, 1), (False, 10)):
        model = C50Classifier(trials=10, early_stopping=early_stopping).fit(X, X[:, 0] > 0)
        assert model.n_trials_ == trials


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("ensemble", [treers.BaggingClassifier, treers.AdaBoostClassifier])
def test_ensembles_take_any_tree(ensemble, kind):
    X, y = mixed_frame(kind, rows=3000)
    X, tree = X.drop(columns="town"), kind(min_cases=5)
    model = ensemble(tree, 15, random_state=0).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.48
    assert all(type(member) is kind for member in model.estimators_)
    shares = np.array([member.predict_proba(X) for member in model.estimators_])
    weights = getattr(model, "estimator_weights_", None)
    if weights is not None:
        shares, weights = np.eye(3)[shares.argmax(axis=2)], weights[: len(shares)]
    np.testing.assert_allclose(model.predict_raw(X), np.average(shares, 0, weights), atol=1e-12)


@pytest.mark.parametrize("tree", [C50Classifier(trials=2), PARTClassifier()], ids=repr)
def test_ensembles_refuse_what_is_not_one_tree(tree):
    with pytest.raises(ValueError, match=r"one C5\.0 tree|must be"):
        treers.BaggingClassifier(tree).fit(*random_table(0, classes=2))


@pytest.mark.parametrize("model", VARIANTS[:7], ids=repr)
def test_thousands_of_levels(model):
    random = np.random.default_rng(0)
    levels = random.zipf(1.1, 12_000) % 3000
    X = np.column_stack([levels, random.random(12_000)])
    X[random.random(12_000) < 0.05, 0] = np.nan
    y = levels % 2
    model = clone(model).set_params(categorical_features=[0]).fit(X[:10_000], y[:10_000])
    assert model.score(X[10_000:], y[10_000:]) > 0.7


def test_a_deep_tree():
    X = np.arange(6000)[:, None]
    model = pickle.loads(pickle.dumps(ID3Classifier().fit(X, X[:, 0] % 2)))
    assert (model.get_depth(), model.score(X, X[:, 0] % 2)) == (5999, 1)


def test_steep_costs_leave_separable_classes_apart():
    y = np.repeat([0, 1], 500)
    assert C50Classifier(costs={(0, 1): 100}).fit(y[:, None], y).score(y[:, None], y) == 1


def test_small_costs_choose_the_same_rules():
    X, y = random_table(0, 1000, classes=3)
    models = (C50Classifier(rules=True, costs=unit * (1 - np.eye(3))) for unit in (1, 1e-3))
    np.testing.assert_array_equal(*(model.fit(X, y).predict(X) for model in models))


@pytest.mark.parametrize("kind", QUINLAN)
def test_an_id_column_in_a_small_table(kind):
    X, y = random_table(3, 1200, columns=1, classes=2)
    ids = pd.DataFrame({"x": X[:, 0], "id": [f"id {row - row % 20 // 19}" for row in range(1200)]})
    plain, mixed = (kind().fit(x[:200], y[:200]).score(x[200:], y[200:]) for x in (X, ids))
    assert mixed > plain - 0.05


def test_gaps_in_many_levels_do_not_multiply_the_leaves():
    random = np.random.default_rng(0)
    X = np.where(random.random((10_000, 4)) < 0.3, np.nan, random.integers(500, size=(10_000, 4)))
    model = ID3Classifier(categorical_features=range(4)).fit(X, random.integers(2, size=10_000))
    assert model.get_n_leaves() < 20_000
