"""Plans the validation: which rows count, and how they are held out so that they stand in for live traffic."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from msgspec import structs

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision_log.bookkeeping import DECIDED_AT, find_bookkeeping_columns
from breakeven.errors import InvalidInput, Notice, clip, quote, quote_all
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.fitted import Validation
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table, as_floats
from breakeven.training.labels import Labels
from breakeven.training.options import CHOSEN_FROM, TrainingOptions
from breakeven.training.validation.bursts import BurstSearch
from breakeven.training.validation.dependence import entities_have_bursts, entities_have_own_bursts
from breakeven.training.validation.find_entities import FoundEntities, find_entities
from breakeven.training.validation.find_time import TimeFinder
from breakeven.training.validation.folds import N_FOLDS, number_groups
from breakeven.training.validation.timelines import Timeline, history_needs_time, read_timeline
from breakeven.training.validation.young_rows import (
    MatureRows,
    check_can_count_days,
    has_later_periods,
    keep_mature_rows,
)

_MIN_DECISION_SPAN_SECONDS = 86_400
_MAX_ENTITY_COLUMNS = 8
_SAY_OTHERWISE = "To choose otherwise, state time or group, or set validation to random."
_SAY_ANOTHER_TIME = "To choose otherwise, state time."


@dataclass(frozen=True, kw_only=True)
class ValidationPlan:
    """The rows to learn from, and what ties them together. Each array has an entry for each of `labels.rows`."""

    validation: Validation
    labels: Labels
    entities: Ints | None = None
    # Whether learners may tell the entities apart, since live rows may be of the same ones.
    entities_may_return: bool = False
    # The rows' time, which the folds follow only under the scheme `time`.
    timeline: Timeline | None = None
    delay: float = 0.0  # the gap before each period, in the unit of `times`
    # Columns of entities of which a model kept for long would know less than the folds do.
    perishable: tuple[str, ...] = ()
    # The plan for a model that reads none of those, and so needs no longer gap. None if there are none.
    fresh: "ValidationPlan | None" = None
    # Under the scheme `time`, the columns that were found to name entities.
    entity_columns: tuple[str, ...] = ()
    # Columns that would be features and must not be, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)

    @property
    def times(self) -> Floats | None:
        """The times that the folds follow, if they do."""
        return self.timeline.filled() if self.timeline is not None and self.validation.scheme == "time" else None


def plan_validation(table: Table, labels: Labels, options: TrainingOptions) -> ValidationPlan:
    """Uses the time and the entities that `options` state, and finds those that they do not."""
    taken = {find_column(name, table.columns) for name in (CHOSEN_FROM, *(options.monotone or ()))}
    taken.update(options.roles().values())
    taken.update(name for name in find_bookkeeping_columns(table.columns) if not _may_order_decisions(table, name))
    columns = [name for name in table.columns if name not in taken]
    if options.validation == "random":
        return _plan_random(table, labels, options, columns)

    found_entities = find_entities(table, labels, columns)
    stated = [] if options.group is None else [options.group]
    entity_names = [*stated, *(each.name for each in found_entities)][:_MAX_ENTITY_COLUMNS]
    entities = [_read_entities(table, labels, name) for name in entity_names]
    search = BurstSearch(table, labels, columns)

    def follow(timeline: Timeline) -> tuple[MatureRows, list[str]]:
        """The mature rows along a timeline, and the columns of entities, with any that only its bursts show."""
        times = timeline.filled()
        is_positive = labels.codes == len(labels.classes) - 1
        has_bursts = any(entities_have_bursts(times, each, is_positive) for each in entities)
        bursting = None if has_bursts else search.find_entities(times)
        mature = keep_mature_rows(labels, timeline, options, has_bursts=has_bursts or bursting is not None)
        return mature, entity_names if bursting is None else [bursting, *entity_names]

    if options.time is not None:
        return _plan_by_time(table, options, *follow(_read_stated_time(table, labels, options.time)), None)

    # History makes records carry the time, so that must be a field of theirs which the user has not ruled out.
    barred = (*(options.ignore or ()), *find_bookkeeping_columns(table.columns)) if options.history else ()
    finder = TimeFinder(table, labels, options, [name for name in columns if name not in barred])
    unusable = None
    with_no_unit = None
    named_count = len(stated) + sum(each.is_named for each in found_entities)  # those come first
    found_times = chain(finder.find(entities[:named_count]), finder.find_by_bursts(entities, search))
    if options.history:
        found_times = chain(finder.find_for_history(), found_times)
    for found in found_times:
        if options.outcome_delay_days and not found.timeline.has_unit:
            with_no_unit = with_no_unit or found.timeline
            continue
        mature, names = follow(found.timeline)
        if has_later_periods(mature):
            return _plan_by_time(table, options, mature, names, found.evidence)
        unusable = unusable or mature
    if options.history:
        if unusable is None and with_no_unit is not None:
            check_can_count_days(with_no_unit, options)
        raise history_needs_time(None if unusable is None else unusable.timeline.name)
    if unusable is None:
        _refuse_delay_without_time(options)
        dates = [timeline.name for timeline in finder.timelines if timeline.has_dates]
        no_time = f"The rows are alike along {quote_all(dates)}" if dates else "No column gives each row's time"
        plan = _plan_without_time(table, labels, options, found_entities, no_time)
        bursts = search.find_without_time() if plan.entities is None else None
        if bursts is None:
            return plan
        plan = _plan_without_time(table, labels, options, [bursts.entities], no_time)
        return replace(plan, warnings=[bursts.warning])
    no_time = f"{quote(unusable.timeline.name)} has too few rows of some class in its earlier or later periods"
    return _with_mature_rows(_plan_without_time(table, unusable.labels, options, found_entities, no_time), unusable)


def _may_order_decisions(table: Table, name: str) -> bool:
    """Whether this is the time of decisions that span days. Within one sitting it is only the order of a file."""
    if key_of(name) != DECIDED_AT or table.type_of(name) != "datetime" or table.columns[name].has_nulls():
        return False
    # A first try, days before the sitting, does not count.
    early, late = np.quantile(as_floats(table.columns[name]), [0.05, 0.95])
    return bool(late - early >= _MIN_DECISION_SPAN_SECONDS)


def _plan_random(table: Table, labels: Labels, options: TrainingOptions, columns: list[str]) -> ValidationPlan:
    """The user's word holds. A time serves only to leave out the rows that a stated delay makes too young."""
    reason = "Rows were held out at random, because validation is set to random."
    plan = ValidationPlan(validation=Validation(scheme="random", reason=reason), labels=labels)
    if not options.outcome_delay_days:
        return plan
    timeline = next(_stated_or_found_times(table, labels, options, columns), None)
    if timeline is None:
        _refuse_delay_without_time(options)
        return plan
    return replace(_with_mature_rows(plan, keep_mature_rows(labels, timeline, options)), timeline=None)


def _stated_or_found_times(
    table: Table, labels: Labels, options: TrainingOptions, columns: list[str]
) -> Iterator[Timeline]:
    if options.time is not None:
        yield _read_stated_time(table, labels, options.time)
    for found in TimeFinder(table, labels, options, columns).find([]):
        yield found.timeline


def _plan_by_time(
    table: Table, options: TrainingOptions, mature: MatureRows, entity_names: list[str], evidence: str | None
) -> ValidationPlan:
    name = mature.timeline.name
    group = options.group or next((each for each in entity_names if each != name), None)
    reason = f"Later rows were predicted from earlier ones, by {quote(name)}"
    reason += ", as stated." if evidence is None else f", which was taken for the time because {evidence}."
    if group is not None:
        reason += f" Where a {quote(group)} returns, its earlier rows were learned from, as they will have been in use."
    last_time = float(np.nanmax(as_floats(table.columns[name])[mature.labels.rows]))
    aged = mature.with_age_in_use()
    perishable = _find_perishable(table, options, mature, entity_names) if aged.age_in_use else ()
    plan = ValidationPlan(
        validation=Validation(scheme="time", time=name, group=group, reason=reason, last_time=last_time),
        labels=mature.labels,
        entities=None if group is None else _read_entities(table, mature.labels, group),
        entities_may_return=options.group is None,
        entity_columns=tuple(each for each in entity_names if each != name),
    )
    last_words = "" if evidence is None else f" {_SAY_ANOTHER_TIME if options.history else _SAY_OTHERWISE}"
    fresh = _with_mature_rows(plan, mature, last_words)
    if not perishable:
        return fresh
    return replace(_with_mature_rows(plan, aged, last_words), perishable=perishable, fresh=fresh)


def _find_perishable(table: Table, options: TrainingOptions, mature: MatureRows, names: list[str]) -> tuple[str, ...]:
    """Those of the columns of entities that a model may read, and whose positives come in bursts."""
    if options.score_column is not None:
        return ()
    times = mature.timeline.filled()
    is_positive = mature.labels.codes == len(mature.labels.classes) - 1
    return tuple(
        name
        for name in options.candidate_columns(names)
        if entities_have_own_bursts(times, _read_entities(table, mature.labels, name), is_positive)
    )


def _plan_without_time(
    table: Table, labels: Labels, options: TrainingOptions, found: list[FoundEntities], no_time: str
) -> ValidationPlan:
    """`no_time` is a sentence, without its full stop, that says why the rows are not held out by time."""
    if options.group is not None:
        reason = f"The rows of each {quote(options.group)} were held out together, as stated. {no_time}."
        validation = Validation(scheme="group", group=options.group, reason=reason)
        return ValidationPlan(
            validation=validation, labels=labels, entities=_read_entities(table, labels, options.group)
        )

    for candidate in sorted(found, key=lambda entities: entities.outlook != "new"):
        entities = _read_entities(table, labels, candidate.name)
        if candidate.outlook == "known" or not _can_hold_out(entities, labels):
            continue
        is_new = candidate.outlook == "new"
        reason = (
            f"The rows of each {quote(candidate.name)} were held out together, so the figures are for new ones: "
            f"{candidate.evidence}. {no_time}. {_SAY_OTHERWISE}"
        )
        return ValidationPlan(
            validation=Validation(scheme="group", group=candidate.name, reason=reason),
            labels=labels,
            entities=entities,
            entities_may_return=not is_new,
            left_out={candidate.name: "identifier"} if is_new and candidate.is_identifier else {},
        )

    reason = f"Rows were held out at random. {no_time}."
    known = next((entities for entities in found if entities.outlook == "known"), None)
    if known is not None:
        reason += f" Live rows are expected to repeat the values of {quote(known.name)}: {known.evidence}."
    return ValidationPlan(validation=Validation(scheme="random", reason=f"{reason} {_SAY_OTHERWISE}"), labels=labels)


def _with_mature_rows(plan: ValidationPlan, mature: MatureRows, last_words: str = "") -> ValidationPlan:
    validation = structs.replace(
        plan.validation,
        reason=plan.validation.reason + mature.describe(has_gaps=plan.validation.scheme == "time") + last_words,
        outcome_delay_days=mature.delay_days,
        young_rows=mature.young_rows,
    )
    return replace(
        plan,
        validation=validation,
        labels=mature.labels,
        timeline=mature.timeline,
        delay=mature.delay,
        warnings=mature.warnings(),
    )


def _can_hold_out(entities: Ints, labels: Labels) -> bool:
    """Whether each class has enough entities for every fold."""
    is_natural: Flags = ~labels.is_chosen
    return all(
        len(np.unique(entities[is_natural & (labels.codes == code)])) >= N_FOLDS for code in range(len(labels.classes))
    )


def _read_entities(table: Table, labels: Labels, name: str) -> Ints:
    return number_groups(encode_dataset(table, [infer_feature(name, table)])[labels.rows].ravel())


def _read_stated_time(table: Table, labels: Labels, name: str) -> Timeline:
    timeline = read_timeline(table, name, labels.rows)
    missing_rows = labels.rows[~timeline.is_known]
    if len(missing_rows):
        first_row = int(missing_rows[0]) + 1
        raise InvalidInput(
            "missing_time",
            f"The time {quote(name)} is missing in {len(missing_rows):,} labelled rows, first in row {first_row}.",
            remedy="Fill them in or remove them.",
            parts={"column": clip(name), "count": len(missing_rows), "row": first_row},
            at="/time",
        )
    return timeline


def _refuse_delay_without_time(options: TrainingOptions) -> None:
    if options.outcome_delay_days:
        raise InvalidInput(
            "time_required",
            "outcome_delay_days needs each row's date, and no column was found that gives it.",
            remedy="Name the column in time, or set outcome_delay_days to null.",
            parts={"option": "time"},
            at="/outcome_delay_days",
        )
