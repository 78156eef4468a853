"""Whether more data is worth buying: learning curves for each class, and the class mix for a labelling budget."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from breakeven._base.arrays import Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven.errors import Notice, quote, warning_fields
from breakeven.policy.spec import PolicySpec
from breakeven.studies.labelling.forecast import Forecast
from breakeven.studies.labelling.prices import label_prices
from breakeven.studies.labelling.shapes import Curve, LearningCurves, Point, Purchase, Range
from breakeven.studies.labelling.trials import Trials
from breakeven.studies.samples import prepare_study_sample
from breakeven.tables.table import Table
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions

# The shares of a class's rows at which its curve is measured, besides all of them.
_CURVE_SHARES = (1 / 2, 1 / 4, 1 / 8)
_MIN_ROWS_PER_CLASS = 4
_MAX_DOUBLINGS = 4
# A purchase that multiplies a class's rows by more than this goes far past what was measured.
_MAX_TRUSTED_GROWTH = 4


@dataclass(frozen=True, kw_only=True)
class LabellingBudget:
    """What a label costs, for all classes or by class. The budget is by default what the rows at hand would cost."""

    label_cost: float | Mapping[str, float] = 1.0
    budget: float | None = None


def learning_curves(
    table: Table,
    options: TrainingOptions,
    spec: PolicySpec | None,
    offer: LabellingBudget,
    deadline: Deadline,
    *,
    cores: int = 1,
) -> LearningCurves:
    """Measures how the cost per record falls with each class's rows, and recommends how to spend the budget."""
    deadline.report_progress(0.0, "reading")
    options = options.resolve_columns(table.columns)
    labels = read_labels(table, options)
    prices = label_prices(offer.label_cost, labels.classes)
    with threadpool_limits(1):
        table, prepared = prepare_study_sample(table, labels, options)
        deadline.report_progress(0.02, "fitting on all rows")
        trials = Trials(prepared.sample, table, options, spec, cores)
        study = _CurveStudy(trials, np.bincount(prepared.sample.codes).astype(np.float64), prices, deadline)
        curves = study.measure_curves()
        has_whole_curves = not deadline.ran_out
        steps = study.sample_progressively()

    budget = offer.budget if offer.budget else float(prices @ study.current_counts)
    has_signal = trials.has_signal()
    best = None
    at_random = None
    if has_signal and has_whole_curves:
        best, at_random = study.forecast_purchases(budget)
    warnings = [*trials.warnings, *prepared.warnings, *deadline.warnings("some trials were left out")]
    return LearningCurves(
        summary=_summarise(best, has_signal=has_signal),
        confident=best is not None and best.break_even_records is not None,
        rows=study.name_counts(study.current_counts),
        cost_per_record=_summarise_draws(trials.cost(trials.max_counts)),
        constant_cost_per_record=float(trials.constant_cost[0]),
        budget=budget,
        recommendation=best,
        at_random=at_random,
        curves=curves,
        progressive_sampling=steps,
        **warning_fields(warnings + study.list_caveats(best, has_costs=spec is not None)),
    )


class _CurveStudy:
    """Chooses which trials to run while there is time. Counts and prices are arrays by class."""

    def __init__(self, trials: Trials, current_counts: Floats, prices: Floats, deadline: Deadline) -> None:
        self._trials = trials
        self.current_counts = current_counts
        self._prices = prices
        self._deadline = deadline
        self._classes = trials.chooser.compiled_policy.classes
        self._planned_trials = (len(self._classes) + 1) * (len(_CURVE_SHARES) + _MAX_DOUBLINGS) + 2
        self._started_trials = 0

    def measure_curves(self) -> list[Curve]:
        """A curve for all classes together, and then one for each class while the others keep all their rows."""
        max_counts = self._trials.max_counts
        min_counts = max_counts.clip(max=_MIN_ROWS_PER_CLASS)
        class_count = len(self._classes)
        varied_masks = [np.ones(class_count, np.bool_), *np.eye(class_count, dtype=np.bool_)]
        # Points are keyed by their counts, since two shares of a small class may give the same.
        points_by_curve = [{tuple(max_counts): self._measure_point(max_counts)} for _ in varied_masks]
        for share in _CURVE_SHARES:
            reduced_counts = np.maximum((share * max_counts).round(), min_counts)
            for points, is_varied in zip(points_by_curve, varied_masks, strict=True):
                counts = np.where(is_varied, reduced_counts, max_counts).astype(np.int64)
                if self._start_trial("measuring the curves"):
                    points[tuple(counts)] = self._measure_point(counts)
        return [
            Curve(varies=label, points=list(reversed(points.values())))
            for label, points in zip((None, *self._classes), points_by_curve, strict=True)
        ]

    def sample_progressively(self) -> list[Point]:
        """Buys from the rows at hand as if they were on sale (after Weiss and Provost 2003).

        Each step doubles the outlay, tries a few ways to spend it, and keeps the best. No row is bought in vain.
        """
        max_counts = self._trials.max_counts
        prices = self._prices
        first_outlay_per_class = (max_counts * prices).min() / 2 ** (_MAX_DOUBLINGS - 1)
        first_counts = np.maximum(first_outlay_per_class / prices, _MIN_ROWS_PER_CLASS)
        candidates = [np.minimum(first_counts.astype(np.int64), max_counts)]
        steps: list[Point] = []
        while len(steps) <= _MAX_DOUBLINGS:
            costs = []
            for counts in candidates:
                if not self._start_trial("sampling progressively"):
                    return steps
                costs.append(self._trials.cost(counts)[0])
            best_counts = candidates[int(np.argmin(costs))]
            steps.append(self._measure_point(best_counts))
            if 2 * prices @ best_counts > prices @ max_counts:
                break
            candidates = _double_outlay(best_counts, max_counts, prices)
        return steps

    def forecast_purchases(self, budget: float) -> tuple[Purchase, Purchase]:
        """The best way to spend the budget, and what spending it on random rows would give."""
        measured = self._trials.costs_by_counts
        counts = np.array(list(measured.keys()), np.float64)
        forecast = Forecast(counts, np.array(list(measured.values())), np.random.default_rng(0))
        best_counts = forecast.best_purchase(self.current_counts, self._prices, budget)
        priors = np.array(self._trials.chooser.compiled_policy.priors)
        random_counts = priors * budget / (priors @ self._prices)
        return self._describe_purchase(forecast, best_counts), self._describe_purchase(forecast, random_counts)

    def list_caveats(self, best: Purchase | None, *, has_costs: bool) -> list[Notice]:
        """Warns of costs that were assumed, and of a recommendation that extrapolates far."""
        warnings = []
        if not has_costs:
            ratio = 1 / self._trials.chooser.compiled_policy.priors[-1] - 1
            warnings.append(
                Notice(
                    "default_costs",
                    f"No costs were given, so a false alarm costs 1 and a miss {ratio:.3g}.",
                    remedy="Give costs or a policy.",
                    parts={"ratio": float(ratio)},
                )
            )
        if best is not None:
            added_counts = np.array(list(best.rows.values()))
            if (added_counts > (_MAX_TRUSTED_GROWTH - 1) * self.current_counts).any():
                warnings.append(
                    Notice(
                        "far_extrapolation",
                        "The budget goes far past what was measured.",
                        remedy="Buy in steps that double a class, and ask again.",
                    )
                )
        return warnings

    def name_counts(self, counts: Floats | Ints) -> dict[str, int]:
        return {label: int(count) for label, count in zip(self._classes, counts, strict=True)}

    def _describe_purchase(self, forecast: Forecast, added_counts: Floats) -> Purchase:
        # Whole rows only. The small addition keeps a count that rounding left just short of a whole number.
        added_counts = np.floor(added_counts + 1e-6)
        gain = _summarise_draws(forecast.gain(self.current_counts, added_counts))
        outlay = float(self._prices @ added_counts)
        shares = added_counts / max(added_counts.sum(), 1)
        return Purchase(
            rows=self.name_counts(added_counts),
            mix=dict(zip(self._classes, shares.tolist(), strict=True)),
            gain_per_record=gain,
            break_even_records=round(outlay / gain.value) if gain.low > 0 else None,
        )

    def _measure_point(self, counts: Ints) -> Point:
        return Point(rows=self.name_counts(counts), cost_per_record=_summarise_draws(self._trials.cost(counts)))

    def _start_trial(self, stage: str) -> bool:
        """Reports progress, and says whether there is time for another trial."""
        self._started_trials += 1
        return self._deadline.has_time_left(self._started_trials / self._planned_trials, stage)


def _double_outlay(counts: Ints, max_counts: Ints, prices: Floats) -> list[Ints]:
    """Ways to spend as much again: at the same mix, or all on one class. What a class lacks comes from the others."""
    outlay = float(prices @ counts)
    candidates = []
    for added_counts in (counts, *np.diag(outlay / prices)):
        reached = np.minimum(counts + added_counts, max_counts)
        unspent = 2 * outlay - prices @ reached
        available = max_counts - reached
        price_of_available = max(float(prices @ available), 1e-300)
        topped_up = reached + available * unspent / price_of_available
        candidates.append(topped_up.round().astype(np.int64))
    return candidates


def _summarise_draws(value_and_draws: Floats) -> Range:
    """The first number, with the 95% interval of the bootstrap draws after it, stretched to include it."""
    value = float(value_and_draws[0])
    low, high = np.quantile(value_and_draws[1:], [0.025, 0.975]).tolist()
    return Range(value=value, low=min(low, value), high=max(high, value))


def _summarise(best: Purchase | None, *, has_signal: bool) -> str:
    if not has_signal:
        return (
            "A model of these rows is not clearly better than chance, so nothing shows what more labels would save. "
            "Either the features say little, or the rarest class has too few rows to tell."
        )
    if best is None:
        return "There was no time to measure the curves, so no purchase can be judged."
    rows = " and ".join(f"{count:,} more of {quote(label)}" for label, count in best.rows.items() if count)
    gain = best.gain_per_record
    if not rows:
        return "The budget buys no label."
    if best.break_even_records is None:
        return f"No gain is clear. The best buy is {rows}, which would save at most {gain.high:.2g} a record."
    return (
        f"Buy {rows}. That should save {gain.value:.2g} a record ({gain.low:.2g} to {gain.high:.2g}), "
        f"and pay for itself after {best.break_even_records:,} records."
    )
