"""The one scoring pipeline: a model and a rule, from rows to decisions."""

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.choice import BY_CLASS, EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import cost_matrix
from breakeven.errors import Fault, TooLarge, pointer, quote
from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.model.records import RecordDecoder
from breakeven.model.scorer import Scorer
from breakeven.traffic.histogram import BINS, Histogram, count_decisions

MAX_EXPLAINED_CELLS = 200_000


class Decider:
    """Safe to share between threads. Its rows have a column for each of `readers`, the model's features first."""

    def __init__(self, scorer: Scorer, rule: CompiledPolicy) -> None:
        self.scorer = scorer
        self.rule = rule
        self.chooser = Chooser(rule, scorer.readers)
        self.readers = self.chooser.readers
        self.explained_at_once = MAX_EXPLAINED_CELLS // len(self.readers)
        self.action_at = {float(place): action for place, action in enumerate(rule.costs.actions)}
        self.decoder = RecordDecoder(
            self.readers, absent_is_missing=rule.absent_is_missing, cells_each=self.chooser.prices.size
        )

    def unseen_warning(self, place: int, where: str = "") -> str | None:
        """For a new category in that field, if it matters: a formula has an answer for any."""
        name, segments = self.readers[place].feature.name, self.rule.segments
        effects = ["scored as missing"] if place < len(self.scorer.features) else []
        effects += (
            ["given the default prior, unless it is listed"]
            if segments and segments.has_all_seen and segments.by == name
            else []
        )
        return (
            f"{quote(name)} has a category that training did not see{where}; {' and '.join(effects)}."
            if effects
            else None
        )

    def decide(self, rows: Floats) -> Floats:
        """The answer of `choose`: a row for each field, and a column for each record. See `cost_faults`."""
        return self.chooser.choose(self.scorer.logits(rows), rows)

    def cost_faults(self, rows: Floats, fields: Floats, *, first: int, most: int) -> dict[int, Fault]:
        """By record, counted from `first`: why its costs could not be worked out, so that it has no action."""
        faults = {}
        for row in np.flatnonzero(np.isnan(fields[EXPECTED_COST]))[:most].tolist():
            name, detail = self.chooser.why_no_cost(rows[row])
            faults[first + row] = Fault(pointer("records", first + row, name), detail)
        return faults

    def by_name(self, fields: Floats, *, explain: bool) -> dict[str, dict[str, Floats]]:
        """The results that have a value for each class or action."""
        classes, extras = self.rule.classes, {}
        if len(classes) > 2:
            extras["probabilities"] = dict(zip(classes, fields[BY_CLASS:], strict=False))
        if explain:
            extras["expected_costs"] = dict(
                zip(self.rule.costs.actions, fields[BY_CLASS + len(classes) :], strict=True)
            )
        return extras

    def check_explainable(self, records: int) -> None:
        if records > (most := self.explained_at_once):
            raise TooLarge("too_many_rows", f"Ask to explain at most {most:,} records in one request.")


def warm_up() -> None:
    """Compiles or loads the kernels, so that no request pays for it."""
    x, line = Feature("x", "number"), Layer(np.ones((1, 1)), np.zeros(1))
    curve = Spline(0, np.array([0.0, 1.0]), np.ones((1, 3)), 0.0)
    model = Model((x,), (curve,), (Network(np.zeros(1, np.int64), (line,)),), line)
    classes, even = ("0", "1"), (0.5, 0.5)
    costs = cost_matrix({"false_positive": 1.0, "false_negative": "x"}, classes)
    rule = CompiledPolicy(classes=classes, costs=costs, training_priors=even, priors=even, fields=(x,))
    count_decisions(Decider(Scorer(model), rule).decide(np.ones((1, 1))), np.zeros(BINS + 3))
    Histogram.of(np.zeros(1))
