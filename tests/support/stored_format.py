"""Writes a small database and an export in today's format, with the answers that they give."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from breakeven._base.serialisation import FORMAT
from tests.support.cards import SETTINGS, TRAINING, payment
from tests.support.loans import ok, put, score, train, upload
from tests.support.payments import payments
from tests.support.server import Instance
from tests.support.validation_data import THREE_ACTIONS

FIXTURES = Path(__file__).parents[1] / "fixtures"

REMARKS = ["paid at the till as usual", "urgent, send the gift cards today", "Überweisung für März, wie immer"]

# Spelled out, because a later NumPy may draw other numbers from the same seed.
RECORDS = [
    {"ref": ref, "risk": risk, "amount": amount, "country": country, "day": f"2026-0{ref + 1}-15"}
    | {"opened": "2025-12-24", "shop": {"id": 7000 + 31 * ref}, "remark": REMARKS[ref % 3]}
    for ref, (risk, amount, country) in enumerate(
        [(-1, 20, "DE"), (0.5, 300, "FR"), (1.5, 90, "DE"), (2.2, 900, "FR"), (None, 45, "ES"), (3, 7, None)]
    )
]
PAYMENTS = [payment(f"p{number}", number, card=f"c{number % 3}", shop=100 + number % 2) for number in range(6)]


def observed(api):
    paths = ["/v1/datasets/d", "/v1/models/m/versions/1", "/v1/policies/rich/revisions", "/v1/policies/rich/decisions"]
    return {path: ok(api.get(path)) for path in paths} | {
        "plain": score(api, "plain", RECORDS, "?explain=true")["results"],
        "rich": score(api, "rich", [each | {"ref": f"new {each['ref']}"} for each in RECORDS])["results"],
        "replayed": score(api, "rich", RECORDS)["results"],
        "cost": ok(api.post("/v1/policies/rich/evaluation"))["performance"]["cost_per_record"],
        "volume": ok(
            api.get("/v1/policies/plain/monitor?since=2000-01-01&until=" + api.get("/v1/keys/k").json()["created_at"])
        )["volume"],
    }


def observed_history(api):
    """Old entities, new records on them, a repeat, and a late outcome."""
    path = "/v1/policies/cards"
    ok(api.post(f"{path}/outcomes", json={"outcomes": [{"id": "p1", "label": 1}]}))
    later = [payment(f"later {number}", 100 + number, card=f"c{number}", shop=100 + number) for number in range(4)]
    return {
        "history": ok(api.get(f"{path}/history")),
        "shop": ok(api.get(f"{path}/history/shop/101", params={"at": later[0]["time"]})),
        "results": score(api, "cards", [*PAYMENTS, *later])["results"],
        "version": ok(api.get("/v1/models/cards/versions/1"))["history"],
    }


def assert_holds(recorded, found, path=""):
    """Later releases may add fields."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(value, found[key], f"{path}/{key}")
    elif isinstance(recorded, list):
        for place, pair in enumerate(zip(recorded, found, strict=True)):
            assert_holds(*pair, f"{path}/{place}")
    else:
        assert found == (pytest.approx(recorded, rel=1e-9) if isinstance(recorded, float) else recorded), path


def recorded_answers(folder):
    return json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))


def _payments_with_raw_columns(count=3000):
    """Frauds lean to some shops, to one remark, and to new accounts."""
    random = np.random.default_rng(0)
    rows = payments(count, 0)
    is_telling = (rows["label"] == "fraud").to_numpy()[None] & (random.random((3, count)) < 0.5)
    days = [date(2026, 1, 1) + timedelta(int(day)) for day in np.sort(random.integers(365, size=count))]
    ages = np.where(is_telling[0], 3, random.integers(400, size=count))
    shops = np.where(is_telling[1], 31 * random.integers(5, size=count), random.integers(150, size=count))
    remarks = np.where(is_telling[2], 1, random.choice(3, count, p=[0.5, 0.05, 0.45]))
    return rows.with_columns(
        day=pl.Series(days),
        opened=pl.Series([day - timedelta(int(age)) for day, age in zip(days, ages, strict=True)]),
        amount=pl.format("€{}", "amount"),
        remark=pl.Series([f"{REMARKS[remark]} {number}" for number, remark in enumerate(remarks)]),
        **{"shop.id": pl.Series(7000 + shops)},
    )


def _fill(api):
    rows = _payments_with_raw_columns()
    ok(api.put("/v1/datasets/d?missing=-1", content=rows.write_csv()), 201)  # the risk of one of RECORDS
    version = train(api, "m", dataset="d", target="label", effort="fast", monotone={"risk": 1})
    assert version["codes"] and version["gaps"] and version["validation"]["scheme"] == "time"
    assert "text" in [feature["type"] for feature in version["features"]]
    put(api, "plain", model="m", costs={"ratio": 20}, prior=0.02)
    put(api, "rich", model="m", costs=THREE_ACTIONS, id_field="ref", keep_records=True)
    score(api, "plain", RECORDS)
    score(api, "rich", RECORDS)
    ok(api.post("/v1/policies/rich/outcomes", json={"outcomes": [{"id": 3, "label": "fraud"}]}))
    prior = {"by": "country", "values": {"DE": 0.01}, "default": 0.05}
    ok(api.patch("/v1/policies/rich", json={"prior": prior, "constraints": {"max_rate": {"review": 0.02}}}))
    ok(api.get("/v1/policies/plain/monitor"))  # which writes its counts
    _fill_history(api)
    return ok(api.post("/v1/keys", json={"name": "k", "scopes": ["admin"]}), 201)["key"]


def _fill_history(api):
    upload(api, "cards", TRAINING.tail(2000))
    train(api, "cards", dataset="cards", **SETTINGS)
    put(api, "cards", model="cards", costs={"ratio": 10}, id_field="id")
    score(api, "cards", PAYMENTS)
    ok(api.post("/v1/policies/cards/outcomes", json={"outcomes": [{"id": "p0", "label": 1}, {"id": "p3", "label": 0}]}))
    assert api.delete("/v1/policies/cards/history/card/c2").is_success


def main():
    folder = FIXTURES / f"format-{FORMAT}"
    folder.mkdir(parents=True)  # a released fixture is never written again
    with tempfile.TemporaryDirectory() as scratch, Instance(Path(scratch)) as instance:
        api = instance.serve()
        key = _fill(api)
        api.headers["Authorization"] = f"Bearer {key}"
        with closing(sqlite3.connect(f"{scratch}/data/breakeven.db")) as database:
            database.execute("VACUUM INTO ?", [f"{scratch}/copy.db"])
        (folder / "breakeven.db.gz").write_bytes(gzip.compress(Path(scratch, "copy.db").read_bytes(), mtime=0))
        (folder / "model.breakeven").write_bytes(api.get("/v1/models/m/versions/1/export").content)
        answers = observed(api) | {"key": key, "history": observed_history(api)}
        (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))


if __name__ == "__main__":
    main()
