"""Rare associations: baskets -> the rules worth reading."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput, pointer, quote, quote_all, suggestion
from breakeven.studies.rare.items import Baskets
from breakeven.studies.rare.itemsets import Counter, Mined, mine
from breakeven.studies.rare.shapes import Association, Associations
from breakeven.tables.spelling import key_of

_MOST_ITEMS = 50_000
_KEPT_FOR_EACH = 20
_SAME_ROWS = 0.8


class AssociationOptions(Protocol):
    """As the route describes them."""

    size: int
    max_items: int
    min_rows: int
    relative_support: float
    min_supports: dict[str, float]
    rare_below: float
    min_confidence: float
    min_lift: float
    values: dict[str, float]


def associations(baskets: Baskets, options: AssociationOptions, pace: Deadline) -> Associations:
    """The highest lift first; or with values, the highest value."""
    (rows, distinct), warnings = baskets.has.shape, list(baskets.warnings)
    counts = np.diff(baskets.has.indptr)
    values = np.nan_to_num(_by_item(options.values, baskets.names, "values", warnings))
    stated = _by_item(options.min_supports, baskets.names, "min_supports", warnings) * rows
    minimums = (
        np.maximum(np.where(np.isnan(stated), options.relative_support * counts, stated), options.min_rows) - 1e-9
    )
    if distinct > _MOST_ITEMS:
        warnings.append(f"Only the {_MOST_ITEMS:,} commonest of {distinct:,} items were used. Raise min_rows.")
    order = np.argsort(-counts, kind="stable")[:_MOST_ITEMS]
    order = order[np.lexsort((counts[order], minimums[order]))]
    counter, names, values, minimums = (
        Counter(baskets.has[:, order]),
        [baskets.names[each] for each in order],
        values[order],
        minimums[order],
    )

    def is_wanted(rule: Mined) -> bool:
        is_frequent = rule.rows >= minimums[min(rule.items)]
        return is_frequent and rule.confidence >= options.min_confidence and rule.lift >= options.min_lift

    def worth(rule: Mined) -> tuple[float, float]:
        return rule.rows * float(values[list(rule.items)].sum()), rule.lift

    mined = mine(counter, minimums, counts[order] <= options.rare_below * rows, pace, max_items=options.max_items)
    best = heapq.nlargest(_KEPT_FOR_EACH * options.size + 1000, filter(is_wanted, mined), key=worth)
    rules = sorted(_bundled(best, counter, is_wanted, options.size + 1), key=worth, reverse=True)
    found = [
        _described(rule, names, rows, worth(rule)[0] if options.values else None) for rule in rules[: options.size]
    ]
    warnings += pace.warnings("some rules may be missing")
    return Associations(
        rows=rows, distinct_items=distinct, items=found, has_more=len(rules) > len(found), warnings=warnings
    )


def _bundled(rules: Iterable[Mined], counter: Counter, is_wanted: Callable[[Mined], bool], most: int) -> list[Mined]:
    """Rules about nearly the same rows become one, so a bundle of five items is not ten pairs."""
    bundles: list[Mined] = []
    first_rows: list[int] = []
    by_item: defaultdict[int, set[int]] = defaultdict(set)
    for rule in rules:
        for place in sorted(set().union(*(by_item[item] for item in rule.items))):
            bundle, fewest = bundles[place], _SAME_ROWS * max(first_rows[place], rule.rows)
            more = tuple(item for item in rule.items if item not in bundle.items)
            is_alike = min(bundle.rows, rule.rows) >= fewest and len(counter.rows_with(bundle.items + more)) >= fewest
            if is_alike and is_wanted(wider := counter.rule(bundle.antecedent, bundle.consequent + more)):
                bundles[place] = wider
                break
        else:
            if (place := len(bundles)) == most:
                continue
            bundles.append(rule)
            first_rows.append(rule.rows)
        for item in rule.items:
            by_item[item].add(place)
    return bundles


def _described(rule: Mined, names: list[str], rows: int, value: float | None) -> Association:
    antecedent, consequent = ([names[item] for item in side] for side in (rule.antecedent, rule.consequent))
    return Association(
        rule=f"{' and '.join(antecedent)} => {' and '.join(consequent)}",
        antecedent=antecedent,
        consequent=consequent,
        rows=rule.rows,
        support=rule.rows / rows,
        confidence=rule.confidence,
        lift=rule.lift,
        value=value,
    )


def _by_item(stated: Mapping[str, float], names: list[str], option: str, warnings: list[str]) -> Floats:
    """NaN where nothing is stated. A price list may well have items that the table lacks, but not only such."""
    by_key, keys = {key_of(name): value for name, value in stated.items()}, [*map(key_of, names)]
    known = set(keys)
    if unknown := [name for name in stated if key_of(name) not in known]:
        if len(unknown) == len(stated) and names:
            detail = (
                f"{quote(unknown[0])} is no item, or is in too few or too many rows. {suggestion(unknown[0], names)}"
            )
            raise InvalidInput("unknown_item", detail, at=pointer(option, unknown[0]))
        warnings.append(f"In {option}, these are no items, or are in too few or too many rows: {quote_all(unknown)}.")
    return np.array([by_key.get(key, np.nan) for key in keys], np.float64)
