"""From a table and options to a training sample. Training and the studies share it, and so validate alike."""

from dataclasses import dataclass

import numpy as np

from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.errors import Notice, clip_all, quote_all
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_model_features, left_out_warnings
from breakeven.training.preprocessing.text_features import can_use_text
from breakeven.training.validation.clocks import guard_against_clocks
from breakeven.training.validation.plan import ValidationPlan, plan_validation
from breakeven.training.validation.sample import TrainingSample


@dataclass(frozen=True)
class PreparedSample:
    """A sample, with the reason why each other column is no feature, and warnings of what was left out."""

    sample: TrainingSample
    left_out: dict[str, str]
    warnings: list[Notice]
    entity_columns: tuple[str, ...]  # as in the plan


def prepare_sample(table: Table, labels: Labels, options: TrainingOptions) -> PreparedSample:
    """Plans the validation, chooses the features to suit it, and encodes the rows."""
    plan = plan_validation(table, labels, options)
    return prepare_planned_sample(table, plan, options, *choose_planned_features(table, plan, options))


def choose_planned_features(
    table: Table, plan: ValidationPlan, options: TrainingOptions, *, may_be_none: bool = False
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """Returns the features that suit the plan, and the reason for leaving out each other column."""
    features, left_out = choose_model_features(table, plan.labels.rows, options)
    if options.score_column is not None:
        return features, left_out
    guarded, clocks = guard_against_clocks(features, table, plan, options)
    unfit = clocks | (plan.left_out if options.features is None else {})
    # A category whose values will not return may still have words that do.
    texts = [
        each.name for each in features if each.name in unfit and can_use_text(options) and table.holds_text(each.name)
    ]
    usable = tuple(feature for feature in guarded if feature.name not in unfit)
    usable += tuple(Feature(name, "text", notation=table.notations.get(name)) for name in texts)
    unfit = {name: reason for name, reason in unfit.items() if name not in texts}
    if not usable and not may_be_none:
        # With nothing else to learn from, the held-out figures show what these columns are worth.
        return features, left_out
    return usable, left_out | {feature.name: unfit[feature.name] for feature in features if feature.name in unfit}


def prepare_planned_sample(
    table: Table,
    plan: ValidationPlan,
    options: TrainingOptions,
    features: tuple[Feature, ...],
    left_out: dict[str, str],
) -> PreparedSample:
    """Encodes the plan's rows with these features."""
    sample = TrainingSample.from_plan(table, features, plan, options, fits_model=options.score_column is None)
    warnings = [*plan.warnings, *left_out_warnings(left_out), *_staleness_warnings(sample, plan.perishable)]
    return PreparedSample(sample, left_out, warnings, plan.entity_columns)


def _staleness_warnings(sample: TrainingSample, perishable: tuple[str, ...]) -> list[Notice]:
    """Says for how long the figures hold, if the model reads entities whose risk soon changes."""
    names = [feature.name for feature in sample.features if feature.name in perishable]
    if not names or sample.times is None:
        return []
    period_seconds = np.mean([np.ptp(sample.times[fold.is_held_out]) for fold in sample.folds])
    age_days = sample.delay / SECONDS_PER_DAY - (sample.validation.outcome_delay_days or 0)
    days = max(round(age_days + period_seconds / SECONDS_PER_DAY), 1)
    duration = "day" if days == 1 else f"{days} days"
    return [
        Notice(
            "figures_go_stale",
            f"Positives come in bursts for each value of {quote_all(names)}, so what the model knows of them goes "
            f"stale. The figures hold for its first {duration} in use, and it will do worse after that.",
            remedy=f"Train again every {duration}.",
            parts={"columns": clip_all(names), "days": days},
        )
    ]
