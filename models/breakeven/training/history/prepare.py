"""From a table and options to a training sample that has features from history."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from breakeven.errors import InvalidInput
from breakeven.history.inputs import InputReader
from breakeven.model.form import Feature, History
from breakeven.tables.table import Table
from breakeven.training.history.candidates import list_key_columns
from breakeven.training.history.choose import choose_history
from breakeven.training.history.inputs import describe_time
from breakeven.training.history.notices import history_warnings, time_of_day_warnings, unlisted_key_warnings
from breakeven.training.history.outcomes import with_training_history
from breakeven.training.history.settings import find_thinning
from breakeven.training.labels import Labels
from breakeven.training.options import HistoryOptions, TrainingOptions
from breakeven.training.validation.column_names import names_an_entity
from breakeven.training.validation.leaks import Sources, presence_gives_away
from breakeven.training.validation.plan import ValidationPlan, plan_validation
from breakeven.training.validation.prepare import PreparedSample, choose_planned_features, prepare_planned_sample
from breakeven.training.validation.sample import TrainingSample


@dataclass(frozen=True)
class PreparedHistory:
    """A history, the table with a column for each of its features, and the sample that has those.

    `plain` is the sample that training would have had without history, or None if that has no feature.
    """

    history: History
    table: Table
    prepared: PreparedSample
    plain: TrainingSample | None
    pays: bool

    def list_sources(self) -> Sources:
        """What its features take from a row itself, for the test of leaks: amounts, and whether each key is there."""
        inputs = self.history.inputs[1:]
        values = InputReader(inputs).read_dataset(self.table)[self.prepared.sample.labels.rows]
        return [
            (
                Feature(each.feature.name, "number"),
                np.isnan(column).astype(np.float64) if each.role == "key" else column,
            )
            for each, column in zip(inputs, values.T, strict=True)
        ]


def prepare_history(table: Table, labels: Labels, options: TrainingOptions, stated: HistoryOptions) -> PreparedHistory:
    """Plans the validation, chooses a history, and encodes the rows with its features."""
    if (error := find_thinning(labels, options)) is not None:
        raise error
    plan = plan_validation(table, labels, options)
    time = describe_time(table, str(plan.validation.time), plan.labels.rows)
    features, left_out = _choose_plain_features(table, plan, options)
    plain = TrainingSample.from_plan(table, features, plan, options, fits_model=True) if features else None
    key_columns = _list_key_columns(table, plan, options, stated)

    # What a model learns of an entity is fixed at training, and would hide the worth of outcomes that go on coming in.
    with_bursts: list[str] = []
    codes: list[str] = []
    if options.outcome_delay_days is not None:
        with_bursts = [name for name in plan.perishable if name in key_columns]
        codes = [each.name for each in features if each.name in key_columns and _is_code(each)]
    choice = choose_history(
        table, plan, options, stated, time=time, columns=key_columns, plain=plain, hidden=[*with_bursts, *codes]
    )
    history = choice.history
    read = {each.feature.name for each in history.inputs}
    replaced = read.intersection(with_bursts)
    if options.features is None:
        replaced.update(name for name in codes if _reads_outcomes_of(history, name))
    kept = [structs.replace(each, optional=False) for each in features if each.name not in replaced]
    kept += [Feature(name, "number") for name in history.feature_names]
    if plan.fresh is not None and replaced.issuperset(plan.perishable):
        plan = plan.fresh

    extended = with_training_history(table, history, options.target, labels.classes, plan.validation)
    left_out = {name: reason for name, reason in left_out.items() if name not in read}
    prepared = prepare_planned_sample(extended, plan, options, tuple(kept), left_out)
    warnings = [*history_warnings(history, choice.span, pays=choice.pays), *prepared.warnings]
    warnings += time_of_day_warnings(table, plan)
    if not stated.keys:
        warnings += unlisted_key_warnings(history, options)
    return PreparedHistory(history, extended, replace(prepared, warnings=warnings), plain, choice.pays)


def _list_key_columns(
    table: Table, plan: ValidationPlan, options: TrainingOptions, stated: HistoryOptions
) -> list[str]:
    """The columns of the stated keys, or else those that may be keys."""
    if stated.keys:
        return [name for key in stated.keys for name in key]
    columns = [name for name in list_key_columns(table, plan, options) if not _leaks(table, name, plan.labels)]
    if not columns:
        raise InvalidInput(
            "keys_required",
            "history needs a column of entities that return, such as cards or machines, and none was found.",
            remedy='Name it, as in "history": {"keys": ["card"]}, or set history to false. '
            "If all rows are of one entity, name a column that has one value.",
            parts={"option": "history"},
            at="/history",
        )
    return columns


def _leaks(table: Table, name: str, labels: Labels) -> bool:
    is_present = table.columns[name].is_not_null().to_numpy()[labels.rows]
    return presence_gives_away(is_present, labels.codes == len(labels.classes) - 1)


def _is_code(feature: Feature) -> bool:
    return bool(feature.hashed) or (feature.type == "number" and names_an_entity(feature.name))


def _reads_outcomes_of(history: History, column: str) -> bool:
    """Whether the history has the past outcomes of this column's entities, which tell all that its codes would."""
    keys = [history.keys[each.key] for each in history.features if each.statistic == "positive_rate"]
    return any([field.feature.name for field in key] == [column] for key in keys)


def _choose_plain_features(
    table: Table, plan: ValidationPlan, options: TrainingOptions
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """There may be none, since a time and a key are enough for a history."""
    try:
        return choose_planned_features(table, plan, options, may_be_none=True)
    except InvalidInput as error:
        if error.code != "no_features":
            raise
        return (), {}
