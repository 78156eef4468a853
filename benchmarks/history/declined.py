"""What it costs that a declined record has no outcome, though it had one in the training file."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.history.replay import Reporting, replay
from benchmarks.history.streams import Stream
from benchmarks.promise.trial import measure_decisions
from benchmarks.quality.cases import TARGET
from breakeven import Client

RATIO = 20  # the price of a miss


class Feedback(NamedTuple):
    """Which outcomes are reported, and the policy's settings."""

    is_reported: Reporting | None
    settings: dict[str, Any]


def _approved(_labels: pl.Series, actions: pl.Series) -> pl.Series:
    return actions == "pass"


def _approved_positives(labels: pl.Series, actions: pl.Series) -> pl.Series:
    return (actions == "pass") & (labels == 1)


def _explore(share: float) -> dict[str, Any]:
    return {"explore": {"from": "flag", "to": "pass", "share": share}}


def _assume(label: str, action: str) -> dict[str, Any]:
    return {"assume_outcome": {"label": label, "actions": [action]}}


FEEDBACK = {
    "every record": Feedback(None, {}),
    "approved records": Feedback(_approved, {}),
    "approved records, exploring 1%": Feedback(_approved, _explore(0.01)),
    "approved records, exploring 10%": Feedback(_approved, _explore(0.1)),
    "approved records, assuming the declined positive": Feedback(_approved, _assume("1", "flag")),
    "approved positives": Feedback(_approved_positives, {}),
    "approved positives, assuming the other approved negative": Feedback(_approved_positives, _assume("0", "pass")),
}


def measure(client: Client, model: str, stream: Stream) -> dict[str, dict[str, float]]:
    """The measures of the actions taken, explored ones included, under each kind of feedback. `model` has history."""
    labels = stream.case.test[TARGET].to_numpy().astype(np.float64)
    measures = {}
    for number, (title, feedback) in enumerate(FEEDBACK.items()):
        policy = client.policy(f"{model}-declined-{number}")
        delay = stream.outcome_delay_days
        policy.set(
            model=model, costs={"ratio": RATIO}, id_field=stream.id, outcome_delay_days=delay, **feedback.settings
        )
        results = replay(policy, stream, feedback.is_reported)
        found = measure_decisions((results["action"] == "flag").to_numpy(), labels, RATIO)
        measures[title] = found | {"calibration": results["probability"].mean() / labels.mean()}
    return measures
