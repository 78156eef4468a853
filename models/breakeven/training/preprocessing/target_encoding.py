"""Encodings that are learned from labels, and the inner folds that keep a row's own label out of its encoding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaln, logit

from breakeven._base.arrays import Flags, Floats, Ints

_N_FOLDS = 10
# The strengths to choose from, in rows, with which a category's rate is drawn towards the prior.
_PRIOR_STRENGTHS = np.geomspace(2, 2000, 13)


@dataclass(frozen=True)
class InnerFolds:
    """Says from which other rows each training row is encoded.

    A row is encoded in its fold, and is learned from as part of its `source`. `may_use` is (folds, sources).
    """

    fold_of_row: Ints
    source_of_row: Ints
    may_use: Flags
    run_forward: bool = False

    @classmethod
    def by_group(cls, groups: Ints) -> Self:
        """Folds that each learn from all the others. Groups must be numbered at random."""
        fold_of_row = groups % _N_FOLDS
        return cls(fold_of_row, fold_of_row, ~np.eye(_N_FOLDS, dtype=np.bool_))

    @classmethod
    def by_time(cls, times: Floats, delay: float) -> Self:
        """Periods that each learn from the earlier rows whose labels were known, `delay` after them, at its start."""
        starts = np.unique(np.quantile(times, np.arange(_N_FOLDS) / _N_FOLDS, method="higher"))
        fold_of_row = np.searchsorted(starts, times, side="right") - 1
        first_fold_to_know = np.maximum(np.searchsorted(starts, times + delay), fold_of_row + 1)
        may_use = np.tri(len(starts), len(starts) + 1, dtype=np.bool_)
        return cls(fold_of_row, first_fold_to_know, may_use, run_forward=True)

    def cross_fit(self, fit_table: Callable[[Flags], Floats], points: Ints) -> Floats:
        """Encodes each row as the sum of its `points`, (terms, rows), in a table fitted on the rows that it may use."""
        values = np.empty(len(self.fold_of_row))
        for fold, may_use in enumerate(self.may_use):
            is_held_out = self.fold_of_row == fold
            table = fit_table(may_use[self.source_of_row])
            values[is_held_out] = table[points[:, is_held_out]].sum(axis=0)
        return values

    def usable_sums(self, points: Ints, size: int, values: Floats) -> Floats:
        """Adds up the rows' `values` at each point, over the rows that each fold may use. Returns (size, folds)."""
        n_sources = self.may_use.shape[1]
        sums = np.bincount(points * n_sources + self.source_of_row, values, minlength=size * n_sources)
        return np.asarray(sums.reshape(size, n_sources) @ self.may_use.T.astype(np.float64))


@dataclass(frozen=True)
class FoldedLabels:
    """The training rows' labels for one class against the rest, with their inner folds."""

    is_positive: Flags
    weights: Floats
    prior: float
    folds: InnerFolds


class TargetEncoder:
    """Encodes each point as its log-odds less the prior's, shrunk by the beta-binomial strength that fits best.

    `points` has each row's point. `min_rows` has an entry for each point, which gets 0 if it has fewer rows.
    """

    def __init__(self, points: Ints, min_rows: Floats, labels: FoldedLabels) -> None:
        self._points = points
        self._min_rows = min_rows
        self._labels = labels
        self._strength = self._choose_strength()

    def fit_table(self, is_used: Flags) -> Floats:
        """Returns each point's encoding, as the marked rows give it."""
        prior = self._labels.prior
        positives, negatives = self._sum_by_point(is_used)
        odds = (positives + self._strength * prior) / (negatives + self._strength * (1 - prior))
        counts = np.bincount(self._points, is_used, minlength=len(self._min_rows))
        return np.where(counts >= self._min_rows, np.log(odds) - logit(prior), 0.0)

    def _choose_strength(self) -> float:
        """Returns the strength of the beta prior under which the points' counts are likeliest."""
        positives, negatives = self._sum_by_point(np.ones(len(self._points), np.bool_))
        is_encoded = (positives + negatives > 0) & np.isfinite(self._min_rows)
        # Of thousands of rare codes, most have the same two counts. Such pairs sort quickest as complex numbers.
        distinct, repeats = np.unique(positives[is_encoded] + 1j * negatives[is_encoded], return_counts=True)
        alphas = self._labels.prior * _PRIOR_STRENGTHS[:, None]
        betas = (1 - self._labels.prior) * _PRIOR_STRENGTHS[:, None]
        log_likelihoods = betaln(distinct.real + alphas, distinct.imag + betas) - betaln(alphas, betas)
        return float(_PRIOR_STRENGTHS[(log_likelihoods @ repeats).argmax()])

    def _sum_by_point(self, is_used: Flags) -> tuple[Floats, Floats]:
        """Returns each point's weight of positives, and of negatives."""

        def sum_weights(is_counted: Flags) -> Floats:
            sums = np.bincount(self._points, self._labels.weights * is_counted, minlength=len(self._min_rows))
            return np.asarray(sums, np.float64)

        is_positive = self._labels.is_positive
        return sum_weights(is_used & is_positive), sum_weights(is_used & ~is_positive)
