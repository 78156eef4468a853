"""The one scoring pipeline: a model and a rule, from rows to results."""

import math
from typing import Any

import msgspec
import numpy as np

from breakeven.arrays import Floats
from breakeven.decision.choice import BY_CLASS, EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.decision.costs import cost_matrix
from breakeven.decision.rule import Rule
from breakeven.errors import Fault, TooLarge, pointer
from breakeven.explain import Explainer
from breakeven.scorer.form import Curve, Feature, Layer, Model, Network
from breakeven.scorer.records import MAX_FAULTS, PIECE_BYTES, RecordDecoder, Unseen, invalid_records
from breakeven.scorer.scorer import Scorer
from breakeven.scorer.values import unseen_warning

MAX_RECORDS = 1_000_000
MAX_CELLS = 50_000_000
MAX_EXPLAINED_CELLS = 200_000


class Result(msgspec.Struct, gc=False):
    """In the order of `choose`'s rows. A NaN threshold is written as null."""

    action: str
    probability: float
    model_probability: float
    threshold: float
    expected_cost: float


class Decider:
    """Safe to share between threads. Its rows have a column for each of `readers`, the model's features first."""

    def __init__(self, scorer: Scorer, rule: Rule) -> None:
        self.scorer = scorer
        self.rule = rule
        self._chooser = Chooser(rule, scorer.readers)
        self.readers = self._chooser.readers
        self._action_at = {float(place): action for place, action in enumerate(rule.costs.actions)}
        self._decoder = RecordDecoder(
            self.readers,
            absent_is_missing=rule.absent_is_missing,
            max_records=min(MAX_RECORDS, MAX_CELLS // max(len(self.readers), self._chooser.prices.size)),
        )

    def decide(self, rows: Floats) -> Floats:
        """The answer of `choose`: a row for each field, and a column for each record. See `cost_faults`."""
        return self._chooser.choose(self.scorer.logits(rows), rows)

    def cost_faults(self, rows: Floats, fields: Floats, *, first: int, most: int) -> dict[int, Fault]:
        """By record, counted from `first`: why its costs could not be worked out, so that it has no action."""
        faults = {}
        for row in np.flatnonzero(np.isnan(fields[EXPECTED_COST]))[:most].tolist():
            name, detail = self._chooser.why_no_cost(rows[row])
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
        if records > (most := MAX_EXPLAINED_CELLS // len(self.readers)):
            raise TooLarge("too_many_rows", f"Ask to explain at most {most:,} records in one request.")

    def decide_json(self, body: bytes, explainer: Explainer | None = None) -> tuple[bytes, list[str]]:
        """`{"records": [...]}` -> the results as a JSON array, and warnings."""
        unseen: Unseen = {}
        if len(body) <= PIECE_BYTES:
            results = self._results(self._decoder.rows(body, unseen), 0, explainer)
        else:
            parts, done = [], 0
            for rows in self._decoder.pieces(body, unseen):
                parts.append(self._results(rows, done, explainer)[1:-1])
                done += len(rows)
            results = b"[%b]" % b",".join(parts)
        warnings = []
        for place, (first, count) in unseen.items():
            if place < len(self.scorer.features):
                where = f" in record {first}" + (f" and {count - 1:,} more" if count > 1 else "")
                warnings.append(unseen_warning(self.readers[place].feature, where))
        return results, warnings

    def _results(self, rows: Floats, first: int, explainer: Explainer | None) -> bytes:
        fields = self.decide(rows)
        actions, *numbers = fields[:BY_CLASS].tolist()
        if not self._chooser.has_fixed_costs and math.isnan(sum(numbers[-1])):
            raise invalid_records(list(self.cost_faults(rows, fields, first=first, most=MAX_FAULTS).values()))
        results: list[Any] = list(map(Result, map(self._action_at.__getitem__, actions), *numbers))
        if explainer is not None or len(self.rule.classes) > 2:
            results = list(map(msgspec.structs.asdict, results))
            for key, columns in self.by_name(fields, explain=explainer is not None).items():
                for result, values in zip(results, np.array(list(columns.values())).T.tolist(), strict=True):
                    result[key] = dict(zip(columns, values, strict=True))
        if explainer is not None:
            self.check_explainable(first + len(rows))
            for result, reasons in zip(results, explainer.reasons(rows), strict=True):
                result["reasons"] = reasons
        return msgspec.json.encode(results)


def warm_up() -> None:
    """Compiles or loads the kernels, so that no request pays for it."""
    x, line = Feature("x", "number"), Layer(np.ones((1, 1)), np.zeros(1))
    curve = Curve(0, np.array([0.0, 1.0]), np.ones((1, 3)), 0.0)
    model = Model((x,), (curve,), (Network(np.zeros(1, np.int64), (line,)),), line)
    classes, even = ("0", "1"), (0.5, 0.5)
    costs = cost_matrix({"false_positive": 1.0, "false_negative": "x"}, classes)
    rule = Rule(classes=classes, costs=costs, training_priors=even, priors=even, fields=(x,))
    Decider(Scorer(model), rule).decide_json(b'{"records": [{"x": 1}]}')
