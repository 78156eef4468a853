"""The one scoring pipeline: a model and a rule, from rows to results."""

import msgspec
import numpy as np

from breakeven.arrays import Floats
from breakeven.decision.choice import BY_CLASS
from breakeven.decision.costs import cost_matrix
from breakeven.decision.rule import Chooser, Rule
from breakeven.scorer.form import Curve, Feature, Layer, Model, Network
from breakeven.scorer.records import PIECE_BYTES, RecordDecoder, Unseen
from breakeven.scorer.scorer import Scorer
from breakeven.scorer.values import unseen_warning

MAX_RECORDS = 1_000_000
MAX_CELLS = 50_000_000


class Result(msgspec.Struct, gc=False):
    """In the order of `choose`'s rows. A NaN threshold is written as null."""

    action: str
    probability: float
    model_probability: float
    threshold: float
    expected_cost: float


class Decider:
    """Safe to share between threads."""

    def __init__(self, scorer: Scorer, rule: Rule) -> None:
        self.scorer = scorer
        self.rule = rule
        self.readers = scorer.readers
        self._chooser = Chooser(rule)
        self._action_at = {float(place): action for place, action in enumerate(rule.costs.actions)}
        self._decoder = RecordDecoder(
            self.readers,
            absent_is_missing=rule.absent_is_missing,
            max_records=min(MAX_RECORDS, MAX_CELLS // len(self.readers)),
        )

    def decide(self, rows: Floats) -> Floats:
        """(rows, features) -> the answer of `choose`: a row for each field, and a column for each record."""
        return self._chooser.choose(self.scorer.logits(rows))

    def decide_json(self, body: bytes) -> tuple[bytes, list[str]]:
        """`{"records": [...]}` -> the results as a JSON array, and warnings."""
        unseen: Unseen = {}
        if len(body) <= PIECE_BYTES:
            results = self._results(self._decoder.rows(body, unseen))
        else:
            results = b"[%b]" % b",".join(self._results(rows)[1:-1] for rows in self._decoder.pieces(body, unseen))
        warnings = []
        for place, (first, count) in unseen.items():
            where = f" in record {first}" + (f" and {count - 1:,} more" if count > 1 else "")
            warnings.append(unseen_warning(self.readers[place].feature, where))
        return results, warnings

    def _results(self, rows: Floats) -> bytes:
        actions, *numbers = self.decide(rows)[:BY_CLASS].tolist()
        return msgspec.json.encode(list(map(Result, map(self._action_at.__getitem__, actions), *numbers)))


def warm_up() -> None:
    """Compiles or loads the kernels, so that no request pays for it."""
    line = Layer(np.ones((1, 1)), np.zeros(1))
    curve = Curve(0, np.array([0.0, 1.0]), np.ones((1, 3)), 0.0)
    model = Model((Feature("x", "number"),), (curve,), (Network(np.zeros(1, np.int64), (line,)),), line)
    classes, even = ("0", "1"), (0.5, 0.5)
    rule = Rule(classes=classes, costs=cost_matrix({"ratio": 2}, classes), training_priors=even, priors=even)
    Decider(Scorer(model), rule).decide_json(b'{"records": [{"x": 1}]}')
