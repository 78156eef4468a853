"""When live scores are reason enough to move a prior."""

from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.estimate import INTERVAL_ERRORS, log_odds, posterior_prior, suggested_prior
from breakeven.traffic.fit import Earlier, Fit, chance_in_line
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import Reference, covariance

# These are strict because the same records are tested again every few seconds.
_SUSPECT_MISFIT, _BREAK_MISFIT = 27.0, 50.0  # chi-squared
_MOVE_ERRORS = 3.0  # how firmly a prior that someone chose must be ruled out
_MOVE_NOISES, _URGENT_NOISES = 5.0, 12.0  # a move's size, in standard errors from the traffic alone
_MOVE_FITS_ABOVE = 0.01
_SOUND_ABOVE = 1e-4  # enough against the held-out rows, where earlier traffic gives a sharper test

_MIN_RECORDS = 500
_PRECISION = 0.2  # relative to the new prior
_MIN_STEP = 0.25  # in log-odds
_AT_HOME_ERRORS = 2.5
_MOST_SPELLS = 4
# So few positives say little of how positives score, and then a drift looks like a rise of this many log-odds or more.
_FEW_POSITIVES, _LEAP = 100, 2.5


@dataclass(frozen=True)
class Move:
    prior: float
    reason: str


def next_prior(
    history: Floats, reference: Reference, *, today: float, was_tracked: bool, lowest: float, highest: float
) -> Move | None:
    """`history` is (moments, bins) of uncorrected scores, oldest first. `was_tracked` is whether a move set `today`."""
    if history.sum() < _MIN_RECORDS or not (spells := _spells(history, reference)):
        return None
    *before, scores = spells
    fit = _sharpest_fit(scores, before, reference, home=reference.prior if was_tracked else today)
    if fit is None:
        return None
    aim = posterior_prior(fit, today, unchanged=0)
    low, high = fit.interval(INTERVAL_ERRORS if was_tracked else _MOVE_ERRORS)
    prior = min(max(float(f"{aim:.3g}"), lowest), highest)
    if low <= today <= high or fit.noise_at(aim) > _allowed_noise(today, aim):
        return None
    is_leap = reference.rows[1] < _FEW_POSITIVES and log_odds(aim) - log_odds(today) > _LEAP
    if is_leap or abs(log_odds(prior) - log_odds(today)) < _MIN_STEP:
        return None
    low, high = fit.interval(INTERVAL_ERRORS)
    reason = f"Tracking: the last {scores.total:,.0f} records put the prior between {low:.3g} and {high:.3g}."
    return Move(prior, reason if lowest <= aim <= highest else f"{reason} It stops at the bound of {prior:g}.")


def _allowed_noise(today: float, aim: float) -> float:
    """A fall shows long before its end is known. It waits for that, unless it is too large to wait with."""
    step = abs(aim - today)
    return min(step / _MOVE_NOISES, max(_PRECISION * aim, step / _URGENT_NOISES))


def _sharpest_fit(scores: Histogram, before: list[Histogram], reference: Reference, *, home: float) -> Fit | None:
    """None unless the scores differ by a prior alone, both from the held-out rows and from the earlier spells.

    Where an earlier spell looks like the prior `home`, the change since then says more than the held-out rows do.
    """
    fit = Fit(scores, reference)
    sound = [(spell, then) for spell in before if (then := Fit(spell, reference)).chance > _SOUND_ABOVE]
    if scores.total < _MIN_RECORDS or fit.chance <= (_SOUND_ABOVE if sound else _MOVE_FITS_ABOVE):
        return None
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
    """Cuts at the clearest change, then again on each side, so that an old rate does not dilute a new one.

    There are none while the latest may hold a change that is not yet certain.
    """
    counts, sums, pooled = history.sum(axis=1), history @ reference.steps.T, history.sum(axis=0)
    scatter = covariance(reference.steps, pooled / pooled.sum())
    waiting = [(0, len(history))]
    spells: list[Histogram] = []
    while waiting and len(spells) < _MOST_SPELLS:
        start, end = waiting.pop()  # the latest first
        cut, misfit = _clearest_break(counts[start:end], sums[start:end], scatter)
        if misfit > _BREAK_MISFIT:
            waiting += [(start, start + cut), (start + cut, end)]
        elif misfit > _SUSPECT_MISFIT and not spells:
            return []
        else:
            spells.append(Histogram.of_counts(history[start:end].sum(axis=0)))
    return spells[::-1]


def _clearest_break(counts: Floats, sums: Floats, scatter: Floats) -> tuple[int, float]:
    """The first moment after it, and its chi-squared. Adding 1 to the variance keeps a lone record from making one."""
    before, total = np.cumsum(counts), counts.sum()
    sizes = before * (total - before) / total
    variances, axes = np.linalg.eigh(scatter)
    gaps = (np.cumsum(sums, axis=0) - np.outer(before / total, sums.sum(axis=0))) @ axes
    misfits = (np.square(gaps) / (np.outer(sizes, variances) + 1)).sum(axis=1)
    return int(misfits.argmax()) + 1, float(misfits.max())
