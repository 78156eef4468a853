"""The cost matrix, and its spellings. A gain is a negative cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from breakeven.errors import InvalidInput, shown

_PASS_AND_FLAG = ("pass", "flag")


class CostMatrix(msgspec.Struct, frozen=True):
    """`cells[a][k]` is the cost of action a on a record of class k. A tie goes to the earlier action."""

    actions: tuple[str, ...]
    cells: tuple[tuple[float, ...], ...]


def cost_matrix(costs: Mapping[str, Any], classes: Sequence[str]) -> CostMatrix:
    """`costs` is one of the spellings of the API. With `pass` and `flag`, each other class is a negative."""
    if "ratio" in costs:
        costs = {"false_positive": 1.0, "false_negative": costs["ratio"]}
    elif "threshold" in costs:
        costs = {"false_positive": 1.0, "false_negative": (1 - costs["threshold"]) / costs["threshold"]}
    negatives = len(classes) - 1
    passing = (*[costs.get("true_negative", 0.0)] * negatives, costs["false_negative"])
    flagging = (*[costs["false_positive"]] * negatives, costs.get("true_positive", 0.0))
    matrix = CostMatrix(_PASS_AND_FLAG, (passing, flagging))
    _check_is_a_choice(matrix)
    return matrix


def _check_is_a_choice(matrix: CostMatrix) -> None:
    cells = np.array(matrix.cells)
    for action, own in zip(matrix.actions, cells, strict=True):
        if (own <= cells).all():
            raise InvalidInput(
                "one_action_always_wins",
                f"{shown(action)} would always win, whatever the model says: for no class does another action cost "
                "less. A mistake must cost more than the right action; write a gain as a negative cost.",
                at="/costs",
            )
    if matrix.actions == _PASS_AND_FLAG and cells[1, -1] > cells[0, -1]:
        raise InvalidInput(
            "reversed_costs",
            "Under these costs each mistake is cheaper than the right action, so the least likely records would be "
            "flagged. Write what a mistake costs as a positive number.",
            at="/costs",
        )
