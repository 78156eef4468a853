"""Signs that scores which were made elsewhere were learned from the very rows that they are calibrated on."""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.errors import Notice, clip, quote
from breakeven.evaluation.metrics import Ranking

# Scores seem to have been learned from the rows if they are nearly perfect on them, or good and underconfident.
_NEARLY_PERFECT_AUC = 0.995
_GOOD_AUC = 0.8
_UNDERCONFIDENT_SLOPE = 1.5

# Or if they rank the rows before some point clearly better than those after it.
_BREAK_SHARES = (0.2, 0.3, 0.4, 0.5, 0.6, 2 / 3, 0.7, 0.75, 0.8, 0.9)
_BREAK_STANDARD_ERRORS = 3.5  # Ten points are tried.
_MIN_AUC_DROP = 0.05
_MIN_ROWS_PER_CLASS = 10


class _Break(NamedTuple):
    standard_errors: float
    earlier_rows: int
    earlier_auc: float
    later_auc: float


def find_fit_warnings(auc: float, slope: float | None) -> list[Notice]:
    """On its own training rows a model is right more often than it claims, so its log-odds need a `slope` above 1."""
    is_underconfident = slope is not None and auc >= _GOOD_AUC and slope >= _UNDERCONFIDENT_SLOPE
    if auc < _NEARLY_PERFECT_AUC and not is_underconfident:
        return []
    cause = f"These may be rows that the model was trained on: its AUC is {auc:.3f}"
    parts = {"auc": float(auc)}
    if slope is not None:
        cause += f", and its log-odds had to be multiplied by {slope:.2f}"
        parts["slope"] = float(slope)
    remedy = "If so, it is now overconfident: calibrate it on rows that it never saw."
    return [Notice("rows_may_be_seen", f"{cause}.", remedy=remedy, parts=parts)]


def find_break_warnings(scores: Floats, is_positive: Flags, times: Floats | None) -> list[Notice]:
    """Warns if the scores rank earlier rows much better than later ones: by `times`, or else in the file's order."""
    order = np.arange(len(scores)) if times is None else np.argsort(times, kind="stable")
    scores = scores[order]
    is_positive = is_positive[order]
    breaks = [_measure_break(scores, is_positive, int(share * len(scores))) for share in _BREAK_SHARES]
    clearest = max((each for each in breaks if each is not None), default=None)
    if clearest is None or clearest.standard_errors < _BREAK_STANDARD_ERRORS:
        return []
    return [
        Notice(
            "rows_may_be_seen",
            f"The first {clearest.earlier_rows:,} rows may be ones that the model was trained on: its AUC is "
            f"{clearest.earlier_auc:.3f} on them, and {clearest.later_auc:.3f} on the later ones.",
            remedy="Expect the later figure, and calibrate it on the later rows alone.",
            parts={"rows": clearest.earlier_rows, "auc": clearest.earlier_auc, "later_auc": clearest.later_auc},
        )
    ]


def state_assumption(column: str) -> Notice:
    """What every figure of a score column rests on. Most ways of breaking it leave no trace in the rows."""
    return Notice(
        "scores_assumed_held_out",
        f"Every figure assumes that {quote(column)} was scored before these rows' labels were known, or out of fold. "
        "In-sample scores would make them too good.",
        remedy="To be sure, evaluate the version on later rows.",
        parts={"column": clip(column)},
    )


def _measure_break(scores: Floats, is_positive: Flags, split: int) -> _Break | None:
    """None if a side has too few rows of a class, or the AUC hardly drops."""
    aucs = []
    variance = 0.0
    for side in (slice(None, split), slice(split, None)):
        positives = int(is_positive[side].sum())
        negatives = len(is_positive[side]) - positives
        if min(positives, negatives) < _MIN_ROWS_PER_CLASS:
            return None
        auc = Ranking.from_scores(scores[side], is_positive[side], np.ones(positives + negatives)).auc()
        aucs.append(auc)
        # Hanley and McNeil (1982), for many rows of each class.
        variance += (auc / (2 - auc) - auc**2) / negatives + (2 * auc**2 / (1 + auc) - auc**2) / positives
    drop = aucs[0] - aucs[1]
    if drop < _MIN_AUC_DROP:
        return None
    return _Break(drop / math.sqrt(max(variance, 1e-12)), split, aucs[0], aucs[1])
