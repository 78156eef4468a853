"""How far the features that a live policy works out are from those that training builds of the same rows.

A result has no features. So the policy's costs are formulas that make a record's expected cost one of its features,
and a field of the record says which.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from benchmarks.history.replay import replay
from benchmarks.history.streams import Stream
from benchmarks.quality.cases import TARGET
from benchmarks.quality.product import table_of
from breakeven import Client
from breakeven._base.logits import softmax
from breakeven._base.serialisation import unpack
from breakeven.history.columns import with_history_columns
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer

_FEATURE_NUMBER = "feature_number"
_FEATURES_PER_ACTION = 6  # a formula's length is limited, and so is the number of actions
_NEVER_CHEAPEST = 1e15


class Skew(NamedTuple):
    """The largest differences: of one feature of each test row, taken in turn, and of each one's probability."""

    features: float
    probabilities: float


class _Export(msgspec.Struct):
    """The part of a version's export that is read here."""

    model: Model


def measure(client: Client, name: str, stream: Stream) -> Skew:
    """The model `name` has history. Training counts an outcome the moment that it is due, so these are sent ahead."""
    model = unpack(client.model(name).export(), _Export).model
    features = [feature.name for feature in model.history.features]
    numbers = np.arange(len(stream.rows)) % len(features)
    policy = client.policy(f"{name}-skew")
    policy.set(model=name, costs=_costs_that_show(features), cost_fields=[_FEATURE_NUMBER], id_field=stream.id)
    numbered = replace(stream, rows=stream.rows.with_columns(pl.Series(_FEATURE_NUMBER, numbers)))
    served = replay(policy, numbered, reports_ahead=True)

    test_rows = np.arange(len(stream.rows))[-len(served) :]
    table = with_history_columns(table_of(stream.rows), model.history, stream.rows[TARGET].to_numpy())
    values = np.column_stack([table.columns[feature] for feature in features])[test_rows, numbers[test_rows]]
    probabilities = softmax(Scorer(model).logits(encode_dataset(table, model.features)[test_rows]))[:, 1]
    return Skew(
        features=float(np.abs(served["expected_cost"].to_numpy() - values).max()),
        probabilities=float(np.abs(served["model_probability"].to_numpy() - probabilities).max()),
    )


def _costs_that_show(features: Sequence[str]) -> dict[str, Any]:
    """Costs whose cheapest action costs the feature at a record's `_FEATURE_NUMBER`, whatever its class."""
    choices = [f"`{name}` if {_FEATURE_NUMBER} == {number} else " for number, name in enumerate(features)]
    actions: dict[str, Any] = {"none": dict.fromkeys("01", _NEVER_CHEAPEST)}
    for start in range(0, len(choices), _FEATURES_PER_ACTION):
        formula = "".join(choices[start : start + _FEATURES_PER_ACTION]) + str(_NEVER_CHEAPEST)
        actions[f"show_{start}"] = dict.fromkeys("01", formula)
    return {"actions": actions}
