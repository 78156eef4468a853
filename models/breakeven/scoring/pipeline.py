"""The scoring pipeline: a model and a compiled policy, from encoded rows to decisions."""

from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.choice import EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.errors import Fault, TooLarge, pointer
from breakeven.model.form import Feature, HistoryInput, Layer, Model, Network, Spline, TextModel
from breakeven.model.records import RecordDecoder
from breakeven.model.scorer import Scorer
from breakeven.model.text import TextScorer
from breakeven.scoring.history_stage import HistoryStage
from breakeven.traffic.histogram import Histogram, TallyLayout, count_decisions

MAX_EXPLAINED_CELLS = 200_000  # records times fields, in one request


class Decider:
    """A model and a compiled policy, ready to decide records. Safe to share between threads.

    Its rows have a column for each of `readers`: the model's features, then the fields that only the policy reads.
    The first `model_reader_count` are the model's, and a decision depends on the first `decisive_count`.

    A policy that keeps a history gives what it keeps of each record as `kept_inputs`, and the `secret` for their keys.
    Its `readers` are then those of `history`, which turns their rows into those that `decide` takes.
    """

    def __init__(
        self,
        scorer: Scorer,
        compiled_policy: CompiledPolicy,
        kept_inputs: Sequence[HistoryInput] = (),
        secret: bytes = b"",
    ) -> None:
        self.scorer = scorer
        self.compiled_policy = compiled_policy
        self.chooser = Chooser(compiled_policy, scorer.readers)
        self.history = HistoryStage(self.chooser.readers, scorer.history, kept_inputs, secret) if kept_inputs else None
        self.readers = self.chooser.readers if self.history is None else self.history.readers
        self.decisive_count = len(self.readers) if self.history is None else self.history.decisive_count
        self.model_reader_count = len(scorer.features)
        if kept_inputs and scorer.history is not None:
            self.model_reader_count -= len(scorer.history.features)
        self.reads_text = any(feature.type == "text" for feature in scorer.features)
        self.max_explained_records = MAX_EXPLAINED_CELLS // len(self.chooser.readers)
        # The keys are floats because `choose` returns an action's index in an array of floats.
        self.action_by_index = {float(index): action for index, action in enumerate(compiled_policy.costs.actions)}
        self.decoder = RecordDecoder(
            self.readers, absent_is_missing=compiled_policy.absent_is_missing, cells_per_record=self.chooser.prices.size
        )

    def decide(self, rows: Floats) -> Floats:
        """The decisions as `choose` returns them, with a column for each record. See also `find_cost_faults`."""
        return self.chooser.choose(self.scorer.logits(rows), rows)

    def find_cost_faults(self, rows: Floats, decisions: Floats, *, first_record: int, limit: int) -> dict[int, Fault]:
        """Says why records have no action, for the first `limit` of those whose costs could not be worked out.

        The keys are record numbers. `rows[0]` has the number `first_record`.
        """
        faults = {}
        undecided = np.flatnonzero(np.isnan(decisions[EXPECTED_COST]))
        for index in undecided[:limit].tolist():
            fault = self.chooser.explain_missing_cost(rows[index])
            number = first_record + index
            faults[number] = Fault(pointer("records", number, fault.field), fault.detail)
        return faults

    def find_faults_before_history(self, rows: Floats, *, limit: int) -> dict[int, Fault]:
        """As `find_cost_faults`, for those that a record has whatever its past. It also finds records with no time."""
        assert self.history is not None
        faults = self.history.find_missing_times(rows, limit=limit)
        if self.chooser.has_fixed_costs:
            return faults
        rows = self.history.join(rows, 0.0)
        for number, fault in self.chooser.find_certain_faults(rows, self.history.feature_names, limit=limit).items():
            faults.setdefault(number, Fault(pointer("records", number, fault.field), fault.detail))
        return faults

    def check_explainable(self, record_count: int) -> None:
        """Refuses more records than one request may have explained."""
        limit = self.max_explained_records
        if record_count > limit:
            raise TooLarge(
                "too_many_rows", f"Ask to explain at most {limit:,} records in one request.", parts={"limit": limit}
            )


def warm_up() -> None:
    """Compiles or loads the kernels, by deciding one record with a tiny model, so that no request pays for it."""
    feature = Feature("x", "number")
    layer = Layer(np.ones((1, 1)), np.zeros(1))
    spline = Spline(0, np.array([0.0, 1.0]), np.ones((1, 3)), 0.0)
    network = Network(np.zeros(1, np.int64), (layer,))
    model = Model((feature,), (spline,), (network,), layer)

    classes = ("0", "1")
    priors = (0.5, 0.5)
    costs = build_cost_matrix({"false_positive": 1.0, "false_negative": "x"}, classes)
    compiled_policy = CompiledPolicy(
        classes=classes, costs=costs, training_priors=priors, priors=priors, fields=(feature,)
    )

    decisions = Decider(Scorer(model), compiled_policy).decide(np.ones((1, 1)))
    tally = np.zeros(TallyLayout(actions=len(costs.actions), features=1).size)
    count_decisions(decisions, tally)
    TextScorer(TextModel()).scores(["x"])
    Histogram.from_probabilities(np.zeros(1))
