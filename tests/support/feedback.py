"""Scoring payments with a policy, reporting their outcomes, and waiting for the monitor."""

import numpy as np
import polars as pl

from tests.support.loans import ok, put, train, upload
from tests.support.payments import payments
from tests.support.server import eventually
from tests.support.tables import ARROW, post_table, table_of


def at_rate(rate, rows, seed):
    pool = payments(12 * rows, seed)
    frauds = np.random.default_rng(seed).binomial(rows, rate)
    return pl.concat([pool.filter(label="fraud")[:frauds], pool.filter(label="legit")[: rows - frauds]])


def decide(api, name, frame, first_id=0):
    frame = frame.with_row_index("ref", offset=first_id)
    return frame.with_columns(table_of(post_table(api, f"/v1/policies/{name}", frame, ARROW)))


def report(api, name, frame):
    return ok(api.post(f"/v1/policies/{name}/outcomes", content=frame.select("id", "label").write_csv()))


def monitor(api, name, volume, **query):
    return eventually(
        lambda: (found := ok(api.get(f"/v1/policies/{name}/monitor", params=query)))["volume"] == volume and found
    )


def decide_while_exploring(api, name):
    """Trains a model, and scores payments with a policy that explores. Returns them with their decisions."""
    explore = {"from": "flag", "to": "pass", "share": 0.3}
    upload(api, name, payments(5000, 5))
    train(api, name, dataset=name, target="label", features=["risk"], effort="fast")
    assert (
        put(api, name, model=name, costs={"ratio": 10}, id_field="ref", keep_records=True, explore=explore)["explore"]
        == explore
    )
    return decide(api, name, at_rate(0.15, 20_000, 6))
