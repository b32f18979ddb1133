"""Programs written for scikit-learn run with the import changed, or are told what to write."""

import datetime
import inspect
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from matplotlib.colors import to_hex
from matplotlib.patches import BoxStyle, FancyBboxPatch

import treers
from samples import random_table, small

STUMP = treers.DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])


def depth_first(tree, node=0):
    children = tree.children_left[node], tree.children_right[node]
    return [node, *(at for child in children if child != -1 for at in depth_first(tree, child))]


@pytest.mark.parametrize(("classes", "targets"), [(3, 1), (None, 1), (None, 2)])
def test_tree_has_scikit_learns_layout(classes, targets):
    X, y = random_table(0, classes=classes)
    y = y if targets == 1 else np.column_stack([y, X[:, 0]])
    name = "DecisionTreeClassifier" if classes else "DecisionTreeRegressor"
    ours, theirs = (
        getattr(module, name)(max_depth=3, min_samples_leaf=20).fit(X, y).tree_
        for module in (treers, sklearn.tree)
    )
    sizes = "node_count max_depth n_leaves n_features n_outputs n_classes max_n_classes"
    for size in sizes.split():
        np.testing.assert_array_equal(getattr(ours, size), getattr(theirs, size), err_msg=size)
    arrays = "feature threshold value impurity n_node_samples weighted_n_node_samples"
    for array in arrays.split():
        mine, expected = getattr(ours, array), getattr(theirs, array)
        assert mine.shape == expected.shape
        assert not mine.flags.writeable
        np.testing.assert_allclose(mine[depth_first(ours)], expected, atol=1e-6, err_msg=array)


def test_walking_the_trees_of_a_forest_gives_its_prediction():
    X, y = random_table(1, rows=80, classes=3, gaps=0.2)
    forest = small(treers.RandomForestClassifier).fit(X, y)

    def walk(tree, row):
        node = 0
        while tree.feature[node] != -2:
            x = row[tree.feature[node]]
            left = tree.missing_go_to_left[node] if np.isnan(x) else x <= tree.threshold[node]
            node = (tree.children_left if left else tree.children_right)[node]
        return tree.value[node, 0]

    shares = [[walk(member.tree_, row) for row in X] for member in forest]
    np.testing.assert_allclose(np.mean(shares, axis=0), forest.predict_proba(X))


def test_tree_follows_the_fit():
    model = treers.DecisionTreeRegressor()
    assert not hasattr(model, "tree_")
    assert model.fit([[1], [2]], [1, 1]).tree_.node_count == 1
    tree = model.fit([["ash"], ["elm"]], [1, 2]).tree_
    assert np.isnan(tree.threshold[0])
    assert list(tree.subsets) == [0]
    assert pickle.loads(pickle.dumps(model)).tree_.node_count == 3


@pytest.mark.parametrize(
    ("model", "depth"),
    [
        (small(treers.RandomForestClassifier, max_depth=4), 4),
        (small(treers.BaggingClassifier, estimator=treers.ID3Classifier(max_depth=2)), 2),
        (small(treers.AdaBoostClassifier), 1),
        (small(treers.AdaBoostRegressor), 3),
    ],
)
def test_ensembles_show_their_tree_and_are_sequences(model, depth):
    assert model
    assert not hasattr(model, "estimator_")
    model.fit(*random_table(0, classes=2)).estimator_.set_params(max_depth=9)
    assert model.estimator_.max_depth == model[0].max_depth == depth
    assert list(model) == model.estimators_
    assert len(model) == len(model.trees_)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["GradientBoosting", "HistGradientBoosting"])
def test_boosting_says_what_replaces_each_parameter_that_it_lacks(family, task):
    kind = getattr(treers, f"GradientBoosting{task}")
    theirs = getattr(sklearn.ensemble, family + task)().get_params()
    for name in theirs.keys() - kind().get_params().keys():
        with pytest.raises(TypeError, match=f"has no {name}: "):
            kind(**{name: theirs[name]})
        with pytest.raises(ValueError, match=f"has no {name}: "):
            kind().set_params(**{name: theirs[name]})
    with pytest.raises(TypeError, match="pass X_val"):
        kind().fit([[1], [2]], [0, 1], monitor=print)


def test_several_columns_of_labels_are_sent_to_a_wrapper():
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        treers.RandomForestClassifier().fit([[1], [2]], [[0, 1], [1, 0]])


def test_a_subclass_may_use_a_refused_name():
    class Interval(treers.GradientBoostingRegressor):
        def __init__(self, alpha=0.5):
            super().__init__(loss="quantile", quantile=alpha)
            self.alpha = alpha

    assert Interval(alpha=0.1).set_params(alpha=0.9).alpha == 0.9


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_exports_say_what_replaces_each_option_that_they_lack(name):
    ours, theirs = getattr(treers, name), getattr(sklearn.tree, name)
    for option in inspect.signature(theirs).parameters.keys() - inspect.signature(ours).parameters:
        with pytest.raises(TypeError, match=f"has no {option}: "):
            ours(STUMP, **{option: True})
    with pytest.raises(ValueError, match="list of 2 different names"):
        ours(STUMP, class_names=True)


def boxes(**options):
    patches = treers.plot_tree(STUMP, **options).patches
    return [patch for patch in patches if isinstance(patch, FancyBboxPatch)]


def test_filled_tints_boxes_by_their_leading_class():
    assert {to_hex(box.get_facecolor()) for box in boxes()} == {"#ffffff"}
    tied, low, high = (to_hex(box.get_facecolor()) for box in boxes(filled=True))
    assert tied == "#ffffff"
    assert len({tied, low, high}) == 3
    source = treers.export_graphviz(STUMP, filled=True)
    assert re.findall(r'<table style="rounded" bgcolor="(.*?)"', source) == [tied, low, high]


def test_corners_can_be_square():
    assert all(type(box.get_boxstyle()) is BoxStyle.Square for box in boxes(rounded=False))
    assert "rounded" not in treers.export_graphviz(STUMP, rounded=False)


def test_a_tree_takes_a_blank_figure_and_a_font_size():
    figure = plt.figure(figsize=(12, 8))
    ax = treers.plot_tree(STUMP, fontsize=14)
    assert ax.figure is figure
    figure.draw_without_rendering()
    assert {text.get_fontsize() for text in ax.texts} == {14}
    assert treers.plot_tree(STUMP).figure is not figure
    with pytest.raises(ValueError, match="fontsize"):
        treers.plot_tree(STUMP, fontsize="large")


@pytest.mark.parametrize("labels", [[False, True], [datetime.date(2020, 1, day) for day in (1, 2)]])
def test_labels_held_as_objects_are_scored(labels):
    X, y = [[1], [2]], np.array(labels, object)
    model = treers.AdaBoostClassifier().fit(X, y)
    assert (model.score(X, y), *model.staged_score(X, y[[0, 0]])) == (1, 0.5)
