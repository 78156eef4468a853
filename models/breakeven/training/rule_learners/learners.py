"""The rule learners as training strategies: runs the one that the options ask for, and weights its rules."""

from numpy.random import Generator

from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.catalog import rule_options
from breakeven.training.catalog.strategy import OPTIONS_AT
from breakeven.training.rule_learners.boxes import learn_fast_boxes
from breakeven.training.rule_learners.brute import learn_brute
from breakeven.training.rule_learners.covering import BinnedRule, SearchSettings
from breakeven.training.rule_learners.genetic import learn_genetic
from breakeven.training.rule_learners.pnrule import learn_pnrule
from breakeven.training.rule_learners.ripper import learn_ripper
from breakeven.training.rule_learners.rows import SearchRows
from breakeven.training.rule_learners.rule_set import RuleSet


def fit(problem: BinaryProblem, rng: Generator, options: rule_options.RuleOptions) -> RuleSet:
    """Learns a weighted set of rules.

    Running out of time is an error, since the same data and seed must give the same model on any machine.
    """
    rows = SearchRows.from_data(problem.features, problem.data)
    deadline = Deadline(options.budget_seconds)
    search = SearchSettings(
        rng=rng,
        has_time_left=lambda: deadline.has_time_left(0, ""),  # there is no progress to report
        max_rules=options.max_rules,
        max_conditions=options.max_conditions,
    )
    drafts = _learn_rules(rows, search, options)
    if deadline.ran_out:
        raise InvalidInput(
            "out_of_time",
            f"A search for rules took more than {options.budget_seconds:g} s.",
            remedy="Raise budget_seconds, or lower max_rules.",
            parts={"option": "budget_seconds", "limit": options.budget_seconds},
            at=f"{OPTIONS_AT}/budget_seconds",
        )
    return RuleSet.fit(problem.features, [draft.to_rule(rows.grid) for draft in drafts], problem.data)


def _learn_rules(rows: SearchRows, search: SearchSettings, options: rule_options.RuleOptions) -> list[BinnedRule]:
    match options:
        case rule_options.RipperOptions():
            return learn_ripper(rows, search, optimisations=options.optimisations)
        case rule_options.PnRuleOptions():
            return learn_pnrule(rows, search, min_support=options.min_support)
        case rule_options.BruteOptions():
            return learn_brute(rows, search, min_support=options.min_support)
        case rule_options.GeneticOptions():
            return learn_genetic(
                rows, search, beta=options.beta, population=options.population, generations=options.generations
            )
        case rule_options.FastBoxesOptions():
            return learn_fast_boxes(rows, search, clusters=options.clusters)
    raise TypeError(f"no rule learner takes {type(options).__name__}")
