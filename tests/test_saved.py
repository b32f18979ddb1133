"""Models that an earlier build saved still open, and predict as they did.

Never rewrite a file in `saved/`. Running this module adds one for each model that has none.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treers
from samples import KINDS, small

FOLDER = Path(__file__).parent / "saved"
ROWS = np.arange(90)
X = pd.DataFrame(
    {
        "size": np.where(ROWS % 11 == 0, np.nan, ROWS * 7 % 23),
        "wood": np.array(["ash", "elm", "oak", "yew", None])[ROWS % 5],
        "felled": pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS * 13 % 31, "D"),
    }
)
VALUES = ROWS * 7 % 23 // 8 + (ROWS % 5 == 1) + (ROWS * 13 % 31 > 20)
MODELS = {kind.__name__: small(kind) for kind in KINDS} | {
    "rules": treers.C50Classifier(rules=True),
    "trials": treers.C50Classifier(trials=3, soft_thresholds=True, costs={("0", "1"): 2}),
    "medians": treers.DecisionTreeRegressor(criterion="absolute_error", monotonic_cst={"size": 1}),
    "targets": treers.DecisionTreeRegressor(criterion="poisson", max_depth=3),
    "blend": treers.GradientBoostingRegressor(random_state=0, learning_rate=1),
}


def answers(model):
    raw = model.predict_raw(X[:12]).tolist()
    return {"predict": model.predict(X[:12]).tolist(), "raw": raw}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_opens(name):
    model = treers.load(FOLDER / f"{name}.treers")
    assert type(model) is type(MODELS[name])
    assert answers(model) == json.loads((FOLDER / f"{name}.json").read_text())
    assert treers.export_text(model)


if __name__ == "__main__":
    for name, model in MODELS.items():
        if not (path := FOLDER / f"{name}.treers").exists():
            if "n_estimators" in model.get_params() and name != "blend":
                model.set_params(n_estimators=2)
            y = np.column_stack([VALUES, ROWS % 5]) if name == "targets" else VALUES
            model.fit(X, y.astype(str) if hasattr(model, "predict_proba") else y).save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")
