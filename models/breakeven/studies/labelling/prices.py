from collections.abc import Mapping

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, pointer, quote_all
from breakeven.tables.labels import class_index


def label_prices(cost: float | Mapping[str, float], classes: tuple[str, ...]) -> Floats:
    """What one more labelled row of each class costs."""
    if not isinstance(cost, Mapping):
        return np.full(len(classes), float(cost))
    by_index = {class_index(label, classes, at=pointer("label_cost", label)): price for label, price in cost.items()}
    if not len(cost) == len(by_index) == len(classes):
        raise InvalidInput(
            "incomplete_costs",
            f"label_cost has a cost for {quote_all(cost) or 'no class'}. Give one for each of {quote_all(classes)}.",
            at="/label_cost",
        )
    return np.array([by_index[index] for index in range(len(classes))], np.float64)
