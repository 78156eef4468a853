"""When live scores are reason enough to move a prior."""

from dataclasses import dataclass

import numpy as np

from breakeven.arrays import Floats
from breakeven.traffic.estimate import FITS_ABOVE, INTERVAL_ERRORS, log_odds, suggested_prior
from breakeven.traffic.fit import Earlier, Fit, chance_in_line
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import Reference, covariance

# These are strict because the same records are tested again every few seconds.
_BREAK_MISFIT = 50.0  # chi-squared
_MOVE_NOISES = 5.0  # a move's size, in standard errors from the traffic alone
_MOVE_ERRORS = 3.0  # the same, counting the labelled rows and the refit too
_MOVE_FITS_ABOVE = 0.01

_MIN_RECORDS = 500
_MIN_STEP = 0.25  # in log-odds
_AT_HOME_ERRORS = 2.5
_MOST_SPELLS = 4


@dataclass(frozen=True)
class Move:
    prior: float
    reason: str


def next_prior(
    history: Floats, reference: Reference, *, today: float, was_tracked: bool, lowest: float, highest: float
) -> Move | None:
    """`history` is (moments, bins) of uncorrected scores, oldest first. `was_tracked` is whether a move set `today`."""
    if history.sum() < _MIN_RECORDS:
        return None
    *before, scores = _spells(history, reference)
    fit = _sharpest_fit(scores, before, reference, home=reference.prior if was_tracked else today)
    if fit is None:
        return None
    aim, (low, high) = suggested_prior(fit, today), fit.interval(_MOVE_ERRORS)
    prior = min(max(float(f"{aim:.3g}"), lowest), highest)
    if low <= today <= high or abs(aim - today) < _MOVE_NOISES * fit.noise_at(aim):
        return None
    if abs(log_odds(prior) - log_odds(today)) < _MIN_STEP:
        return None
    low, high = fit.interval(INTERVAL_ERRORS)
    reason = f"Tracking: the last {scores.total:,.0f} records put the prior between {low:.3g} and {high:.3g}."
    return Move(prior, reason if lowest <= aim <= highest else f"{reason} It stops at the bound of {prior:g}.")


def _sharpest_fit(scores: Histogram, before: list[Histogram], reference: Reference, *, home: float) -> Fit | None:
    """None unless the scores differ by a prior alone, both from the held-out rows and from the earlier spells.

    Where an earlier spell looks like the prior `home`, the change since then says more than the held-out rows do.
    """
    fit = Fit(scores, reference)
    if scores.total < _MIN_RECORDS or fit.chance <= _MOVE_FITS_ABOVE:
        return None
    sound = [(spell, then) for spell in before if (then := Fit(spell, reference)).chance > FITS_ABOVE]
    if len(sound) > 1 and chance_in_line(scores, sound[0][0], sound[-1][0], reference) <= _MOVE_FITS_ABOVE:
        return None
    sharpest, nearest = fit, min(_AT_HOME_ERRORS, abs(fit.errors_at(home)))
    for spell, then in sound:
        since = Fit(scores, reference, Earlier(spell, suggested_prior(then, home)))
        if since.chance <= _MOVE_FITS_ABOVE:
            return None
        if (distance := abs(then.errors_at(home))) < nearest:
            sharpest, nearest = since, distance
    return sharpest


def _spells(history: Floats, reference: Reference) -> list[Histogram]:
    """Cuts at the clearest change, then again on each side, so that an old rate does not dilute a new one."""
    counts, sums, pooled = history.sum(axis=1), history @ reference.steps.T, history.sum(axis=0)
    scatter = covariance(reference.steps, pooled / pooled.sum())
    waiting, spells = [(0, len(history))], []
    while waiting and len(spells) < _MOST_SPELLS:
        start, end = waiting.pop()  # the latest first
        if cut := _clearest_break(counts[start:end], sums[start:end], scatter):
            waiting += [(start, start + cut), (start + cut, end)]
        else:
            spells.append(Histogram.of_counts(history[start:end].sum(axis=0)))
    return spells[::-1]


def _clearest_break(counts: Floats, sums: Floats, scatter: Floats) -> int:
    """The first moment after it, or 0 where there is none."""
    before, total = np.cumsum(counts), counts.sum()
    sizes = before * (total - before) / total
    variances, axes = np.linalg.eigh(scatter)
    gaps = (np.cumsum(sums, axis=0) - np.outer(before / total, sums.sum(axis=0))) @ axes
    misfits = (np.square(gaps) / (np.outer(sizes, variances) + 1)).sum(axis=1)
    return int(misfits.argmax()) + 1 if misfits.max() > _BREAK_MISFIT else 0
