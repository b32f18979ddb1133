import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import treers
from reference import Boosting
from samples import assert_same_splits, assert_same_trees, mixed_frame, random_table, small

Classifier, Regressor = treers.GradientBoostingClassifier, treers.GradientBoostingRegressor
LOSSES = {
    "binary": {},
    "multiclass": {},
    "squared_error": {},
    "absolute_error": {},
    "huber": {"quantile": 0.8},
    "quantile": {"quantile": 0.3},
    "poisson": {},
    "gamma": {},
    "tweedie": {},
}
every_loss = pytest.mark.parametrize("loss", LOSSES)
both = pytest.mark.parametrize("kind", [Classifier, Regressor])


def problem(loss, rows=800, seed=0, gaps=0.1, **parameters):
    """An estimator for a loss, and a table that needs no binning."""
    classes = {"binary": 2, "multiclass": 4}.get(loss)
    X, y = random_table(seed, rows, 4, classes, gaps)
    X = np.round(X * 20) / 20
    if classes:
        return small(Classifier, **parameters), X, y
    y = np.exp(y / 3) * 50 if loss in ("poisson", "gamma", "tweedie") else y
    return small(Regressor, loss=loss, **LOSSES[loss], **parameters), X, y


def assert_like_reference(model, X, y, weights=None, **tolerance):
    model.fit(X, y, weights)
    given = model.get_params() | model.params_
    known = {name: given[name] for name in vars(Boosting()) if given.get(name) is not None}
    expected = Boosting(**known).fit(X, y, weights).predict_raw(X)
    assert_allclose(model.predict_raw(X).ravel(), expected.ravel(), **(tolerance or {"atol": 1e-6}))


@every_loss
@pytest.mark.parametrize("step", ["newton", "gradient"])
def test_predictions_equal_the_references(loss, step):
    model, X, y = problem(loss, step=step, max_leaf_nodes=9)
    assert_like_reference(model, X, y, np.random.default_rng(0).uniform(0.5, 2, len(y)))


@pytest.mark.parametrize("loss", ["binary", "squared_error", "poisson"])
@pytest.mark.parametrize(
    "limits", [{}, {"l2_regularization": 30}, {"max_depth": 2}, {"min_samples_leaf": 90}], ids=str
)
def test_limits_are_the_references(loss, limits):
    assert_like_reference(*problem(loss, **limits))


@pytest.mark.parametrize("seed", range(3))
def test_leaves_with_fewer_rows_than_bins_are_the_references(seed):
    X, y = random_table(seed, 250, 3, None, gaps=0.1)
    assert_like_reference(small(Regressor, max_leaf_nodes=40, min_samples_leaf=3), X, y)


def test_one_target_a_million_times_the_rest():
    model, X, y = problem("squared_error", rows=5000, min_samples_leaf=1, max_leaf_nodes=12)
    X[0], y[0] = 9, 1e6
    assert_like_reference(model, X, y, rtol=1e-6, atol=1e-4)


def test_a_one_in_ten_thousand_class():
    model, X, _ = problem("binary", rows=50_000, gaps=0, max_leaf_nodes=6, l2_regularization=1)
    y = np.zeros(len(X), int)
    y[np.argsort(X[:, 0] + X[:, 1])[-50::10]] = 1
    assert_like_reference(model, X, y)


@pytest.mark.parametrize("loss", ["binary", "multiclass"])
def test_shortened_gradients_stay_close_to_the_reference(loss):
    assert_like_reference(*problem(loss, rows=12_000, max_leaf_nodes=6), atol=1e-4)


def test_a_pure_region_goes_on_learning_beside_shortened_gradients():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(12_000, 1))
    y = X[:, 0] * random.integers(2, size=12_000)
    model = Classifier(n_estimators=30, learning_rate=0.5, max_leaf_nodes=2).fit(X, y)
    # Shortened, a gradient under 3e-5 is zero. Full steps go on to a hessian of 1e-3 in the leaf.
    assert model.predict_proba([[0]])[0, 1] < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_does_not_run_away(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(100_000, 5))
    y = np.argsort(np.argsort(X[:, 0] + random.normal(size=100_000))) >= 99_990
    for model in (Classifier(random_state=seed), Classifier(n_estimators=100)):
        loss = metrics.log_loss(y, model.fit(X, y).predict_proba(X))
        assert loss < metrics.log_loss(y, np.full(100_000, 1e-4))


@pytest.mark.parametrize("loss", ["binary", "squared_error"])
def test_weights_spanning_six_orders(loss):
    model, X, y = problem(loss, rows=3000)
    assert_like_reference(
        model, X, y, 10 ** np.random.default_rng(0).uniform(-3, 3, 3000), atol=1e-5
    )


@pytest.mark.parametrize("loss", ["binary", "multiclass", "squared_error"])
def test_friedmans_step_is_scikit_learns(loss):
    shape = {"max_depth": 3, "min_samples_leaf": 20, "n_estimators": 8}
    model, X, y = problem(loss, gaps=0, step="gradient", **shape)
    theirs = getattr(sklearn.ensemble, type(model).__name__)(**shape).fit(X, y)
    method = "predict" if loss == "squared_error" else "predict_proba"
    assert_allclose(getattr(model.fit(X, y), method)(X), getattr(theirs, method)(X), atol=1e-6)


@every_loss
def test_threads_and_shards_change_no_bit(loss):
    model, X, y = problem(loss, rows=50_000, subsample=0.7, max_features=0.8, n_estimators=3)
    X = np.column_stack([X, np.random.default_rng(0).integers(400, size=len(y))])
    model.set_params(categorical_features=[4])
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))

    def fit(threads):
        model.set_params(n_jobs=threads).fit(X, y, weights)
        return model.predict_raw(X), model.train_score_, model.feature_importances_

    results = [fit(threads) for threads in (1, 2, 3, 8)]
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])


@pytest.mark.parametrize("rows", [3000, 70_000])
def test_growing_classes_at_once_changes_no_bit(rows):
    X, y = random_table(0, rows + 500, classes=5, gaps=0.1)
    held = {"X_val": X[rows:], "y_val": y[rows:]}

    def fit(threads):
        model = Classifier(n_estimators=2, subsample=0.7, warm_start=True, random_state=0)
        model.set_params(n_jobs=threads).fit(X[:rows], y[:rows], **held)
        model.set_params(n_estimators=4).fit(X[:rows], y[:rows], **held)
        return model.predict_raw(X), model.train_score_, model.validation_score_

    alone = fit(1)
    for threads in (2, 3, 8):
        np.testing.assert_equal(fit(threads), alone)


SCORERS = {
    "binary": metrics.log_loss,
    "multiclass": metrics.log_loss,
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "quantile": lambda *pair, **weights: metrics.mean_pinball_loss(*pair, alpha=0.3, **weights),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda *pair, **weights: metrics.mean_tweedie_deviance(*pair, power=1.5, **weights),
}


@pytest.mark.parametrize("loss", SCORERS)
def test_scores_are_the_losses_of_the_stages(loss):
    model, X, y = problem(loss, subsample=0.6, early_stopping=False)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    train, held = slice(500), slice(500, None)
    validation = {"X_val": X[held], "y_val": y[held], "sample_weight_val": weights[held]}
    model.fit(X[train], y[train], weights[train], **validation)
    staged = getattr(model, "staged_predict_proba", model.staged_predict)
    for rows, scores in (train, model.train_score_), (held, model.validation_score_):
        losses = [
            SCORERS[loss](y[rows], each, sample_weight=weights[rows]) for each in staged(X[rows])
        ]
        assert_allclose(scores, losses, rtol=1e-9)


@both
def test_early_stopping_keeps_the_best_round(kind, tmp_path):
    X, y = mixed_frame(kind, rows=600)
    validation = {"X_val": X[400:].assign(wood="yew"), "y_val": y[400:]}
    options = {"n_estimators": 300, "learning_rate": 0.3}
    every = kind(early_stopping=False, **options).fit(X[:400], y[:400], **validation)
    kind(n_iter_no_change=50, **options).fit(X[:400], y[:400], **validation).save(
        tmp_path / "model"
    )
    model = treers.load(tmp_path / "model")
    assert (
        model.n_estimators_ == every.validation_score_.argmin() + 1 == len(model.train_score_) < 250
    )
    # The validation rows play no part in choosing bins or levels.
    assert_same_trees(
        model, kind(**options | {"n_estimators": model.n_estimators_}).fit(X[:400], y[:400])
    )


def test_a_held_out_share_spares_a_class_with_one_row():
    X, y = np.arange(61.0)[:, None], [0] * 30 + [1] * 30 + [2]
    model = Classifier(
        n_estimators=100,
        early_stopping=True,
        validation_fraction=0.5,
        min_samples_leaf=1,
        random_state=0,
    )
    assert model.fit(X, y).predict(X[-1:]) == 2
    assert model.trees_[0].n_node_samples[0] == 31
    assert len(model.validation_score_) == model.n_estimators_


@every_loss
def test_a_warm_start_gives_the_same_model(loss):
    cold, X, y = problem(loss, subsample=0.8)
    warm = problem(loss, subsample=0.8, n_estimators=3, warm_start=True)[0].fit(X, y)
    assert_same_trees(cold.fit(X, y), warm.set_params(n_estimators=8).fit(X, y))
    assert_array_equal(warm.train_score_, cold.train_score_)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "multiclass"])
@pytest.mark.parametrize("step", ["newton", "gradient"])
def test_monotone_constraints_hold(loss, step):
    options = {"n_estimators": 20, "learning_rate": 0.5, "min_samples_leaf": 3, "step": step}
    model, X, y = problem(loss, monotonic_cst={0: 1, 2: -1}, **options)
    model.fit(X, y)
    for column, sign in (0, 1), (2, -1):
        grid = np.repeat(X[:100, None], 60, axis=1)
        grid[..., column] = np.linspace(-3, 3, 60)
        assert (sign * np.diff(model.predict_raw(grid.reshape(-1, 4)).reshape(100, 60)) >= 0).all()
    assert model.train_score_[-1] < model.train_score_[0]


def path_columns(tree, node=0, above=frozenset()):
    if not tree.n_children[node]:
        return {above}
    above |= {tree.feature[node]}
    return path_columns(tree, tree.children_left[node], above) | path_columns(
        tree, tree.children_right[node], above
    )


@pytest.mark.parametrize(
    ("constraint", "holds", "widest"),
    [
        (
            [["a", "b"], [1, 2]],
            lambda path: any(path <= group for group in ({0, 1}, {1, 2}, {3, 4, 5})),
            3,
        ),
        ("pairwise", lambda path: len(path) <= 2, 2),
        ("no_interactions", lambda path: len(path) == 1, 1),
    ],
)
def test_interaction_constraints_hold(constraint, holds, widest):
    model = Regressor(interaction_cst=constraint, min_samples_leaf=3).fit(*mixed_frame(Regressor))
    paths = set().union(*map(path_columns, model.trees_))
    assert all(map(holds, paths))
    assert max(map(len, paths)) == widest


def test_a_callable_loss_matches_the_built_in_one(tmp_path):
    model, X, y = problem("squared_error")
    y = 1e20 * (y - y.mean())
    custom = small(Regressor, loss=lambda y, raw: ((raw - y) ** 2, 2 * (raw - y), 2)).fit(X, y)
    assert_allclose(custom.predict(X), model.fit(X, y).predict(X), atol=1e14)
    assert_allclose(custom.train_score_, model.train_score_, rtol=1e-6)
    assert_allclose(custom.feature_importances_, model.feature_importances_, rtol=1e-5)
    custom.save(tmp_path / "model")
    loaded = treers.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), custom.predict(X))
    with pytest.raises(ValueError, match="'loss' parameter"):
        loaded.fit(X, y)


@pytest.mark.parametrize(
    ("loss", "error"),
    [
        (lambda y, raw: 1 / 0, ZeroDivisionError),
        (lambda y, raw: (y, y), ValueError),
        (lambda y, raw: (y, y, 0), ValueError),
        (lambda y, raw: (y, y[1:], 1), ValueError),
        (lambda y, raw: (y, y * np.nan, 1), ValueError),
    ],
)
def test_a_faulty_callable_loss_is_reported(loss, error):
    with pytest.raises(error):
        Regressor(loss=loss, n_jobs=2).fit(*random_table(0, 30_000))


@pytest.mark.parametrize("max_bins", [2, 255, 256, 1000])
def test_max_bins(max_bins):
    X = np.arange(2000.0)[:, None]
    options = {"max_leaf_nodes": None, "min_samples_leaf": 1, "learning_rate": 1}
    model = Regressor(n_estimators=1, max_bins=max_bins, **options).fit(X, X[:, 0])
    assert len(np.unique(model.predict(X))) == max_bins


def test_a_rare_value_keeps_its_bin_in_a_long_table():
    X = np.zeros((400_000, 1))
    X[::2], X[1:20:2, 0] = 100, np.arange(1, 11)
    model = Regressor(n_estimators=1, learning_rate=1, min_samples_leaf=1).fit(X, X[:, 0])
    assert_allclose(model.predict(X[:20]), X[:20, 0], atol=1e-4)


@pytest.mark.parametrize("levels", [5, 200, 3000])
def test_subsets_of_any_number_of_levels(levels):
    random = np.random.default_rng(0)
    x = random.integers(levels, size=40 * levels)
    X, y = pd.DataFrame({"x": x.astype(str)}), (x % 3 == 1) * 1.0
    model = Regressor(n_estimators=1, learning_rate=1, max_leaf_nodes=2).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert model.predict([["new"]]) == pytest.approx(0, abs=1e-6)


def test_vector_and_one_row_predictions_have_the_same_bits():
    """Gaps, more than 255 thresholds in a column, and more than 128 levels."""
    X, y = random_table(0, 6000, 3, gaps=0.05)
    X[:, 0] = np.random.default_rng(0).normal(size=6000)
    level = np.random.default_rng(1).integers(300, size=6000)
    X, y = np.column_stack([X, level]), y + np.sin(40 * X[:, 0]) + level % 4
    model = Regressor(max_bins=2000, categorical_features=[3]).fit(X, y)
    assert len({t for tree in model.trees_ for t in tree.threshold[tree.feature == 0]}) > 255
    X[:50, 3], X[50:99, 0], X[99, 0] = 999, np.nan, np.inf
    walked = [model.predict(X[start : start + 10]) for start in range(0, 1500, 10)]
    assert_array_equal(model.predict(X)[:1500], np.concatenate(walked))


@pytest.mark.parametrize("loss", ["huber", "quantile", "poisson", "gamma", "tweedie"])
def test_the_targets_unit_changes_no_split(loss):
    model, X, y = problem(loss)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    assert_same_splits(model.fit(X, y, weights), problem(loss)[0].fit(X, y * 1e-30, weights))


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "poisson"}, [1, -1], "y is negative.* row 1"),
        ({"loss": "poisson"}, [0, 0], "all zero"),
        ({"loss": "gamma"}, [1, 0], "y is not positive.* row 1"),
        ({"quantile": 0.5}, [1, 2], "quantile is for"),
        ({"power": 1.5}, [1, 2], "power is for"),
        ({"monotonic_cst": [1, 1]}, [1, 2], "monotonic_cst"),
        ({"monotonic_cst": [1], "categorical_features": [0]}, [1, 2], "no order"),
        ({"interaction_cst": [[5]]}, [1, 2], "interaction_cst"),
    ],
)
def test_what_cannot_be_honoured_is_refused(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit([[0], [1]], y)


def test_validation_rows_are_checked():
    with pytest.raises(ValueError, match="y_val has classes"):
        Classifier().fit([[0], [1]], [0, 1], X_val=[[0]], y_val=[2])
    with pytest.raises(ValueError, match="need X_val"):
        Classifier().fit([[0], [1]], [0, 1], y_val=[1])


def test_light_rows_of_a_long_table_are_fitted():
    x = np.arange(4_300_000) % 2 * 1.0
    model = Regressor(n_estimators=1, learning_rate=1).fit(x[:, None], x, np.where(x, 1e-6, 1))
    assert_allclose(model.predict([[0], [1]]), [0, 1], atol=1e-3)


def test_one_level_among_many_is_found():
    random = np.random.default_rng(0)
    x = random.integers(200, size=(20_000, 1))
    model = Regressor(categorical_features=[0]).fit(x, (x[:, 0] == 7) + random.normal(size=20_000))
    assert model.predict([[7]])[0] > 0.5 > abs(model.predict([[8]])[0])


def test_a_leaf_held_at_a_bound_can_still_split():
    X = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 1, 0], [1, 0, 0], [1, 0, 1]]
    copies = [2250] * 4 + [500, 490, 10]
    model = Regressor(n_estimators=1, learning_rate=1, min_samples_leaf=1, monotonic_cst=[1, 0, 0])
    model.fit(np.repeat(X, copies, axis=0), np.repeat([0, 0, 0, 0, 30, -5, 20], copies))
    assert model.predict([[1, 0, 1]])[0] == pytest.approx(20)


def test_gamma_splits_off_small_targets():
    model = Regressor(loss="gamma").fit([[0], [1]] * 10, [1, 1e5] * 10)
    assert_allclose(model.predict([[0], [1]]), [1, 1e5], rtol=0.01)


def test_a_constant_target_has_a_validation_loss():
    assert Regressor().fit([[0], [1]], [5, 5], X_val=[[0]], y_val=[7]).validation_score_ == [4]


def test_a_warm_start_keeps_its_constraints_and_a_score_for_each_round():
    model, X, y = problem("squared_error", warm_start=True, early_stopping=False)
    model.fit(X, y, X_val=X, y_val=y).set_params(n_estimators=10).fit(X, y)
    assert_array_equal(np.isnan(model.validation_score_), np.arange(10) >= 8)
    with pytest.raises(ValueError, match="cannot change constraints"):
        model.set_params(n_estimators=11, monotonic_cst={0: 1}).fit(X, y)


def test_a_wide_table_is_read_alike_by_row_and_by_column():
    X, y = random_table(0, 600, 100, gaps=0.05)
    by_row, by_column = (small(Regressor).fit(each, y) for each in (X, np.asfortranarray(X)))
    assert_same_trees(by_row, by_column)
    assert_array_equal(by_row.predict(X), by_row.predict(np.asfortranarray(X)))


def test_a_noise_column_of_many_levels_does_not_pick_out_a_rare_class():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(60_000, 4)), rng.integers(2000, size=60_000)])
    y = rng.random(60_000) < 1 / (1 + np.exp(4.5 - X[:, 0] - X[:, 1]))
    model = treers.GradientBoostingClassifier(n_estimators=30, categorical_features=[4])
    assert model.fit(X[:30_000], y[:30_000]).feature_importances_[4] < 0.05


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
@pytest.mark.parametrize("outlier", [1e12, 1e22])
def test_a_training_outlier_leaves_a_robust_validation_loss_alone(loss, outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + rng.normal(size=600) / 10
    scores = []
    for y[0] in (100, outlier):
        model = treers.GradientBoostingRegressor(n_estimators=20, loss=loss)
        scores.append(model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:]).validation_score_)
    np.testing.assert_allclose(*scores, rtol=1e-6)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_column_lets_missing_values_lie_on_either_side(direction):
    model = treers.GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, monotonic_cst=[direction]
    )
    X = [[4], [np.nan]]
    np.testing.assert_allclose(model.fit(X * 10, [6, 1] * 10).predict(X), [6, 1])


def test_a_warm_start_refuses_new_categorical_columns():
    X, y = random_table(0)
    model = treers.GradientBoostingRegressor(n_estimators=2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="cannot turn column 1 into categories"):
        model.set_params(n_estimators=4, categorical_features=[1]).fit(X, y)
