"""The columns that deciding adds are no features, and a user's own columns of the same names are."""

import pytest

from breakeven.decision_log.bookkeeping import find_bookkeeping_columns

RESULTS = ["id", "action", "probability", "model_probability", "threshold", "expected_cost", "probabilities.worn"]


@pytest.mark.parametrize(
    ("own", "added"),
    [
        (["amount", "action", "probability"], ["decision_weight", "decided_at"]),
        (["amount", "input.action"], RESULTS),
        (["amount"], [*RESULTS, "decided_at", "planned_action", "costs.fraud", "outcome_at", "record"]),
        (["id", "action", "probability", "decided_at"], []),
    ],
)
def test_only_what_deciding_added_is_bookkeeping(own, added):
    assert find_bookkeeping_columns(own + added) == added
