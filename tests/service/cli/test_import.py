"""`breakeven models import` words its refusals with its own options, and those work."""

import re
import shlex

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from breakeven_service.cli import main


@pytest.fixture
def run_import(server, client, name, monkeypatch, tmp_path, capsys):
    """Imports the file `model.json` with the dataset `name`, and gives all that is printed."""
    monkeypatch.setenv("BREAKEVEN_URL", server.url)
    monkeypatch.setenv("BREAKEVEN_API_KEY", server.key)
    monkeypatch.chdir(tmp_path)

    def run_import(*options, status):
        with pytest.raises(SystemExit) as caught:
            main(["models", "import", name, "model.json", "--dataset", name, "--target", "y", *options])
        printed = "".join(capsys.readouterr())
        assert caught.value.code == status, printed
        assert not re.search(r"\?\w+=", printed)
        return printed

    return run_import


def first_option(printed):
    return shlex.split(re.search(r"--\S*[^.\s]", printed)[0])[0]


def test_an_xgboost_model_that_leaves_much_open(run_import, client, name):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"late": random.choice([-999, 1, 2, 3], 900), "job": pd.Categorical(random.choice(["?", "clerk"], 900))}
    )
    codes = np.digitize(frame.late.replace(-999, 4) + (frame.job == "?") + random.normal(size=900), [2.5, 4])
    rows = xgboost.DMatrix(frame[:600], codes[:600], missing=-999, enable_categorical=True, nthread=1)
    held_out = xgboost.DMatrix(frame[600:], codes[600:], missing=-999, enable_categorical=True, nthread=1)
    settings = {"objective": "multi:softprob", "num_class": 3, "nthread": 1, "eta": 1}
    booster = xgboost.train(settings, rows, 30, evals=[(held_out, "")], early_stopping_rounds=2, verbose_eval=False)
    booster.save_model("model.json")
    client.upload(name, frame.assign(y=np.array(["low", "middle", "high"])[codes]).to_csv(index=False).encode())

    options = []
    for _ in range(3):
        options.append(first_option(run_import(*options, status=3)))
    assert options == ["--empty-cells=job:?", "--missing=-999", "--classes=low,middle,high"]
    assert "--iterations" not in run_import(*options, "--iterations=best", status=0)


def test_a_lightgbm_model_with_no_names(run_import, client, name):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"claims": random.integers(3, size=600), "grade": random.integers(3, size=600)})
    labels = frame.claims - frame.grade + random.normal(size=600) > 1
    given = pd.DataFrame({0: frame.claims, 1: pd.Categorical(frame.grade, [2, 0, 1], ordered=True)})
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(given, labels), 5
    )
    booster.save_model("model.json")
    client.upload(name, frame.assign(y=labels, other=frame.claims, theirs=booster.predict(given, num_threads=1)))

    assert "--features=" in run_import(status=3)
    assert "Leave out --missing" in run_import("--missing=0", status=3)
    options = ["--features=claims,grade", "--category-columns=grade"]
    assert "--predictions" not in run_import(*options, "--predictions=theirs", status=0)
