import copy
import os
import pickle
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import r2_score

import treers
from samples import assert_same_trees, every_kind, mixed_frame, small

HEADER = 24


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.treers"


@pytest.fixture
def saved(path):
    X, y = mixed_frame(treers.RandomForestClassifier, rows=200)
    small(treers.RandomForestClassifier, n_estimators=2, min_samples_leaf=3).fit(X, y).save(path)
    return path.read_bytes()


@every_kind
def test_a_model_comes_back_whole(kind, path):
    X, y = mixed_frame(kind)
    options = {"bootstrap": True, "oob_score": True} if hasattr(kind, "oob_score") else {}
    model = small(kind, categorical_features=("town",), **options).fit(X, y, np.arange(len(y)) % 4)
    model.save(path)
    assert path.read_bytes() in pickle.dumps(model)
    for other in treers.load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert type(other) is kind
        assert other.get_params() == model.get_params()
        assert_same_trees(model, other)
        assert_array_equal(other.predict_raw(X), model.predict_raw(X))
        for name in [*vars(model), "feature_importances_", "estimators_samples_"]:
            if name.endswith("_") and name not in ("trees_", "estimators_"):
                assert_array_equal(getattr(other, name, None), getattr(model, name, None), name)


def test_parameters_that_json_lacks(path):
    X, y = mixed_frame(treers.BaggingClassifier)
    tree = treers.DecisionTreeClassifier(max_depth=np.int64(2), class_weight={np.int64(1): 2})
    model = treers.BaggingClassifier(
        tree, oob_score=r2_score, random_state=np.random.RandomState(0)
    )
    model.fit(X, y).save(path)
    loaded = treers.load(path)
    assert loaded.estimator.get_params() == tree.get_params()
    assert (loaded.oob_score, loaded.oob_score_) == (True, model.oob_score_)
    loaded.set_params(warm_start=True, n_estimators=12).fit(X, y)
    assert len(loaded.trees_) == 12


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[:10], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "after its end"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum"),
        (lambda data: data[:8] + b"\x63" + data[9:], "newer format"),
        (lambda data: pickle.dumps(1), "not a treers model"),
    ],
)
def test_damage_is_named(saved, path, damage, message):
    path.write_bytes(damage(saved))
    with pytest.raises(ValueError, match=message):
        treers.load(path)


def test_a_forged_checksum_gets_no_further(saved, path):
    """Whatever bytes change, a file is refused or predicts without leaving its arrays."""
    random, refused = np.random.default_rng(0), 0
    X = mixed_frame(treers.RandomForestClassifier, rows=20)[0]
    first_tree = saved.rindex(b"}]") + 2
    for at in [*range(HEADER, HEADER + 24), *random.integers(first_tree, len(saved), 600)]:
        body = bytearray(saved[HEADER:])
        body[at - HEADER] = random.integers(256) if at % 2 else random.integers(4)
        path.write_bytes(saved[: HEADER - 4] + zlib.crc32(body).to_bytes(4, "little") + body)
        try:
            assert len(treers.load(path).predict(X)) == 20
        except ValueError:
            refused += 1
    assert 100 < refused < 600


def test_a_failed_save_keeps_the_old_file(saved, path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        treers.DecisionTreeRegressor().fit([[0]], [0]).save(path)
    assert path.read_bytes() == saved
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_keeps_permissions_and_links(saved, path):
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    treers.DecisionTreeRegressor().fit([[0]], [5]).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert treers.load(path).predict([[0]]) == 5
