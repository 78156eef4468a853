"""Checks the prices that a user gives for labels."""

from collections.abc import Mapping

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, clip_all, pointer, quote_all
from breakeven.tables.labels import class_index


def label_prices(cost: float | Mapping[str, float], classes: tuple[str, ...]) -> Floats:
    """What one more labelled row of each class costs, given one price for all classes or a price for each."""
    if not isinstance(cost, Mapping):
        return np.full(len(classes), float(cost))
    price_by_class = {}
    for label, price in cost.items():
        price_by_class[class_index(label, classes, at=pointer("label_cost", label))] = price
    # Two spellings of one class would make the first count larger than the second.
    if len(cost) != len(classes) or len(price_by_class) != len(classes):
        priced = quote_all(cost) if cost else "no class"
        raise InvalidInput(
            "incomplete_costs",
            f"label_cost has a cost for {priced}.",
            remedy=f"Give one for each of {quote_all(classes)}.",
            parts={"option": "label_cost", "classes": clip_all(classes)},
            at="/label_cost",
        )
    return np.array([price_by_class[index] for index in range(len(classes))], np.float64)
