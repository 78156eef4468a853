"""One user's path through the HTTP API: train, read every figure shown, then score later rows and see what came true.

The delivered figures are worked out here from the scores, with no code of the product's.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

from benchmarks.promise.simulators import LATER_MULTIPLE, TARGET, Scenario
from benchmarks.quality.measures import action_costs
from breakeven import Client
from breakeven._base.arrays import Flags, Floats
from breakeven.errors import InvalidInput

SOURCES = ("version", "evaluation", "preview", "constraints", "later file")

# Each constraint's figure, and a price of a miss, in multiples of the middle one, at which it is likely to bind.
_CONSTRAINTS: tuple[tuple[dict[str, Any], str, float], ...] = (
    ({"max_rate": {"flag": 0.05}}, "flag_rate", 2.0),
    ({"min_recall": 0.8}, "recall", 0.25),
    ({"min_precision": 0.3}, "precision", 2.0),
)


class Figure(NamedTuple):
    """A figure as one of `SOURCES` showed it, with its 95% interval, and as later rows gave it."""

    source: str
    name: str
    shown: float
    low: float
    high: float
    delivered: float
    bound: float | None = None  # of a constraint

    @property
    def is_covered(self) -> bool:
        return self.low - 1e-12 <= self.delivered <= self.high + 1e-12


@dataclass(frozen=True)
class Result:
    """`calibration` is the later rows' mean probability over their rate. `refusals` counts refused constraints."""

    validation: dict[str, Any]
    calibration: float
    refusals: int
    figures: list[Figure] = field(default_factory=list)

    def select(self, source: str, name: str) -> list[Figure]:
        return [figure for figure in self.figures if (figure.source, figure.name) == (source, name)]


class Trial:
    """Trains the model `name` with defaults, and scores the later rows once. `ratios` are the prices of a miss."""

    def __init__(self, client: Client, name: str, scenario: Scenario, ratios: tuple[float, ...]) -> None:
        self._scenario = scenario
        self._ratios = ratios
        self._prior: dict[str, Any] = {} if scenario.prior is None else {"prior": scenario.prior}
        self._version = client.train(name, scenario.train, target=TARGET, **scenario.settings, **self._prior)
        self._policy = client.policy(name)
        self._records = scenario.later.drop(TARGET)
        self._labels: Floats = scenario.later[TARGET].to_numpy().astype(np.float64)
        self._policy.set(costs={"ratio": ratios[0]}, **self._prior, **self._lasting_settings())
        self._probabilities = self._score_later_rows()

    def run(self) -> Result:
        figures = self._check_version()
        for ratio in self._ratios:
            figures += self._check_evaluations(ratio)
        figures += self._check_preview(min(self._ratios), float(np.median(self._ratios)))
        constraints = [self._check_constraint(*constraint) for constraint in _CONSTRAINTS]
        return Result(
            validation=dict(self._version["validation"]),
            calibration=float(self._probabilities.mean() / self._labels.mean()),
            refusals=constraints.count(None),
            figures=figures + [figure for figure in constraints if figure is not None],
        )

    def _lasting_settings(self) -> dict[str, Any]:
        """What every revision of the policy has, besides the prior."""
        return {}

    def _score_later_rows(self) -> Floats:
        return self._policy.score(self._records)["probability"].to_numpy()

    def _make_probe(self) -> pl.DataFrame:
        """A record whose result shows the live revision's threshold."""
        return self._records.head(1)

    def _check_version(self) -> list[Figure]:
        delivered = {
            "auc": roc_auc_score(self._labels, self._probabilities),
            "average_precision": average_precision_score(self._labels, self._probabilities),
            "log_loss": log_loss(self._labels, self._probabilities),
            "brier": brier_score_loss(self._labels, self._probabilities),
        }
        return _pair("version", self._version["metrics"], self._version["metric_intervals"], delivered)

    def _check_evaluations(self, ratio: float) -> list[Figure]:
        """On the held-out rows and, where later rows are many and stable, on a file of the first few of those."""
        _, is_flagged = self._set_policy(ratio)
        delivered = measure_decisions(is_flagged, self._labels, ratio)
        evaluations = {"evaluation": self._policy.evaluate()}
        if self._scenario.is_stable and ratio == np.median(self._ratios):
            later = self._scenario.later
            evaluations["later file"] = self._policy.evaluate(later.head(len(later) // LATER_MULTIPLE))
        figures = []
        for source, evaluation in evaluations.items():
            performance = evaluation["performance"]
            shown = {**performance, "flag_rate": performance["action_rates"]["flag"]}
            intervals = {**performance["intervals"], "flag_rate": performance["action_rate_intervals"]["flag"]}
            figures += _pair(source, shown, intervals, delivered)
        return figures

    def _check_preview(self, current_ratio: float, proposed_ratio: float) -> list[Figure]:
        _, proposed = self._set_policy(proposed_ratio)
        _, current = self._set_policy(current_ratio)
        preview = self._policy.preview(costs={"ratio": proposed_ratio})
        flagging, passing = _cost_actions(self._labels, proposed_ratio)
        cost_changes = np.where(proposed, flagging, passing) - np.where(current, flagging, passing)
        delivered = {"changed_share": (current != proposed).mean(), "cost_change_per_record": cost_changes.mean()}
        return _pair("preview", preview, preview["intervals"], delivered)

    def _check_constraint(self, constraint: dict[str, Any], name: str, price_multiple: float) -> Figure | None:
        """None if the constraint is refused."""
        ratio = price_multiple * float(np.median(self._ratios))
        try:
            revision, is_flagged = self._set_policy(ratio, constraints=constraint)
        except InvalidInput:
            return None
        (shown,) = revision["constraint_results"]
        delivered = measure_decisions(is_flagged, self._labels, ratio).get(name, np.nan)
        return Figure("constraints", name, shown["expected"], shown["low"], shown["high"], delivered, shown["bound"])

    def _set_policy(self, ratio: float, **settings: Any) -> tuple[Any, Flags]:
        """The new revision, and the later rows that it flags. The prior never changes, so neither do their scores."""
        revision = self._policy.set(costs={"ratio": ratio}, **self._prior, **self._lasting_settings(), **settings)
        result = self._policy.score(self._make_probe()).row(0, named=True)
        if result["threshold"] is None:  # Every record gets one action.
            return revision, np.full(len(self._labels), result["action"] == "flag")
        return revision, self._probabilities > result["threshold"]


def _cost_actions(labels: Floats, ratio: float) -> tuple[Floats, Floats]:
    """What flagging and passing each row cost."""
    flagging, passing = action_costs(np.array([1.0, ratio, 0.0, 0.0]).reshape(1, 4, 1), labels)
    return flagging[0], passing[0]


def measure_decisions(is_flagged: Flags, labels: Floats, ratio: float) -> dict[str, float]:
    flagging, passing = _cost_actions(labels, ratio)
    cost = np.where(is_flagged, flagging, passing).mean()
    baseline = min(flagging.mean(), passing.mean())
    measures = {
        "cost_per_record": cost,
        "saved_per_record": baseline - cost,
        "savings": 1 - cost / baseline,
        "recall": is_flagged[labels == 1].mean(),
        "false_positive_rate": is_flagged[labels == 0].mean(),
        "flag_rate": is_flagged.mean(),
    }
    if is_flagged.any():
        measures["precision"] = labels[is_flagged].mean()
    return measures


def _pair(source: str, shown: Any, intervals: Any, delivered: dict[str, float]) -> list[Figure]:
    return [
        Figure(source, name, shown[name], intervals[name][0], intervals[name][1], float(value))
        for name, value in delivered.items()
        if name in intervals
    ]
