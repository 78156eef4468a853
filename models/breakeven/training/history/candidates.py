"""Lists the keys, amounts and half-lives that a history might have, going by no label."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.decision_log.bookkeeping import find_bookkeeping_columns
from breakeven.tables.find_text import are_sentences
from breakeven.tables.table import Table, as_floats
from breakeven.training.history.settings import is_monotone
from breakeven.training.options import Key, TrainingOptions
from breakeven.training.validation import column_names as names
from breakeven.training.validation.plan import ValidationPlan
from breakeven.training.validation.timelines import rank_correlation

_MINUTE = 60.0
_HOUR = 3600.0
# Half-lives come from a fixed ladder, so that training again usually gives the same ones, and no state is rebuilt.
_LADDER = (
    *(0.05, 0.25, 1.0, 4.0, 15.0, _MINUTE, 4 * _MINUTE, 15 * _MINUTE, _HOUR, 4 * _HOUR, 12 * _HOUR),
    *(days * SECONDS_PER_DAY for days in (1, 3, 10, 30, 90, 365, 3 * 365, 10 * 365)),
)
# A time with no unit counts as days.
_UNITLESS_LADDER = tuple(step * 10.0**power * SECONDS_PER_DAY for power in range(-3, 13) for step in (1, 3))
_MAX_RUNGS = 11
# The shortest half-life is about as long as this quantile of the gaps between an entity's records.
_SHORT_GAP_QUANTILE = 0.002

_MIN_REPEATED_SHARE = 0.02
_MIN_UNNAMED_VALUES = 3
# A column that nearly always has one value would only tell the stream's good days from its bad ones.
_MAX_VALUE_SHARE = 0.9
_MAX_KEY_COLUMNS = 24
_MAX_AMOUNT_COLUMNS = 64
_MAX_PAIR_OWNERS = 3
_MAX_PAIR_PARTNERS = 6
# A pair must have so many times the values of each of its columns, or it is only that column again.
_MIN_PAIR_GROWTH = 1.02
_MAX_CLOCK_CORRELATION = 0.95


def list_key_columns(table: Table, plan: ValidationPlan, options: TrainingOptions) -> list[str]:
    """The columns whose values repeat, and so may name entities. The likelier come first."""
    usable = _usable_columns(table, plan, options)
    group = plan.validation.group
    if options.features is not None:
        unlisted = _usable_columns(table, plan, replace(options, features=None))
        usable += [name for name in unlisted if name not in usable and _names_a_party(name, group)]
    if options.group is not None and options.group not in (*usable, *(options.ignore or ())):
        usable.append(options.group)

    ranked = []
    for name in usable:
        if is_monotone(name, options):
            continue
        is_named = name == group or names.names_an_entity(name)
        value_count = _count_key_values(table, name, is_named=is_named)
        if value_count:
            ranked.append(((name == options.group, is_named, table.type_of(name) == "category", value_count), name))
    return [name for _, name in sorted(ranked, key=lambda entry: entry[0], reverse=True)][:_MAX_KEY_COLUMNS]


def list_amount_columns(table: Table, plan: ValidationPlan, options: TrainingOptions, times: Floats) -> list[str]:
    """The columns of numbers that are neither names nor clocks. `times` has an entry for each row of the table."""
    return [
        name
        for name in _usable_columns(table, plan, options)
        if table.type_of(name) == "number"
        and not names.names_an_entity(name)
        and table.columns[name].drop_nulls().n_unique() > 1
        and abs(rank_correlation(times, as_floats(table.columns[name]))) < _MAX_CLOCK_CORRELATION
    ][:_MAX_AMOUNT_COLUMNS]


def list_pairs(table: Table, columns: Sequence[str], hashes_of: Callable[[str], Floats]) -> Iterator[Key]:
    """Pairs such as a card and a country, which show what is new for an entity. `columns` are the likeliest first."""
    # Numbers come last. They may be quantities, but a payee's account is often a plain number too.
    codes = sorted(columns, key=lambda name: table.type_of(name) != "category" and not names.names_an_entity(name))
    codes = codes[:_MAX_PAIR_PARTNERS]
    numbers = {name: np.unique(hashes_of(name), return_inverse=True)[1] for name in codes}
    for first, second in product(range(min(len(codes), _MAX_PAIR_OWNERS)), range(len(codes))):
        if first < second and _is_worth_pairing(numbers[codes[first]], numbers[codes[second]]):
            yield codes[first], codes[second]


def list_half_lives(times: Floats, entities: Ints, span: float, *, has_unit: bool) -> tuple[float, ...]:
    """The rungs from the shortest gaps between an entity's records, up to the `span` of the rows."""
    order = np.lexsort((times, entities))
    gaps = np.diff(times[order])[(np.diff(entities[order]) == 0) & (entities[order[1:]] >= 0)]
    gaps = gaps[gaps > 0]
    shortest = np.quantile(gaps, _SHORT_GAP_QUANTILE) if len(gaps) else span
    ladder = _LADDER if has_unit else _UNITLESS_LADDER
    within_span = [rung for rung in ladder if rung <= span] or [ladder[0]]
    rungs = [rung for rung in within_span if rung >= shortest / 2] or within_span[-1:]
    return tuple(rungs[-_MAX_RUNGS:])


def _names_a_party(name: str, group: str | None) -> bool:
    """A place or a kind that is left out of the features may be barred, and must not come back as a key."""
    return (name == group or names.names_an_entity(name)) and not names.has_word(name, names.PLACE_OR_KIND)


def _usable_columns(table: Table, plan: ValidationPlan, options: TrainingOptions) -> list[str]:
    excluded: Collection[str | None] = {plan.validation.time, *find_bookkeeping_columns(table.columns)}
    return [name for name in options.candidate_columns(table.columns) if name not in excluded]


def _count_key_values(table: Table, name: str, *, is_named: bool) -> int:
    """How many values the column has, or 0 if it can be no key."""
    column = table.columns[name].drop_nulls()
    column_type = table.type_of(name)
    if column_type == "datetime" or (table.holds_text(name) and are_sentences(column.unique())):
        return 0
    if column_type == "number" and not is_named and (as_floats(column) % 1 != 0).any():
        return 0
    if not is_named and len(column) > 0 and column.unique_counts().to_numpy().max() > _MAX_VALUE_SHARE * len(column):
        return 0
    value_count = column.n_unique()
    repeats = len(column) - value_count >= _MIN_REPEATED_SHARE * table.rows
    return value_count if repeats and value_count >= (1 if is_named else _MIN_UNNAMED_VALUES) else 0


def _is_worth_pairing(first: Ints, second: Ints) -> bool:
    pair_count = len(np.unique(first * (second.max() + 1) + second))
    is_new = pair_count >= _MIN_PAIR_GROWTH * (max(first.max(), second.max()) + 1)
    return bool(is_new and pair_count <= (1 - _MIN_REPEATED_SHARE) * len(first))
