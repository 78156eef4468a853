"""The list of all strategies, and the ways to look one up."""

from collections.abc import Sequence

from breakeven.errors import InvalidInput, clip, quote, quote_all, suggestion
from breakeven.training.catalog.options import (
    AdaBoostOptions,
    AdaCostOptions,
    AutoencoderOptions,
    BoostingOptions,
    ClusterOversampleOptions,
    CostWeightsOptions,
    ExpertsOptions,
    ForestOptions,
    InneOptions,
    IsolationForestOptions,
    NeighboursOptions,
    OneClassSvmOptions,
    PartitionOptions,
    SamplingOptions,
    SegmentsOptions,
    SmoteBoostOptions,
    SmoteOptions,
    SmoteUndersampleOptions,
    SubclassesOptions,
    TreeNeighboursOptions,
    TreeOptions,
    WrapperOptions,
)
from breakeven.training.catalog.rule_options import RULE_STRATEGIES
from breakeven.training.catalog.strategy import ENCODED_INPUTS, Options, Strategy
from breakeven.training.options import TrainingOptions

# The name of the default strategy.
NATURAL = "natural"

# Keep the strategies of a family together: a comparison takes one from each run of a family in turn.
_ENTRIES = (
    Strategy(
        name=NATURAL,
        family="default",
        options=Options,
        summary="A stack of several learners, on the rows as they are.",
        can_use=("monotone", *ENCODED_INPUTS),
    ),
    Strategy(
        name="logistic",
        family="plain",
        options=Options,
        summary="Logistic regression with a ridge penalty.",
    ),
    Strategy(
        name="boosting",
        family="plain",
        options=BoostingOptions,
        summary="Gradient-boosted trees.",
    ),
    Strategy(
        name="random_forest",
        family="plain",
        options=ForestOptions,
        summary="A random forest.",
    ),
    Strategy(
        name="tree",
        family="plain",
        options=TreeOptions,
        summary="One tree with Laplace-smoothed leaves.",
    ),
    Strategy(
        name="nearest_neighbours",
        family="plain",
        options=NeighboursOptions,
        summary="A vote of the nearest training rows.",
        holds_training_rows=True,
    ),
    Strategy(
        name="class_weights",
        family="weights",
        options=WrapperOptions,
        summary="Both classes weigh the same in the fit.",
    ),
    Strategy(
        name="cost_weights",
        family="weights",
        options=CostWeightsOptions,
        summary="Each row weighs what a mistake on it costs.",
        two_classes=True,
    ),
    Strategy(
        name="oversample",
        family="sampling",
        options=SamplingOptions,
        summary="Repeats rare rows at random.",
    ),
    Strategy(
        name="undersample",
        family="sampling",
        options=SamplingOptions,
        summary="Drops common rows at random.",
    ),
    Strategy(
        name="smote",
        family="sampling",
        options=SmoteOptions,
        summary="Adds synthetic rare rows between neighbours.",
    ),
    Strategy(
        name="smote_undersample",
        family="sampling",
        options=SmoteUndersampleOptions,
        summary="Adds some synthetic rows, then drops common ones.",
    ),
    Strategy(
        name="tomek_links",
        family="sampling",
        options=WrapperOptions,
        summary="Drops each common row that is paired with a rare one.",
    ),
    Strategy(
        name="one_sided_selection",
        family="sampling",
        options=WrapperOptions,
        summary="Drops redundant common rows, then Tomek links.",
    ),
    Strategy(
        name="cluster_oversample",
        family="sampling",
        options=ClusterOversampleOptions,
        summary="Repeats rows until all clusters are level.",
        holds_training_rows=True,
    ),
    Strategy(
        name="balanced_bagging",
        family="ensembles",
        options=ForestOptions,
        summary="Trees on balanced bootstrap samples (Wallace et al.).",
    ),
    Strategy(
        name="partition",
        family="ensembles",
        options=PartitionOptions,
        summary="A model per part of the majority, stacked (Chan and Stolfo).",
    ),
    Strategy(
        name="mixture_of_experts",
        family="ensembles",
        options=ExpertsOptions,
        summary="Over- and under-sampling experts, at several rates.",
    ),
    Strategy(
        name="adaboost",
        family="boosting",
        options=AdaBoostOptions,
        summary="AdaBoost on small trees.",
    ),
    Strategy(
        name="adacost",
        family="boosting",
        options=AdaCostOptions,
        summary="AdaBoost that holds on to costly rows.",
    ),
    Strategy(
        name="rareboost",
        family="boosting",
        options=AdaBoostOptions,
        summary="AdaBoost that weighs positive and negative votes apart.",
    ),
    Strategy(
        name="smoteboost",
        family="boosting",
        options=SmoteBoostOptions,
        summary="AdaBoost with new synthetic rows in each round.",
    ),
    Strategy(
        name="isolation_forest",
        family="one class",
        options=IsolationForestOptions,
        summary="How soon random cuts part a row from common ones.",
    ),
    Strategy(
        name="inne",
        family="one class",
        options=InneOptions,
        summary="Isolation by spheres that reach to the nearest neighbour.",
        holds_training_rows=True,
    ),
    Strategy(
        name="one_class_svm",
        family="one class",
        options=OneClassSvmOptions,
        summary="A boundary around one class.",
        holds_training_rows=True,
    ),
    Strategy(
        name="autoencoder",
        family="one class",
        options=AutoencoderOptions,
        summary="Recognises the rare class by reconstructing it well.",
    ),
    Strategy(
        name="subclasses",
        family="rare cases",
        options=SubclassesOptions,
        summary="A model for each cluster of the rare class (Japkowicz).",
    ),
    Strategy(
        name="segments",
        family="rare cases",
        options=SegmentsOptions,
        summary="A model for each segment of the rows.",
    ),
    Strategy(
        name="tree_neighbours",
        family="rare cases",
        options=TreeNeighboursOptions,
        summary="Small leaves defer to neighbours (Ting).",
        holds_training_rows=True,
    ),
    *RULE_STRATEGIES,
)
STRATEGIES = {strategy.name: strategy for strategy in _ENTRIES}


def find_strategy(name: str, *, at: str = "/strategy") -> Strategy:
    """The strategy of that name. Raises InvalidInput, pointing to `at`, if there is none."""
    if name not in STRATEGIES:
        raise InvalidInput(
            "unknown_strategy",
            f"{quote(name)} is not a strategy.",
            remedy=f"{suggestion(name, STRATEGIES)} GET /v1/strategies lists them all.",
            parts={"strategy": clip(name)},
            at=at,
        )
    return STRATEGIES[name]


def resolve_strategy(options: TrainingOptions, classes: Sequence[str]) -> tuple[Strategy, Options]:
    """The strategy that `options` name, and its validated options. Refuses one that cannot serve these classes."""
    strategy = find_strategy(options.strategy)
    if options.score_column is not None and strategy.name != NATURAL:
        raise InvalidInput(
            "invalid_input",
            f"With score_column nothing is fitted, so {quote(strategy.name)} has no use.",
            remedy="Set one of them to null.",
            parts={"strategy": strategy.name, "option": "score_column"},
            at="/strategy",
        )
    if options.monotone and "monotone" not in strategy.can_use:
        able = [name for name, other in STRATEGIES.items() if "monotone" in other.can_use]
        raise InvalidInput(
            "invalid_monotone",
            f"The strategy {quote(strategy.name)} cannot keep {quote_all(options.monotone)} monotone.",
            remedy=f"Set monotone to null, or use a strategy that can: {quote_all(able)}.",
            parts={"strategy": strategy.name, "option": "monotone"},
            at="/strategy",
        )
    if strategy.two_classes and len(classes) > 2:
        raise InvalidInput(
            "too_many_classes",
            f"The strategy {quote(strategy.name)} is for two classes, and the target has {quote_all(classes)}.",
            remedy="Merge classes, or use another strategy.",
            parts={"strategy": strategy.name, "classes": [clip(label) for label in classes[:12]]},
            at="/strategy",
        )
    return strategy, strategy.validate_options(options.strategy_options)
