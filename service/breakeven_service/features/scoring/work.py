"""How much a request may ask for, and still be decided on the event loop.

Its bytes do not say: `{}` is a whole record for a policy that takes absent fields as missing. So work is estimated in
*cells*. One cell is about the time that it takes to read one field of one record.
"""

from breakeven.scoring.pipeline import Decider
from breakeven.scoring.results.fields import result_layout
from breakeven.scoring.results.sizes import text_bytes_per_result

SMALL_CELLS = 2**14  # twice what 64 KB of ordinary records hold

_CELLS_PER_RESULT = 8
_MODEL_BYTES_PER_CELL = 2**14
_TEXT_BYTES_PER_CELL = 64


def max_small_records(decider: Decider) -> int:
    """The most records that the event loop decides in one request. One record is always small."""
    compiled_policy = decider.compiled_policy
    layout = result_layout(compiled_policy, is_explained=False, is_logged=False)
    text_bytes = text_bytes_per_result(layout, compiled_policy.costs.actions, names_its_keys=True)
    cells_per_record = (
        max(len(decider.readers), decider.chooser.prices.size)
        + decider.scorer.size_bytes // _MODEL_BYTES_PER_CELL
        + text_bytes // _TEXT_BYTES_PER_CELL
        + _CELLS_PER_RESULT
    )
    return max(SMALL_CELLS // cells_per_record, 1)
