"""Calls on policies with history, for the tests of it."""

import numpy as np
import polars as pl

from breakeven._base.logits import softmax
from breakeven._base.serialisation import unpack
from breakeven.history.columns import with_history_columns
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven_service.features.versions.exports import _Export
from tests.support.cards import END, payment
from tests.support.loans import ok, put, score


def live(api, name, **settings):
    """Makes a policy on the model `cards`, and returns its path."""
    put(api, name, **{"model": "cards", "version": 1, "costs": {"ratio": 10}, "id_field": "id", **settings})
    return f"/v1/policies/{name}"


def probabilities(api, name, records):
    return [result["model_probability"] for result in score(api, name, records)["results"]]


def report(api, name, labels):
    outcomes = [{"id": record_id, "label": label} for record_id, label in labels.items()]
    return ok(api.post(f"/v1/policies/{name}/outcomes", json={"outcomes": outcomes}))


def entity(api, name, key, value, hours=None):
    """What the policy knows of an entity so many hours after the training rows, or None if nothing."""
    params = {} if hours is None else {"at": payment(0, hours)["time"]}
    response = api.get(f"/v1/policies/{name}/history/{key}/{value}", params=params)
    return None if response.status_code == 404 else ok(response)


def longest(api, name, key, value, hours):
    """An entity's sums with the longest half-life."""
    return entity(api, name, key, value, hours)["sums"][-1]


def trained_probabilities(api, frame, model="cards", version=1):
    """What the version gives the later rows of `frame`, with their features worked out as in training."""
    stored = unpack(api.get(f"/v1/models/{model}/versions/{version}/export").content, _Export).model
    table = typed_table(read_file(frame.write_csv().encode(), ReadOptions()), ReadOptions())
    table = with_history_columns(table, stored.history, frame["fraud"].fill_null(-1).to_numpy())
    logits = Scorer(stored).logits(encode_dataset(table, stored.features))
    return softmax(logits)[np.asarray(frame.select(pl.col("time") >= END).to_series()), 1]
