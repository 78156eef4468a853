"""The cost matrix, and its spellings. A gain is a negative cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput, pointer, quote, quote_all
from breakeven.tables.labels import class_index

PASS_AND_FLAG = ("pass", "flag")

Cell = float | str


class CostMatrix(msgspec.Struct, frozen=True):
    """`cells[a][k]`, a number or a formula, is the cost of action a on class k. A tie goes to the earlier action."""

    actions: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]


def cost_matrix(costs: Mapping[str, Any], classes: Sequence[str]) -> CostMatrix:
    """`costs` is one of the spellings of the API. With `pass` and `flag`, each other class is a negative."""
    if "actions" in costs:
        rows = (_by_class(action, cells, classes) for action, cells in costs["actions"].items())
        return CostMatrix(tuple(costs["actions"]), tuple(rows))
    if "ratio" in costs:
        costs = {"false_positive": 1.0, "false_negative": costs["ratio"]}
    elif "threshold" in costs:
        costs = {"false_positive": 1.0, "false_negative": (1 - costs["threshold"]) / costs["threshold"]}
    negatives = len(classes) - 1
    passing = (*[costs.get("true_negative", 0.0)] * negatives, costs["false_negative"])
    flagging = (*[costs["false_positive"]] * negatives, costs.get("true_positive", 0.0))
    return CostMatrix(PASS_AND_FLAG, (passing, flagging))


def formulas_in(costs: Mapping[str, Any], at: str = "/costs") -> list[Formula]:
    """Each formula in a spelling of the API, knowing where it stands."""
    formulas = []
    for key, value in costs.items():
        if isinstance(value, str):
            formulas.append(Formula(value, at=at + pointer(key)))
        elif isinstance(value, Mapping):
            formulas += formulas_in(value, at + pointer(key))
    return formulas


def _by_class(action: str, cells: Mapping[str, Cell], classes: Sequence[str]) -> tuple[Cell, ...]:
    at = pointer("costs", "actions", action)
    by_index = {class_index(label, classes, at=at + pointer(label)): cell for label, cell in cells.items()}
    if not len(cells) == len(by_index) == len(classes):
        raise InvalidInput(
            "incomplete_costs",
            f"{quote(action)} has costs for "
            f"{quote_all(cells) or 'no class'}. Give one for each of {quote_all(classes)}.",
            at=at,
        )
    return tuple(by_index[index] for index in range(len(classes)))
