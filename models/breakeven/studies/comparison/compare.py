"""Runs strategies on the same folds, and ranks them by what they would cost."""

import logging
import time
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from breakeven._base.arrays import Floats
from breakeven.decision.costs import build_cost_matrix
from breakeven.errors import BreakevenError, Failure, InvalidInput
from breakeven.evaluation.held_out import build_out_of_fold_sample
from breakeven.evaluation.sample import Sample as Scored
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.policy.spec import PolicySpec
from breakeven.studies.comparison.ranking import Costed, ScoredRowsValidationData, costed, ranked, unscored
from breakeven.studies.comparison.shapes import (
    DEFAULT_BUDGET_SECONDS,
    Entrants,
    StrategyRanking,
    Unranked,
    mistake_costs,
)
from breakeven.tables.table import Table
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.ensemble.cross_fitting import fit_ensemble
from breakeven.training.ensemble.fit_result import check_stored_form, collect_out_of_fold, in_row_order
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_features, left_out_warnings
from breakeven.training.strategies.method import method_for
from breakeven.training.train import Progress, ignore_progress
from breakeven.training.validation.folds import held_out_mask
from breakeven.training.validation.leaks import leak_warnings
from breakeven.training.validation.sample import TrainingSample

_TIMED_ROWS = 2_048
_FEW_ROWS = 50
_COST_WEIGHTS = "cost_weights"

_log = logging.getLogger(__name__)


class _OutOfTime(Exception):
    pass


class _Contest:
    """The rows, folds and terms that every strategy gets."""

    def __init__(self, table: Table, options: TrainingOptions, terms: PolicySpec) -> None:
        self.table, self.options, self.terms = table, options.resolve_columns(table.columns), terms
        labels = read_labels(table, self.options)
        features, left_out = choose_features(table, labels.rows, self.options)
        self.sample = TrainingSample.from_table(table, features, labels, self.options)
        self.held = held_out_mask(self.sample.folds)
        self.basis = self._basis(unscored(labels).take(self.held))
        decided = self.basis.checked(terms)
        self.warnings = [*leak_warnings(self.sample), *decided.warnings, *left_out_warnings(left_out)]
        if (fewest := np.bincount(decided.labels).min()) <= _FEW_ROWS:
            self.warnings.append(f"One class has only {fewest} held-out rows, so the order is largely luck.")

    def options_of(self, name: str, stated: dict[str, Any]) -> dict[str, Any]:
        """`cost_weights` weighs rows by the costs that it is judged on, unless it is told others."""
        if name != _COST_WEIGHTS or stated.keys() & {"false_positive", "false_negative"}:
            return stated
        own = stated | mistake_costs(build_cost_matrix(self.terms.costs, self.sample.labels.classes))
        try:
            STRATEGIES[name].checked(own).check(self.sample.features)
        except InvalidInput as error:
            self.warnings.append(f"{name} weighs by class alone, because it cannot use these costs. {error.detail}")
            return stated
        return own

    def run(self, name: str, stated: dict[str, Any], cores: int, deadline: float) -> tuple[Costed, dict[str, Any]]:
        def check_time(share: float) -> None:
            if share < 1 and time.monotonic() > deadline:
                raise _OutOfTime

        check_time(0)
        sample, own = self.sample, self.options_of(name, stated)
        method = method_for(sample, replace(self.options, strategy=name, strategy_options=own))
        started = time.monotonic()
        outcome = fit_ensemble(sample, method, cores, check_time)
        seconds = time.monotonic() - started
        check_stored_form(outcome, sample.rows)
        basis = self._basis(build_out_of_fold_sample(collect_out_of_fold(outcome, sample)))
        uncorrected = in_row_order(outcome.uncorrected_out_of_fold_logits or outcome.out_of_fold_logits, sample)
        return costed(basis, self.terms, uncorrected, sample.groups[self.held]), {
            "strategy_options": own,
            "fit_seconds": seconds,
            "score_microseconds": scoring_microseconds(outcome.model, sample.rows),
            "holds_training_rows": outcome.model.holds_training_rows,
        }

    def _basis(self, scored: Scored) -> ScoredRowsValidationData:
        return ScoredRowsValidationData(
            scored, self.sample.labels.classes, self.options, self.table.columns, lambda _: self.table
        )


def compare(
    table: Table,
    options: TrainingOptions,
    terms: PolicySpec,
    entrants: Entrants,
    *,
    budget_seconds: float = DEFAULT_BUDGET_SECONDS,
    cores: int = 1,
    progress: Progress = ignore_progress,
) -> StrategyRanking:
    """The real-world prior is that of `options`. A strategy that fails is listed, and the others go on.

    Past the budget no strategy starts, and a running one stops at its next fold, unless none has finished yet.
    """
    started = time.monotonic()
    results: dict[str, tuple[Costed, dict[str, Any]]] = {}
    errors: dict[str, Exception] = {}
    with threadpool_limits(1):
        contest = _Contest(table, options, terms)
        for number, (name, stated) in enumerate(entrants.items()):
            share = max(number / len(entrants), (time.monotonic() - started) / budget_seconds)
            progress(min(share, 0.99), f"fitting {name}, {number + 1} of {len(entrants)}")
            try:
                results[name] = contest.run(name, stated, cores, started + budget_seconds if results else np.inf)
            except (BreakevenError, _OutOfTime) as error:
                errors[name] = error.with_traceback(None)  # which would keep its rows in memory
            except Exception as error:
                _log.exception("The strategy %s failed", name)
                errors[name] = Failure(
                    "strategy_failed", f"The fit of {name} broke ({type(error).__name__}). The log has more."
                )
    if not results:
        raise next(iter(errors.values()))
    ranking = ranked({name: each for name, (each, _) in results.items()})
    return StrategyRanking(
        ranking=[each | results[each["strategy"]][1] for each in ranking],
        unranked=[_unranked(name, error, budget_seconds) for name, error in errors.items()],
        positive=contest.sample.labels.classes[-1],
        prior=float(contest.basis.default_priors[-1]),
        rows=int(contest.held.sum()),
        warnings=contest.warnings,
    )


def scoring_microseconds(model: Model, rows: Floats) -> float:
    """CPU time for each record of a batch, in the kernels alone."""
    scorer, batch, times = Scorer(model), np.resize(rows[:_TIMED_ROWS], (_TIMED_ROWS, rows.shape[1])), []
    for _ in range(3):
        started = time.thread_time()
        scorer.logits(batch)
        times.append(time.thread_time() - started)
    return 1e6 * min(times) / _TIMED_ROWS


def _unranked(name: str, error: Exception, budget_seconds: float) -> Unranked:
    if isinstance(error, _OutOfTime):
        return Unranked(name, "out_of_time", f"The {budget_seconds:g} s ran out. Raise budget_seconds, or name fewer.")
    return Unranked(name, "failed", str(error))
