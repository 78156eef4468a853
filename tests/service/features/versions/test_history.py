import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.training.options import HistoryOptions
from breakeven_service.cli.remedies import describe
from tests.library.training.history import planted
from tests.support.loans import ok, problem, train, upload
from tests.support.problems import fit_fast

pytestmark = pytest.mark.sqlite_only


def test_a_version_with_history_survives_an_export(api, name):
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=4000)
    seconds = np.sort(rng.integers(60 * 86_400, size=4000))
    is_bad = rng.random((60, 6))[shop, seconds // (10 * 86_400)] < 0.1
    frame = pl.DataFrame(
        {
            "time": 1_700_000_000 + seconds,
            "shop": shop,
            "amount": rng.lognormal(size=4000),
            "fraud": (rng.random(4000) < np.where(is_bad, 0.6, 0.01)).astype(int),
        }
    )
    upload(api, name, frame)
    first = train(api, name, dataset=name, target="fraud", effort="fast", history=True, outcome_delay_days=1)
    assert first["history"]["keys"] == ["shop"]
    assert first["history"]["savings_added"] > 0
    assert {feature["name"] for feature in first["features"]} == {"time", "shop", "amount"}

    export = api.get(f"/v1/models/{name}/versions/1/export").content
    copy = ok(api.post(f"/v1/models/{name}copy/imports?wait=true", content=export), 201)
    assert (copy["digest"], copy["history"]) == (first["digest"], first["history"])


@pytest.mark.parametrize(
    ("settings", "code", "pointer"),
    [
        ({"history": {"keys": ["purpos"]}}, "unknown_column", "/history/keys/0"),
        ({"history": {"keys": [["purpose", "defaulted"]]}}, "invalid_history", "/history/keys/0"),
        ({"history": {"amounts": ["purpose"]}}, "invalid_history", "/history/amounts/0"),
        ({"history": {"keys": []}}, "invalid_history", "/history/keys"),
        ({"history": True, "validation": "random"}, "invalid_history", "/validation"),
        ({"history": True, "score_column": "amount"}, "invalid_history", "/score_column"),
    ],
)
def test_a_wrong_history_is_refused_before_any_job(api, name, settings, code, pointer):
    response = api.post(f"/v1/models/{name}/versions", json={"dataset": "loans", "target": "defaulted", **settings})
    assert problem(response, 422, code)["errors"][0]["pointer"] == pointer


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"validation": "random"}, "--validation auto"),
        ({"score_column": "score"}, "--features"),
        ({"history": HistoryOptions(keys=(("y",),))}, "--outcome-delay-days"),
        ({"history": HistoryOptions(keys=(("opened",),)), "time": "time"}, "--types=opened:category"),
        ({"time": "day"}, "--types=day:datetime"),
        ({"prior": 0.01}, "--set prior=null"),
    ],
)
def test_the_command_line_words_a_refusal_with_its_own_options(settings, advice):
    time = pl.col("time")
    frame = planted.noise().with_columns(opened=time.dt.date(), day=time.dt.strftime("%Y%m%d").cast(pl.Int64))
    with pytest.raises(InvalidInput) as refusal:
        fit_fast(frame, **{"history": True} | settings)
    assert advice in describe(refusal.value)


def test_the_command_line_words_the_warnings_with_its_own_options():
    warnings = {each.code: describe(each) for each in planted.prepare(planted.noise()).prepared.warnings}
    assert "--no-history" in warnings["history_adds_nothing"]
    assert "--outcome-delay-days" in warnings["history_without_outcomes"]
