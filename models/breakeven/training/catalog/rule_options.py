"""The strategies that learn rules. The registry lists them after its own."""

from typing import Annotated

from msgspec import Meta

from breakeven.model.rule_form import MOST_CONDITIONS, MOST_RULES
from breakeven.training.catalog.strategy import Options, Strategy

_LENGTH = "The most conditions in a rule. A range counts as two."

Conditions = Annotated[int, Meta(ge=1, le=MOST_CONDITIONS, description=_LENGTH)]
Support = Annotated[float, Meta(ge=0, le=1, description="The least share of the positives left that a rule covers.")]
Seconds = Annotated[float, Meta(gt=0, le=3600, description="Training fails if one fold's search takes longer.")]


class RuleOptions(Options, frozen=True):
    # PNrule stores a rule twice: with its exceptions, and without.
    max_rules: Annotated[int, Meta(ge=1, le=MOST_RULES // 2, description="The most rules to look for.")] = 12
    max_conditions: Conditions = 6
    budget_seconds: Seconds = 60


class Ripper(RuleOptions, frozen=True):
    optimisations: Annotated[int, Meta(ge=0, le=5, description="How often every rule is revised.")] = 2


class PnRule(RuleOptions, frozen=True):
    max_conditions: Conditions = 4
    min_support: Support = 0.05


class Brute(RuleOptions, frozen=True):
    max_conditions: Annotated[int, Meta(ge=1, le=4, description=_LENGTH)] = 3
    min_support: Support = 0.02


class Genetic(RuleOptions, frozen=True):
    beta: Annotated[float, Meta(ge=0.05, le=20, description="Of the F-measure. Below 1 it favours precision.")] = 0.5
    population: Annotated[int, Meta(ge=4, le=500, description="How many rules compete.")] = 60
    generations: Annotated[int, Meta(ge=1, le=500, description="How long each rule is bred.")] = 25


class Boxes(RuleOptions, frozen=True):
    clusters: Annotated[int, Meta(ge=1, le=64, description="The most clusters of positives to try at once.")] = 8


_RULES: tuple[tuple[str, type[RuleOptions], str], ...] = (
    ("ripper", Ripper, "RIPPER: rules that are grown, pruned and revised."),
    ("pnrule", PnRule, "PNrule: broad rules for recall, with exceptions for their false alarms."),
    ("brute", Brute, "Tries every short rule, for the highest precision."),
    ("genetic_rules", Genetic, "Breeds rules for their F-measure."),
    ("fast_boxes", Boxes, "Fast Boxes: boxes round clusters of positives."),
)
RULE_STRATEGIES = tuple(
    Strategy(name, "rules", options, summary, learner="breakeven.training.rule_learners.learners:fit", two_classes=True)
    for name, options, summary in _RULES
)
