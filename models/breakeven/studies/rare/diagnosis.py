"""What a model's errors say: where they gather, which labels look wrong, and what kind of rarity is at fault."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.studies.rare.shapes import Case, Catch, Disjuncts, Interval, Rarity

_BOOTSTRAP_DRAWS = 200
# A label is suspect if its probability is below the first, and its odds fall short of the usual by the second.
_SUSPECT_PROBABILITY = 0.2
_SUSPECT_ODDS_FACTOR = 50
# With fewer, a recall near one half is not known to within ten points.
_ENOUGH_POSITIVES = 100
_SMALL_SHARE = 0.2


class ErrorConcentration(NamedTuple):
    """The measure, its 95% interval, and the curve that it summarises."""

    value: float
    interval: Interval
    disjuncts: list[Disjuncts]


def error_concentration(sizes: Ints, is_caught: Flags, weights: Floats, rng: Generator) -> ErrorConcentration:
    """Weiss and Hirsh's error concentration over the positives, given the size of each one's disjunct.

    Going from small disjuncts to large, it is twice the area between the diagonal and the share of errors, drawn
    against the share of correct answers: 1 if every error lies in the smallest, and 0 if size does not matter.
    """
    distinct_sizes, size_of_row = np.unique(sizes, return_inverse=True)

    def cumulative_shares(row_weights: Floats, mask: Flags) -> Floats:
        totals = np.bincount(size_of_row[mask], row_weights[mask], minlength=len(distinct_sizes))
        return np.asarray(totals.cumsum() / max(totals.sum(), 1e-300))

    def measure(row_weights: Floats) -> float:
        missed = np.append(0, cumulative_shares(row_weights, ~is_caught))
        caught = np.append(0, cumulative_shares(row_weights, is_caught))
        if missed[-1] == 0 or caught[-1] == 0:
            return 0.0
        return float(np.clip(2 * np.trapezoid(missed, caught) - 1, -1, 1))

    value = measure(weights)
    draws = [measure(weights * rng.exponential(size=len(weights))) for _ in range(_BOOTSTRAP_DRAWS)]
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()

    positives = np.bincount(size_of_row)
    misses = np.bincount(size_of_row[~is_caught], minlength=len(distinct_sizes))
    shares_of_missed = cumulative_shares(weights, ~is_caught)
    shares_of_caught = cumulative_shares(weights, is_caught)
    disjuncts = [
        Disjuncts(
            size=size,
            positives=int(positives[index]),
            missed=int(misses[index]),
            share_of_missed=float(shares_of_missed[index]),
            share_of_caught=float(shares_of_caught[index]),
        )
        for index, size in enumerate(distinct_sizes.tolist())
    ]
    return ErrorConcentration(value, (min(low, value), max(high, value)), disjuncts)


def score_label_noise(probabilities: Floats, is_positive: Flags) -> Floats:
    """For each suspect row, how far the log-odds of its label fall short of its class's median. For the others, 0.

    Low odds alone would not do: a model with no signal gives them to every row of a rare class.
    """
    label_probabilities = np.where(is_positive, probabilities, 1 - probabilities)
    log_odds = logit(label_probabilities.clip(1e-12, 1 - 1e-12))
    class_medians = np.where(is_positive, np.median(log_odds[is_positive]), np.median(log_odds[~is_positive]))
    shortfall = class_medians - log_odds
    is_suspect = (log_odds < logit(_SUSPECT_PROBABILITY)) & (shortfall > np.log(_SUSPECT_ODDS_FACTOR))
    return np.where(is_suspect, shortfall, 0.0)


def diagnose_rarity(all_positives: Catch, cases: Sequence[Case], *, prior: float, has_signal: bool) -> Rarity:
    """Tells Weiss's absolute rarity (too few rows) from relative rarity (a small share), by rules of thumb."""
    positives = f"{all_positives.positives:,} positives"
    if all_positives.positives < _ENOUGH_POSITIVES:
        return Rarity(
            trouble="too_few_positives",
            summary=f"There are only {positives}, too few to learn or to judge from. Label more; resampling adds none.",
        )
    if not has_signal:
        return Rarity(
            trouble="no_signal",
            summary=f"Nothing in these features tells the {positives} from the other rows. Look for other features.",
        )
    weak_cases = [case for case in cases if _is_small_and_missed(case, all_positives)]
    if weak_cases:
        worst = max(weak_cases, key=lambda case: case.missed)
        return Rarity(
            trouble="too_few_positives",
            summary=f"The {positives} are enough in all, but not in every case: the model misses {worst.missed} of the "
            f"{worst.positives} where {worst.rule}. Label more such rows, and check that it reads those features.",
        )
    enough = f"The {positives} are enough to learn from"
    if prior < _SMALL_SHARE:
        return Rarity(
            trouble="small_share",
            summary=f"{enough}, and only their share is small. A cut from the real costs deals with that.",
        )
    return Rarity(trouble="neither", summary=f"{enough}, and they are not rare.")


def _is_small_and_missed(case: Case, all_positives: Catch) -> bool:
    """Whether the case has few positives, and a recall that is clearly below that of all positives."""
    if case.model_recall_interval is None or all_positives.model_recall is None:
        return False
    _, highest_recall = case.model_recall_interval
    return case.positives < _ENOUGH_POSITIVES and highest_recall < all_positives.model_recall
