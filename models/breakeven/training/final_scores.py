"""Adds to the out-of-fold predictions how the final model scores the same rows, which prior estimates need."""

from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.traffic.refit import positive_log_odds

# A model whose probabilities spread so much more on its own rows than on held-out ones has memorised them.
_MAX_SPREAD_RATIO = 1.2


def with_final_scores(
    out_of_fold: OutOfFoldPredictions, model: Model, rows: Floats, *, may_memorise: bool
) -> OutOfFoldPredictions:
    """`rows` are the encoded rows that `out_of_fold` predicts."""
    probabilities = softmax(Scorer(model).logits(rows))
    if may_memorise and probabilities[:, -1].std() > _MAX_SPREAD_RATIO * out_of_fold.probabilities[:, -1].std():
        return out_of_fold
    return replace(out_of_fold, final_log_odds=positive_log_odds(probabilities))
