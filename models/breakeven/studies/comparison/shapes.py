"""What a comparison is asked, and what it answers. `breakeven.studies.comparison.compare` runs one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any, Literal, TypedDict

from breakeven.decision.costs import Cell, CostMatrix
from breakeven.errors import InvalidInput, Notice, clip, pointer, quote, quote_all
from breakeven.training.catalog.registry import NATURAL, STRATEGIES, find_strategy
from breakeven.training.catalog.strategy import OPTIONS_AT

DEFAULT_BUDGET_SECONDS = 300.0
_MAX_NAMES_IN_SUMMARY = 3

# The strategies to compare, in the order in which they run, each with the options that the user gave it.
OptionsByStrategy = dict[str, dict[str, Any]]


class Measures(TypedDict):
    """The quality of a strategy's out-of-fold probabilities, and of the policy's decisions on them."""

    auc: float
    average_precision: float
    log_loss: float
    precision: float | None
    recall: float | None


class CostStanding(Measures):
    """What a strategy saves and costs, and how far it lies behind the leader. `low` and `high` bound `savings`."""

    strategy: str
    savings: float | None
    low: float | None
    high: float | None
    cost_per_record: float
    gap: dict[str, float] | None
    extra_cost_per_record: dict[str, float]
    within_noise: bool
    uncorrected_savings: float | None
    uncorrected_cost_per_record: float


class FitDetails(TypedDict):
    """The options with which a strategy ran, and what its fit and its model take."""

    strategy_options: dict[str, Any]
    fit_seconds: float
    score_microseconds: float
    holds_training_rows: bool


class RankingEntry(CostStanding, FitDetails):
    """All that a ranking says of one strategy."""


@dataclass(frozen=True)
class Unranked:
    """A strategy that gave no result, and why."""

    strategy: str
    reason: Literal["failed", "out_of_time"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class StrategyRanking:
    """The result of a comparison. `ranking` has the cheapest strategy first."""

    ranking: list[RankingEntry]
    unranked: list[Unranked]
    positive: str
    prior: float
    rows: int
    warnings: list[str]
    warning_details: list[Notice]

    def summary(self) -> str:
        """A few sentences on which strategy leads, and whether its lead is more than noise."""
        leader, *others = self.ranking
        opening = _describe_leader(leader)
        if not others:
            return f"{opening} No other strategy was ranked."
        tied = [entry["strategy"] for entry in others if entry["within_noise"]]
        if not tied:
            return f"{opening} Its lead over every other strategy is more than noise."
        names = ", ".join(tied) if len(tied) <= _MAX_NAMES_IN_SUMMARY else f"{len(tied)} of the {len(others)} others"
        summary = f"{opening} Its lead over {names} is within noise."
        if NATURAL in (leader["strategy"], *tied):
            summary += f" There is no reason here to leave the default, {NATURAL}."
        return summary


def _describe_leader(leader: RankingEntry) -> str:
    if leader["savings"] is None or leader["low"] is None:
        return f"{leader['strategy']} costs least, {leader['cost_per_record']:.4g} a record."
    text = f"{leader['strategy']} saves most: {leader['savings']:.1%} ({leader['low']:.1%} to {leader['high']:.1%})."
    if leader["low"] <= 0:
        text += " Under these costs that may be no better than treating every record alike."
    return text


def select_strategies(
    names: Sequence[str] | None, options: Mapping[str, Mapping[str, Any]] | None
) -> OptionsByStrategy:
    """Checks the strategies to compare, by default all, and pairs each with its options."""
    if names is None:
        names = _interleave_families()
    strategies: OptionsByStrategy = {}
    for index, name in enumerate(names):
        strategy = find_strategy(name, at=pointer("strategies", index))
        strategies[strategy.name] = {}
    if options is None:
        return strategies
    for name, strategy_options in options.items():
        at = OPTIONS_AT + pointer(name)
        if name not in strategies:
            raise InvalidInput(
                "invalid_input",
                f"{quote(name)} is not compared.",
                remedy=f"Give options by strategy, for any of {quote_all(strategies)}.",
                parts={"strategy": clip(name)},
                at=at,
            )
        STRATEGIES[name].validate_options(strategy_options, at=at)
        strategies[name] = dict(strategy_options)
    return strategies


def _interleave_families() -> list[str]:
    """All strategies, one of each family in turn, so that a short budget still tries every kind."""
    families = [list(names) for _, names in groupby(STRATEGIES, key=lambda name: STRATEGIES[name].family)]
    order: list[str] = []
    for one_of_each in zip_longest(*families):
        order.extend(name for name in one_of_each if name is not None)
    return order


def mistake_costs(matrix: CostMatrix) -> dict[str, Cell]:
    """A cost matrix as options of `cost_weights`: for each class, what its worst action costs more than its best."""
    return {
        "false_positive": _cost_range([costs_by_class[0] for costs_by_class in matrix.cells]),
        "false_negative": _cost_range([costs_by_class[-1] for costs_by_class in matrix.cells]),
    }


def _cost_range(cells: list[Cell]) -> Cell:
    """The largest cost less the smallest: a number if all are numbers, and otherwise a formula."""
    if not any(isinstance(cell, str) for cell in cells):
        numbers = [float(cell) for cell in cells]
        return max(numbers) - min(numbers)
    if len(cells) == 2 and 0 in cells:
        (formula,) = (cell for cell in cells if isinstance(cell, str))
        return f"abs({formula})"
    arguments = ", ".join(str(cell) for cell in cells)
    return f"max({arguments}) - min({arguments})"
