"""Runs strategies on the same folds, within a time budget, and ranks them by what they would cost."""

import logging
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from breakeven._base.arrays import Floats
from breakeven._base.progress import Progress, silent
from breakeven.decision.costs import build_cost_matrix
from breakeven.errors import BreakevenError, Failure, InvalidInput, Notice, warning_fields
from breakeven.evaluation.held_out import build_out_of_fold_sample
from breakeven.evaluation.sample import Sample
from breakeven.model.form import Model, record_fields
from breakeven.model.scorer import Scorer
from breakeven.policy.spec import PolicySpec
from breakeven.studies.comparison.ranking import (
    ScoredRowsValidationData,
    StrategyCosts,
    build_unscored_sample,
    measure_costs,
    rank_strategies,
)
from breakeven.studies.comparison.shapes import (
    DEFAULT_BUDGET_SECONDS,
    FitDetails,
    OptionsByStrategy,
    RankingEntry,
    StrategyRanking,
    Unranked,
    mistake_costs,
)
from breakeven.studies.samples import prepare_study_sample
from breakeven.tables.table import Table
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.ensemble.cross_fitting import fit_ensemble
from breakeven.training.ensemble.fit_result import check_stored_form, collect_out_of_fold, in_row_order
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.strategies.method import build_method
from breakeven.training.unused_codes import unused_code_warnings
from breakeven.training.validation.folds import held_out_mask
from breakeven.training.validation.leaks import leak_warnings

_TIMED_ROWS = 2_048
_TIMED_REPEATS = 3
# With no more held-out rows of some class than this, the ranking comes with a warning.
_FEW_ROWS = 50

_log = logging.getLogger(__name__)


class _OutOfTime(Exception):
    """The time budget ran out before a strategy was fitted."""


class _StrategyResult(NamedTuple):
    """What running one strategy gives."""

    costs: StrategyCosts
    details: FitDetails


class _StrategyRunner:
    """Holds the rows, folds and policy that every strategy gets, and runs one strategy at a time."""

    def __init__(self, table: Table, options: TrainingOptions, spec: PolicySpec) -> None:
        self._options = options.resolve_columns(table.columns)
        self._spec = spec
        labels = read_labels(table, self._options)
        self._table, prepared = prepare_study_sample(table, labels, self._options)
        self.sample = prepared.sample
        self.is_held_out = held_out_mask(self.sample.folds)
        self.unscored_data = self._build_validation_data(
            build_unscored_sample(self.sample.labels).take(self.is_held_out)
        )

        decided = self.unscored_data.check_policy(spec)
        self.warnings = [*leak_warnings(self.sample), *decided.warnings, *prepared.warnings]
        rarest_count = np.bincount(decided.labels).min()
        if rarest_count <= _FEW_ROWS:
            self.warnings.append(
                Notice(
                    "few_rows_of_class",
                    f"One class has only {rarest_count} held-out rows, so the order is largely luck.",
                    parts={"rows": int(rarest_count)},
                )
            )

    def run(self, name: str, strategy_options: dict[str, Any], cores: int, deadline: float) -> _StrategyResult:
        """Cross-validates one strategy. Raises _OutOfTime between folds once the monotonic clock passes `deadline`."""

        def check_time(share_done: float) -> None:
            if share_done < 1 and time.monotonic() > deadline:
                raise _OutOfTime

        check_time(0)
        sample = self.sample
        texts = [field.name for field in record_fields(sample.features) if field.type == "text"]
        unused_text_warnings = STRATEGIES[name].unused_column_warnings("text", texts)
        if unused_text_warnings:
            self.warnings += unused_text_warnings
            sample = sample.without_text()
        self.warnings += unused_code_warnings(STRATEGIES[name], sample)
        if name == "cost_weights":
            strategy_options = self._add_policy_costs(name, strategy_options)
        method = build_method(sample, replace(self._options, strategy=name, strategy_options=strategy_options))
        started = time.monotonic()
        result = fit_ensemble(sample, method, cores, check_time)
        fit_seconds = time.monotonic() - started
        check_stored_form(result, sample.rows)

        validation_data = self._build_validation_data(build_out_of_fold_sample(collect_out_of_fold(result, sample)))
        logits_by_fold = result.uncorrected_out_of_fold_logits
        if logits_by_fold is None:
            logits_by_fold = result.out_of_fold_logits
        uncorrected_logits = in_row_order(logits_by_fold, sample)
        costs = measure_costs(validation_data, self._spec, uncorrected_logits)
        details = FitDetails(
            strategy_options=strategy_options,
            fit_seconds=fit_seconds,
            score_microseconds=scoring_microseconds(result.model, sample.rows),
            holds_training_rows=result.model.holds_training_rows,
        )
        return _StrategyResult(costs, details)

    def _add_policy_costs(self, name: str, strategy_options: dict[str, Any]) -> dict[str, Any]:
        """Makes `cost_weights` weight rows by the costs that it is judged on, unless it was given others."""
        if "false_positive" in strategy_options or "false_negative" in strategy_options:
            return strategy_options
        with_costs = strategy_options | mistake_costs(build_cost_matrix(self._spec.costs, self.sample.labels.classes))
        try:
            STRATEGIES[name].validate_options(with_costs).check(self.sample.features)
        except InvalidInput as error:
            self.warnings.append(
                Notice(
                    "costs_not_usable",
                    f"{name} weighs by class alone, because it cannot use these costs. {error.detail}",
                    parts={"strategy": name},
                )
            )
            return strategy_options
        return with_costs

    def _build_validation_data(self, scored: Sample) -> ScoredRowsValidationData:
        classes = self.sample.labels.classes
        return ScoredRowsValidationData(scored, classes, self._options, self._table.columns, lambda _: self._table)


def compare(
    table: Table,
    options: TrainingOptions,
    spec: PolicySpec,
    strategies: OptionsByStrategy,
    *,
    budget_seconds: float = DEFAULT_BUDGET_SECONDS,
    cores: int = 1,
    progress: Progress = silent,
) -> StrategyRanking:
    """Ranks the strategies by their out-of-fold cost under the policy, at the real-world prior of `options`.

    A strategy that fails is listed, and the others go on. Past the budget no strategy starts, and a running one stops
    at its next fold, unless none has finished yet.
    """
    started = time.monotonic()
    results: dict[str, _StrategyResult] = {}
    errors: dict[str, Exception] = {}
    with threadpool_limits(1):
        runner = _StrategyRunner(table, options, spec)
        for index, (name, strategy_options) in enumerate(strategies.items()):
            share_done = max(index / len(strategies), (time.monotonic() - started) / budget_seconds)
            progress(min(share_done, 0.99), f"fitting {name}, {index + 1} of {len(strategies)}")
            deadline = started + budget_seconds if results else np.inf
            try:
                results[name] = runner.run(name, strategy_options, cores, deadline)
            except (BreakevenError, _OutOfTime) as error:
                errors[name] = error.with_traceback(None)  # A traceback would keep the fit's rows in memory.
            except Exception as error:
                _log.exception("The strategy %s failed", name)
                cause = f"The fit of {name} broke ({type(error).__name__})."
                errors[name] = Failure("strategy_failed", cause, remedy="The log has more.", parts={"strategy": name})
    if not results:
        raise next(iter(errors.values()))

    ranking: list[RankingEntry] = []
    for standing in rank_strategies({name: result.costs for name, result in results.items()}):
        ranking.append({**standing, **results[standing["strategy"]].details})
    return StrategyRanking(
        ranking=ranking,
        unranked=[_describe_unranked(name, error, budget_seconds) for name, error in errors.items()],
        positive=runner.sample.labels.classes[-1],
        prior=float(runner.unscored_data.default_priors[-1]),
        rows=int(runner.is_held_out.sum()),
        **warning_fields(runner.warnings),
    )


def scoring_microseconds(model: Model, rows: Floats) -> float:
    """The CPU time that the model's kernels take for each record of a batch, at best of a few tries."""
    scorer = Scorer(model)
    # np.resize repeats the rows if there are too few.
    batch = np.resize(rows[:_TIMED_ROWS], (_TIMED_ROWS, rows.shape[1]))
    seconds = []
    for _ in range(_TIMED_REPEATS):
        started = time.thread_time()
        scorer.logits(batch)
        seconds.append(time.thread_time() - started)
    return 1e6 * min(seconds) / _TIMED_ROWS


def _describe_unranked(name: str, error: Exception, budget_seconds: float) -> Unranked:
    if isinstance(error, _OutOfTime):
        return Unranked(name, "out_of_time", f"The {budget_seconds:g} s ran out. Raise budget_seconds, or name fewer.")
    return Unranked(name, "failed", str(error))
