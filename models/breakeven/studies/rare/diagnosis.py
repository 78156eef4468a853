"""What a model's errors say: where they gather, which labels look wrong, and what kind of rarity is at fault."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.studies.rare.shapes import Case, Catch, Disjuncts, Interval, Rarity

_DRAWS = 200
_DOUBTED_BELOW = 0.2
_DOUBTED_ODDS = 50
# With fewer, a recall near one half is not known to within ten points.
_ENOUGH_POSITIVES = 100
_SMALL_SHARE = 0.2


def error_concentration(
    sizes: Ints, is_caught: Flags, weights: Floats, rng: Generator
) -> tuple[float, Interval, list[Disjuncts]]:
    """Weiss and Hirsh's measure, over positives, each with the size of its disjunct.

    Going from small disjuncts to large, it is twice the area between the diagonal and the share of errors, drawn
    against the share of correct answers: 1 if every error lies in the smallest, 0 if size does not matter.
    """
    distinct, places = np.unique(sizes, return_inverse=True)

    def reached(weights: Floats) -> Floats:
        totals = np.array([np.bincount(places, weights * side, len(distinct)) for side in (~is_caught, is_caught)])
        return np.asarray(totals.cumsum(axis=1) / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300))

    def measure(weights: Floats) -> float:
        missed, caught = np.pad(reached(weights), [(0, 0), (1, 0)])
        return float(np.clip(2 * np.trapezoid(missed, caught) - 1, -1, 1)) if missed[-1] and caught[-1] else 0.0

    value = measure(weights)
    draws = [measure(weights * rng.exponential(size=len(weights))) for _ in range(_DRAWS)]
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    counts, misses = np.bincount(places), np.bincount(places, ~is_caught)
    by_size = [
        Disjuncts(size=size, positives=int(count), missed=int(wrong), share_of_missed=missed, share_of_caught=caught)
        for size, count, wrong, missed, caught in zip(
            distinct.tolist(), counts, misses, *reached(weights).tolist(), strict=True
        )
    ]
    return value, (min(low, value), max(high, value)), by_size


def doubts(probabilities: Floats, is_positive: Flags) -> Floats:
    """For each row, by how much the log-odds of its label fall short of the usual; 0 unless that is suspect.

    Low odds alone would not do: a model with no signal gives them to every row of a rare class.
    """
    own = logit(np.where(is_positive, probabilities, 1 - probabilities).clip(1e-12, 1 - 1e-12))
    shortfall = np.where(is_positive, np.median(own[is_positive]), np.median(own[~is_positive])) - own
    return np.where((own < logit(_DOUBTED_BELOW)) & (shortfall > np.log(_DOUBTED_ODDS)), shortfall, 0.0)


def rarity(every: Catch, cases: Sequence[Case], *, prior: float, has_signal: bool) -> Rarity:
    """Weiss's absolute and relative rarity, by rules of thumb."""
    count, usual = f"{every.positives:,} positives", every.model_recall or 0.0
    if every.positives < _ENOUGH_POSITIVES:
        return Rarity(
            trouble="too_few_positives",
            summary=f"There are only {count}, too few to learn or to judge from. Label more; resampling adds none.",
        )
    if not has_signal:
        return Rarity(
            trouble="no_signal",
            summary=f"Nothing in these features tells the {count} from the other rows. Look for other features.",
        )
    small = [case for case in cases if case.positives < _ENOUGH_POSITIVES]
    if weak := [case for case in small if case.model_recall_interval and case.model_recall_interval[1] < usual]:
        worst = max(weak, key=lambda case: case.missed)
        return Rarity(
            trouble="too_few_positives",
            summary=f"The {count} are enough in all, but not in every case: the model misses {worst.missed} of the "
            f"{worst.positives} where {worst.rule}. Label more such rows, and check that it reads those features.",
        )
    enough = f"The {count} are enough to learn from"
    if prior < _SMALL_SHARE:
        return Rarity(
            trouble="small_share",
            summary=f"{enough}, and only their share is small. A cut from the real costs deals with that.",
        )
    return Rarity(trouble="neither", summary=f"{enough}, and they are not rare.")
