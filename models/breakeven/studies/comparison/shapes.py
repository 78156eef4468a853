"""What a comparison is asked, and what it answers. `breakeven.studies.comparison.compare` runs one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any, Literal

from breakeven.decision.costs import Cell, CostMatrix
from breakeven.errors import InvalidInput, pointer, quote, quote_all
from breakeven.training.catalog.registry import NATURAL, STRATEGIES, find_strategy
from breakeven.training.catalog.strategy import OPTIONS_AT

DEFAULT_BUDGET_SECONDS = 300.0

# Each strategy's stated options, in the order in which they run.
Entrants = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Unranked:
    strategy: str
    reason: Literal["failed", "out_of_time"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class StrategyRanking:
    """`ranking` has the entries of `ranking.ranked`, each with its `strategy_options` and times too."""

    ranking: list[dict[str, Any]]
    unranked: list[Unranked]
    positive: str
    prior: float
    rows: int
    warnings: list[str]

    def summary(self) -> str:
        best, *others = self.ranking
        tied = [each["strategy"] for each in others if each["within_noise"]]
        if best["savings"] is None:
            lead = f"{best['strategy']} costs least, {best['cost_per_record']:.4g} a record."
        else:
            lead = f"{best['strategy']} saves most: {best['savings']:.1%} ({best['low']:.1%} to {best['high']:.1%})."
        if best["savings"] is not None and best["low"] <= 0:
            lead += " Under these costs that may be no better than treating every record alike."
        if not others:
            return f"{lead} No other strategy was ranked."
        if not tied:
            return f"{lead} Its lead over every other strategy is more than noise."
        names = ", ".join(tied) if len(tied) <= 3 else f"{len(tied)} of the {len(others)} others"
        advice = (
            f" There is no reason here to leave the default, {NATURAL}." if NATURAL in (best["strategy"], *tied) else ""
        )
        return f"{lead} Its lead over {names} is within noise.{advice}"


def entrants_of(names: Sequence[str] | None, options: Mapping[str, Mapping[str, Any]] | None) -> Entrants:
    """By default all, one of each family in turn, so that a short budget still tries every kind."""
    if names is None:
        families = [list(own) for _, own in groupby(STRATEGIES, key=lambda name: STRATEGIES[name].family)]
        names = [name for turn in zip_longest(*families) for name in turn if name]
    entrants: Entrants = {find_strategy(name, at=pointer("strategies", i)).name: {} for i, name in enumerate(names)}
    for name, own in (options or {}).items():
        at = OPTIONS_AT + pointer(name)
        if name not in entrants:
            detail = f"{quote(name)} is not compared. Give options by strategy, for any of {quote_all(entrants)}."
            raise InvalidInput("invalid_input", detail, at=at)
        STRATEGIES[name].checked(own, at=at)
        entrants[name] = dict(own)
    return entrants


def mistake_costs(matrix: CostMatrix) -> dict[str, Cell]:
    """As options of `cost_weights`: for each class, what its worst action costs more than its best."""
    costs: dict[str, Cell] = {}
    for name, label in (("false_positive", 0), ("false_negative", -1)):
        cells = [row[label] for row in matrix.cells]
        if not any(isinstance(cell, str) for cell in cells):
            costs[name] = max(map(float, cells)) - min(map(float, cells))
        elif len(cells) == 2 and 0 in cells:
            costs[name] = f"abs({cells[1 - cells.index(0)]})"
        else:
            costs[name] = "max({0}) - min({0})".format(", ".join(map(str, cells)))
    return costs
