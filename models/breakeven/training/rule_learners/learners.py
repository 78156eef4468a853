"""The rule learners, as strategies."""

from collections.abc import Callable

from msgspec.structs import asdict
from numpy.random import Generator

from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput
from breakeven.training.base_learners.base import Problem
from breakeven.training.catalog import rule_options as strategies
from breakeven.training.catalog.strategy import OPTIONS_AT
from breakeven.training.rule_learners.boxes import fast_boxes
from breakeven.training.rule_learners.brute import brute
from breakeven.training.rule_learners.covering import Draft, Search
from breakeven.training.rule_learners.genetic import genetic
from breakeven.training.rule_learners.pnrule import pnrule
from breakeven.training.rule_learners.ripper import ripper
from breakeven.training.rule_learners.rows import SearchRows
from breakeven.training.rule_learners.rule_set import RuleSet

_LEARNERS: dict[type, Callable[..., list[Draft]]] = {
    strategies.Ripper: ripper,
    strategies.PnRule: pnrule,
    strategies.Brute: brute,
    strategies.Genetic: genetic,
    strategies.Boxes: fast_boxes,
}


def fit(problem: Problem, rng: Generator, options: strategies.RuleOptions) -> RuleSet:
    """Running out of time is an error, since the same data and seed must give the same model on any machine."""
    own, rows = asdict(options), SearchRows.of(problem.features, problem.data)
    pace = Deadline(own.pop("budget_seconds"))
    search = Search(
        rng=rng,
        goes_on=lambda: pace.goes_on(0, ""),
        max_rules=own.pop("max_rules"),
        max_conditions=own.pop("max_conditions"),
    )
    drafts = _LEARNERS[type(options)](rows, search, **own)
    if pace.was_cut:
        raise InvalidInput(
            "out_of_time",
            f"A search for rules took more than {options.budget_seconds:g} s. "
            "Raise budget_seconds, or lower max_rules.",
            at=f"{OPTIONS_AT}/budget_seconds",
        )
    return RuleSet.weighed(problem.features, [draft.rule(rows.grid) for draft in drafts], problem.data)
