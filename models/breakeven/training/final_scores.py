"""Adds to the out-of-fold predictions the scale of the final model's scores, which prior estimates need."""

from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.traffic.refit import measure_final_scale, positive_log_odds

# A model has memorised its rows if its probabilities spread so many times more there than on held-out rows, or if it
# scores its own positives so many standard deviations higher.
_MAX_SPREAD_RATIO = 1.2
_MAX_POSITIVE_GAIN = 1.0


def with_final_scores(
    out_of_fold: OutOfFoldPredictions, model: Model, rows: Floats, *, may_memorise: bool
) -> OutOfFoldPredictions:
    """`rows` are the encoded rows that `out_of_fold` predicts."""
    probabilities = softmax(Scorer(model).logits(rows))
    final_log_odds = positive_log_odds(probabilities)
    scale = measure_final_scale(out_of_fold, final_log_odds)
    with_scores = replace(out_of_fold, final_scale=scale)
    if not may_memorise:
        return with_scores
    is_positive = out_of_fold.labels == probabilities.shape[1] - 1
    positive_gain = (final_log_odds - scale.log_odds)[is_positive].mean()
    ranks_too_well = positive_gain > _MAX_POSITIVE_GAIN * final_log_odds.std()
    spreads_too_far = probabilities[:, -1].std() > _MAX_SPREAD_RATIO * out_of_fold.probabilities[:, -1].std()
    return out_of_fold if ranks_too_well or spreads_too_far else with_scores
