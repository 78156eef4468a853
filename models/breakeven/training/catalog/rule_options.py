"""The strategies that learn readable rules, and their options. The registry lists them last."""

from typing import Annotated

from msgspec import Meta

from breakeven.model.rule_form import MAX_CONDITIONS, MAX_RULES
from breakeven.training.catalog.strategy import Options, Strategy

_MAX_CONDITIONS_DESCRIPTION = "The most conditions in a rule. A range counts as two."

MaxConditions = Annotated[int, Meta(ge=1, le=MAX_CONDITIONS, description=_MAX_CONDITIONS_DESCRIPTION)]
MinSupport = Annotated[float, Meta(ge=0, le=1, description="The least share of the positives left that a rule covers.")]
BudgetSeconds = Annotated[float, Meta(gt=0, le=3600, description="Training fails if one fold's search takes longer.")]


class RuleOptions(Options, frozen=True):
    """The limits that every rule learner's search has."""

    # PNrule stores a rule twice: with its exceptions, and without.
    max_rules: Annotated[int, Meta(ge=1, le=MAX_RULES // 2, description="The most rules to look for.")] = 12
    max_conditions: MaxConditions = 6
    budget_seconds: BudgetSeconds = 60


class RipperOptions(RuleOptions, frozen=True):
    """The options of RIPPER."""

    optimisations: Annotated[int, Meta(ge=0, le=5, description="How often every rule is revised.")] = 2


class PnRuleOptions(RuleOptions, frozen=True):
    """The options of PNrule."""

    max_conditions: MaxConditions = 4
    min_support: MinSupport = 0.05


class BruteOptions(RuleOptions, frozen=True):
    """The options of the exhaustive search, whose rules must be short."""

    max_conditions: Annotated[int, Meta(ge=1, le=4, description=_MAX_CONDITIONS_DESCRIPTION)] = 3
    min_support: MinSupport = 0.02


class GeneticOptions(RuleOptions, frozen=True):
    """The options of the genetic search."""

    beta: Annotated[float, Meta(ge=0.05, le=20, description="Of the F-measure. Below 1 it favours precision.")] = 0.5
    population: Annotated[int, Meta(ge=4, le=500, description="How many rules compete.")] = 60
    generations: Annotated[int, Meta(ge=1, le=500, description="How long each rule is bred.")] = 25


class FastBoxesOptions(RuleOptions, frozen=True):
    """The options of Fast Boxes."""

    clusters: Annotated[int, Meta(ge=1, le=64, description="The most clusters of positives to try at once.")] = 8


def _build_rule_strategy(name: str, options: type[RuleOptions], summary: str) -> Strategy:
    """One function fits every rule strategy. It picks the search by the type of the options."""
    fit_function = "breakeven.training.rule_learners.learners:fit"
    return Strategy(
        name, "rules", options, summary, fit_function=fit_function, two_classes=True, can_use=("date_gaps",)
    )


RULE_STRATEGIES = (
    _build_rule_strategy("ripper", RipperOptions, "RIPPER: rules that are grown, pruned and revised."),
    _build_rule_strategy(
        "pnrule", PnRuleOptions, "PNrule: broad rules for recall, with exceptions for their false alarms."
    ),
    _build_rule_strategy("brute", BruteOptions, "Tries every short rule, for the highest precision."),
    _build_rule_strategy("genetic_rules", GeneticOptions, "Breeds rules for their F-measure."),
    _build_rule_strategy("fast_boxes", FastBoxesOptions, "Fast Boxes: boxes round clusters of positives."),
)
