"""The cost matrix, and the ways in which the API lets one be written. A gain is a negative cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput, clip, clip_all, pointer, quote, quote_all
from breakeven.tables.labels import class_index

PASS_AND_FLAG = ("pass", "flag")

Cell = float | str  # a number, or the text of a formula


class CostMatrix(msgspec.Struct, frozen=True):
    """What each action costs on each true class, as `cells[action][class]`. A tie goes to the earlier action."""

    actions: tuple[str, ...]
    cells: tuple[tuple[Cell, ...], ...]

    def flat_cells(self) -> list[Cell]:
        """The cells, action by action."""
        return [cell for row in self.cells for cell in row]

    def fixed_cells(self) -> list[list[float]]:
        """The cells, with 0 in the place of each formula."""
        return [[0.0 if isinstance(cell, str) else cell for cell in row] for row in self.cells]


def build_cost_matrix(costs: Mapping[str, Any], classes: Sequence[str]) -> CostMatrix:
    """Builds the matrix from the API's `costs`.

    Those are either `actions`, with a cost for each class; or for passing and flagging, a `ratio`, a `threshold`, or
    the costs of the four outcomes. For passing and flagging, every class but the last is a negative.
    """
    if "actions" in costs:
        rows = [_order_by_class(action, cells, classes) for action, cells in costs["actions"].items()]
        return CostMatrix(tuple(costs["actions"]), tuple(rows))

    if "ratio" in costs:
        costs = {"false_positive": 1.0, "false_negative": costs["ratio"]}
    elif "threshold" in costs:
        costs = {"false_positive": 1.0, "false_negative": (1 - costs["threshold"]) / costs["threshold"]}
    negative_classes = len(classes) - 1
    passing = [costs.get("true_negative", 0.0)] * negative_classes + [costs["false_negative"]]
    flagging = [costs["false_positive"]] * negative_classes + [costs.get("true_positive", 0.0)]
    return CostMatrix(PASS_AND_FLAG, (tuple(passing), tuple(flagging)))


def parse_formulas(costs: Mapping[str, Any], at: str = "/costs") -> list[Formula]:
    """Parses every formula in the API's `costs`, at any depth. Each keeps the JSON Pointer to where it stands."""
    formulas = []
    for key, value in costs.items():
        if isinstance(value, str):
            formulas.append(Formula(value, at=at + pointer(key)))
        elif isinstance(value, Mapping):
            formulas += parse_formulas(value, at + pointer(key))
    return formulas


def _order_by_class(action: str, cells: Mapping[str, Cell], classes: Sequence[str]) -> tuple[Cell, ...]:
    """One action's cells, in the order of the classes. Each class must be named exactly once."""
    at = pointer("costs", "actions", action)
    cell_by_class = {class_index(label, classes, at=at + pointer(label)): cell for label, cell in cells.items()}
    if not len(cells) == len(cell_by_class) == len(classes):
        named_classes = quote_all(cells) if cells else "no class"
        raise InvalidInput(
            "incomplete_costs",
            f"{quote(action)} has costs for {named_classes}.",
            remedy=f"Give one for each of {quote_all(classes)}.",
            parts={"action": clip(action), "labels": clip_all(cells), "classes": clip_all(classes)},
            at=at,
        )
    return tuple(cell_by_class[index] for index in range(len(classes)))
