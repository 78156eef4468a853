"""Rare associations: from baskets of items to the rules worth reading."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput, Notice, clip, clip_all, pointer, quote, quote_all, suggestion, warning_fields
from breakeven.studies.rare.items import Baskets
from breakeven.studies.rare.itemsets import MinedRule, SupportCounter, mine_rules
from breakeven.studies.rare.shapes import Association, Associations
from breakeven.tables.spelling import key_of

_MAX_ITEMS = 50_000
# Merging shortens the list, so more rules than were asked for go into it.
_CANDIDATES_PER_RULE = 20
_EXTRA_CANDIDATES = 1000
# Two rules are merged if they share this much of their rows.
_MIN_OVERLAP = 0.8


class AssociationOptions(Protocol):
    """The settings of a search. The API's request describes each."""

    size: int
    max_items: int
    min_rows: int
    relative_support: float
    min_supports: dict[str, float]
    rare_below: float
    min_confidence: float
    min_lift: float
    values: dict[str, float]


class _SearchedItems(NamedTuple):
    """The items to search, numbered in ascending order of `min_rows`, their minimum supports."""

    counter: SupportCounter
    names: list[str]
    values: Floats
    min_rows: Floats
    is_rare: Flags


def find_associations(baskets: Baskets, options: AssociationOptions, deadline: Deadline) -> Associations:
    """Finds rules that hold a rare item. The highest lift comes first or, if items have values, the highest value."""
    basket_count, item_count = baskets.has.shape
    warnings = list(baskets.warnings)
    items = _prepare_items(baskets, options, warnings)

    def is_wanted(rule: MinedRule) -> bool:
        is_frequent = rule.rows >= items.min_rows[min(rule.items)]
        return is_frequent and rule.confidence >= options.min_confidence and rule.lift >= options.min_lift

    def total_value(rule: MinedRule) -> float:
        return rule.rows * float(items.values[list(rule.items)].sum())

    def rank(rule: MinedRule) -> tuple[float, float]:
        return total_value(rule), rule.lift

    mined = mine_rules(items.counter, items.min_rows, items.is_rare, deadline, max_items=options.max_items)
    candidate_count = _CANDIDATES_PER_RULE * options.size + _EXTRA_CANDIDATES
    candidates = heapq.nlargest(candidate_count, filter(is_wanted, mined), key=rank)
    # One rule more than is listed shows whether there are more.
    rules = _merge_similar_rules(candidates, items.counter, is_wanted, max_rules=options.size + 1)
    rules.sort(key=rank, reverse=True)
    listed = []
    for rule in rules[: options.size]:
        value = total_value(rule) if options.values else None
        listed.append(_describe_rule(rule, items.names, basket_count, value))
    warnings += deadline.warnings("some rules may be missing")
    return Associations(
        rows=basket_count,
        distinct_items=item_count,
        items=listed,
        has_more=len(rules) > len(listed),
        **warning_fields(warnings),
    )


def _prepare_items(baskets: Baskets, options: AssociationOptions, warnings: list[Notice]) -> _SearchedItems:
    """Gives each item its value and minimum support, and keeps the commonest. Appends to `warnings`."""
    basket_count, item_count = baskets.has.shape
    counts = np.diff(baskets.has.indptr)
    values = np.nan_to_num(_read_item_option(options.values, baskets.names, "values", warnings))
    given_min_rows = _read_item_option(options.min_supports, baskets.names, "min_supports", warnings) * basket_count
    min_rows = np.where(np.isnan(given_min_rows), options.relative_support * counts, given_min_rows)
    # The small subtraction keeps rounding error from asking for one row more.
    min_rows = np.maximum(min_rows, options.min_rows) - 1e-9
    if item_count > _MAX_ITEMS:
        warnings.append(
            Notice(
                "too_many_items",
                f"Only the {_MAX_ITEMS:,} commonest of {item_count:,} items were used.",
                remedy="Raise min_rows.",
                parts={"items": item_count, "limit": _MAX_ITEMS},
            )
        )
    commonest = np.argsort(-counts, kind="stable")[:_MAX_ITEMS]
    order = commonest[np.lexsort((counts[commonest], min_rows[commonest]))]
    return _SearchedItems(
        counter=SupportCounter(baskets.has[:, order]),
        names=[baskets.names[item] for item in order],
        values=values[order],
        min_rows=min_rows[order],
        is_rare=counts[order] <= options.rare_below * basket_count,
    )


def _merge_similar_rules(
    rules: Iterable[MinedRule], counter: SupportCounter, is_wanted: Callable[[MinedRule], bool], *, max_rules: int
) -> list[MinedRule]:
    """Merges rules about nearly the same rows into one bundle, so that five items are not listed as ten pairs."""
    bundles: list[MinedRule] = []
    original_rows: list[int] = []
    bundles_by_item: defaultdict[int, set[int]] = defaultdict(set)

    def merge_into_a_bundle(rule: MinedRule) -> int | None:
        related_bundles = set().union(*(bundles_by_item[item] for item in rule.items))
        for index in sorted(related_bundles):
            bundle = bundles[index]
            min_shared_rows = _MIN_OVERLAP * max(original_rows[index], rule.rows)
            new_items = tuple(item for item in rule.items if item not in bundle.items)
            if min(bundle.rows, rule.rows) < min_shared_rows:
                continue
            if len(counter.rows_with(bundle.items + new_items)) < min_shared_rows:
                continue
            merged = counter.measure_rule(bundle.antecedent, bundle.consequent + new_items)
            if is_wanted(merged):
                bundles[index] = merged
                return index
        return None

    for rule in rules:
        index = merge_into_a_bundle(rule)
        if index is None:
            if len(bundles) == max_rules:
                continue
            index = len(bundles)
            bundles.append(rule)
            original_rows.append(rule.rows)
        for item in rule.items:
            bundles_by_item[item].add(index)
    return bundles


def _describe_rule(rule: MinedRule, names: list[str], basket_count: int, value: float | None) -> Association:
    antecedent = [names[item] for item in rule.antecedent]
    consequent = [names[item] for item in rule.consequent]
    return Association(
        rule=f"{' and '.join(antecedent)} => {' and '.join(consequent)}",
        antecedent=antecedent,
        consequent=consequent,
        rows=rule.rows,
        support=rule.rows / basket_count,
        confidence=rule.confidence,
        lift=rule.lift,
        value=value,
    )


def _read_item_option(given: Mapping[str, float], names: list[str], option: str, warnings: list[Notice]) -> Floats:
    """An option's number for each item, or NaN where it gives none.

    A price list may well have items that the table lacks, which earns a warning. One that has only such is refused.
    """
    keys = [key_of(name) for name in names]
    known_keys = set(keys)
    unknown = [name for name in given if key_of(name) not in known_keys]
    if unknown:
        if len(unknown) == len(given) and names:
            raise InvalidInput(
                "unknown_item",
                f"{quote(unknown[0])} is no item, or is in too few or too many rows.",
                remedy=suggestion(unknown[0], names),
                parts={"item": clip(unknown[0])},
                at=pointer(option, unknown[0]),
            )
        warnings.append(
            Notice(
                "unknown_items",
                f"In {option}, these are no items, or are in too few or too many rows: {quote_all(unknown)}.",
                parts={"option": option, "values": clip_all(unknown)},
            )
        )
    value_by_key = {key_of(name): value for name, value in given.items()}
    return np.array([value_by_key.get(key, np.nan) for key in keys], np.float64)
