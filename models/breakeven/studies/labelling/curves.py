"""Is more data worth buying? Learning curves for each class, and the class mix for a labelling budget."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from breakeven._base.arrays import Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven.errors import quote
from breakeven.policy.spec import PolicySpec
from breakeven.studies.labelling.forecast import Forecast
from breakeven.studies.labelling.prices import label_prices
from breakeven.studies.labelling.shapes import Curve, LearningCurves, Point, Purchase, Range
from breakeven.studies.labelling.trials import Trials
from breakeven.tables.table import Table
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_features, left_out_warnings
from breakeven.training.validation.sample import TrainingSample

_SHARES = (1 / 2, 1 / 4, 1 / 8)
_FEWEST, _DOUBLINGS = 4, 4
_FAR = 4  # times the rows that a class has


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What a label costs, for all classes or by class. The budget is by default what the rows at hand would cost."""

    label_cost: float | Mapping[str, float] = 1.0
    budget: float | None = None


def learning_curves(
    table: Table, options: TrainingOptions, terms: PolicySpec | None, offer: Offer, pace: Deadline, *, cores: int = 1
) -> LearningCurves:
    pace.has_time_left(0.0, "reading")
    options = options.resolve_columns(table.columns)
    labels = read_labels(table, options)
    prices = label_prices(offer.label_cost, labels.classes)
    features, left_out = choose_features(table, labels.rows, options)
    with threadpool_limits(1):
        pace.has_time_left(0.02, "fitting on all rows")
        study = _Study(
            Trials(TrainingSample.from_table(table, features, labels, options), table, options, terms, cores), pace
        )
        curves = study.curves()
        has_curves = not pace.ran_out
        steps = study.progressive_steps(prices)
    trials, have = study.trials, np.bincount(labels.codes).astype(np.float64)
    budget, full = offer.budget or float(prices @ have), trials.cost(trials.most)
    has_signal = trials.has_signal()
    best = at_random = None
    if has_signal and has_curves:
        forecast = Forecast(np.array([*trials.costs], np.float64), np.array([*trials.costs.values()]), study.rng)
        mix = np.array(trials.chooser.compiled_policy.priors)
        best = study.purchase(forecast, have, forecast.best_purchase(have, prices, budget), prices)
        at_random = study.purchase(forecast, have, mix * budget / (mix @ prices), prices)
    warnings = [*trials.warnings, *left_out_warnings(left_out), *pace.warnings("some trials were left out")]
    if terms is None:
        ratio = 1 / trials.chooser.compiled_policy.priors[-1] - 1
        warnings.append(
            f"No costs were given, so a false alarm costs 1 and a miss {ratio:.3g}. Give costs or a policy."
        )
    if best and any(more > (_FAR - 1) * own for more, own in zip(best.rows.values(), have, strict=True)):
        warnings.append("The budget goes far past what was measured. Buy in steps that double a class, and ask again.")
    return LearningCurves(
        summary=_summary(best, has_signal=has_signal),
        confident=best is not None and best.break_even_records is not None,
        rows=study.by_class(have),
        cost_per_record=_range(full),
        constant_cost_per_record=float(trials.constant_cost[0]),
        budget=budget,
        recommendation=best,
        at_random=at_random,
        curves=curves,
        progressive_sampling=steps,
        warnings=warnings,
    )


class _Study:
    def __init__(self, trials: Trials, pace: Deadline) -> None:
        self.trials, self._pace, self._classes = trials, pace, trials.chooser.compiled_policy.classes
        self.rng = np.random.default_rng(0)
        self._planned, self._done = (len(self._classes) + 1) * (len(_SHARES) + _DOUBLINGS) + 2, count(1)

    def curves(self) -> list[Curve]:
        """Every class together, and then each one while the others keep all their rows."""
        most, size = self.trials.most, len(self._classes)
        varied = [np.ones(size, np.bool_), *np.eye(size, dtype=np.bool_)]
        points = [{tuple(most): self._point(most)} for _ in varied]
        for share in _SHARES:
            for own, which in zip(points, varied, strict=True):
                counts = np.where(which, np.maximum((share * most).round(), most.clip(max=_FEWEST)), most).astype(
                    np.int64
                )
                if self._goes_on("measuring the curves"):
                    own[tuple(counts)] = self._point(counts)
        return [
            Curve(varies=label, points=[*own.values()][::-1])
            for label, own in zip((None, *self._classes), points, strict=True)
        ]

    def progressive_steps(self, prices: Floats) -> list[Point]:
        """Buys from the rows at hand as if they were on sale (after Weiss and Provost 2003).

        Each step doubles the outlay, tries a few ways to spend it, and keeps the best. No row is bought in vain.
        """
        most = self.trials.most
        start = np.maximum((most * prices).min() / 2 ** (_DOUBLINGS - 1) / prices, _FEWEST)
        options, steps = [np.minimum(start.astype(np.int64), most)], list[Point]()
        while len(steps) <= _DOUBLINGS:
            costs = [self.trials.cost(own)[0] for own in options if self._goes_on("sampling progressively")]
            if len(costs) < len(options):
                break
            counts = options[int(np.argmin(costs))]
            steps.append(self._point(counts))
            if 2 * prices @ counts > prices @ most:
                break
            options = [*_doubled(counts, most, prices)]
        return steps

    def purchase(self, forecast: Forecast, have: Floats, more: Floats, prices: Floats) -> Purchase:
        more = np.floor(more + 1e-6)
        gain, spent = _range(forecast.gain(have, more)), float(prices @ more)
        return Purchase(
            rows=self.by_class(more),
            mix=dict(zip(self._classes, (more / max(more.sum(), 1)).tolist(), strict=True)),
            gain_per_record=gain,
            break_even_records=round(spent / gain.value) if gain.low > 0 else None,
        )

    def by_class(self, counts: Floats | Ints) -> dict[str, int]:
        return dict(zip(self._classes, map(int, counts), strict=True))

    def _point(self, counts: Ints) -> Point:
        return Point(rows=self.by_class(counts), cost_per_record=_range(self.trials.cost(counts)))

    def _goes_on(self, stage: str) -> bool:
        return self._pace.has_time_left(next(self._done) / self._planned, stage)


def _doubled(counts: Ints, most: Ints, prices: Floats) -> Iterator[Ints]:
    """Twice the outlay: at the same mix, or all on one class. What a class cannot supply goes to the others."""
    outlay = float(prices @ counts)
    for more in (counts, *np.diag(outlay / prices)):
        reached = np.minimum(counts + more, most)
        spare = most - reached
        yield (
            (reached + spare * (2 * outlay - prices @ reached) / max(float(prices @ spare), 1e-300))
            .round()
            .astype(np.int64)
        )


def _range(values: Floats) -> Range:
    low, high = np.quantile(values[1:], [0.025, 0.975]).tolist()
    return Range(value=float(values[0]), low=min(low, float(values[0])), high=max(high, float(values[0])))


def _summary(best: Purchase | None, *, has_signal: bool) -> str:
    if not has_signal:
        return (
            "A model of these rows is not clearly better than chance, so nothing shows what more labels would save. "
            "Either the features say little, or the rarest class has too few rows to tell."
        )
    if best is None:
        return "There was no time to measure the curves, so no purchase can be judged."
    rows = " and ".join(f"{more:,} more of {quote(label)}" for label, more in best.rows.items() if more)
    gain = best.gain_per_record
    if not rows:
        return "The budget buys no label."
    if best.break_even_records is None:
        return f"No gain is clear. The best buy is {rows}, which would save at most {gain.high:.2g} a record."
    return (
        f"Buy {rows}. That should save {gain.value:.2g} a record ({gain.low:.2g} to {gain.high:.2g}), "
        f"and pay for itself after {best.break_even_records:,} records."
    )
