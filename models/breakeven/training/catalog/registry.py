"""Every strategy, a line each."""

from collections.abc import Sequence
from functools import partial

from breakeven.errors import InvalidInput, quote, quote_all, suggestion
from breakeven.training.catalog import options as o
from breakeven.training.catalog.rule_options import RULE_STRATEGIES
from breakeven.training.catalog.strategy import Options, Strategy
from breakeven.training.options import TrainingOptions

NATURAL = "natural"

_keeping_rows = partial(Strategy, holds_training_rows=True)
_for_two_classes = partial(Strategy, two_classes=True)

_OWN = (
    _keeping_rows(NATURAL, "default", Options, "A stack of several learners, on the rows as they are."),
    Strategy("logistic", "plain", Options, "Logistic regression with a ridge penalty."),
    Strategy("boosting", "plain", o.Boosting, "Gradient-boosted trees."),
    Strategy("random_forest", "plain", o.Forest, "A random forest."),
    Strategy("tree", "plain", o.Tree, "One tree with Laplace-smoothed leaves."),
    _keeping_rows("nearest_neighbours", "plain", o.Neighbours, "A vote of the nearest training rows."),
    Strategy("class_weights", "weights", o.Wrapper, "Both classes weigh the same in the fit."),
    _for_two_classes("cost_weights", "weights", o.CostWeights, "Each row weighs what a mistake on it costs."),
    Strategy("oversample", "sampling", o.Sampling, "Repeats rare rows at random."),
    Strategy("undersample", "sampling", o.Sampling, "Drops common rows at random."),
    Strategy("smote", "sampling", o.Smote, "Adds synthetic rare rows between neighbours."),
    Strategy("smote_undersample", "sampling", o.SmoteUndersample, "Adds some synthetic rows, then drops common ones."),
    Strategy("tomek_links", "sampling", o.Wrapper, "Drops each common row that is paired with a rare one."),
    Strategy("one_sided_selection", "sampling", o.Wrapper, "Drops redundant common rows, then Tomek links."),
    _keeping_rows("cluster_oversample", "sampling", o.Clustered, "Repeats rows until all clusters are level."),
    Strategy("balanced_bagging", "ensembles", o.Forest, "Trees on balanced bootstrap samples (Wallace et al.)."),
    Strategy("partition", "ensembles", o.Partition, "A model per part of the majority, stacked (Chan and Stolfo)."),
    Strategy("mixture_of_experts", "ensembles", o.Experts, "Over- and under-sampling experts, at several rates."),
    Strategy("adaboost", "boosting", o.Rounds, "AdaBoost on small trees."),
    Strategy("adacost", "boosting", o.AdaCost, "AdaBoost that holds on to costly rows."),
    Strategy("rareboost", "boosting", o.Rounds, "AdaBoost that weighs positive and negative votes apart."),
    Strategy("smoteboost", "boosting", o.SmoteBoost, "AdaBoost with new synthetic rows in each round."),
    Strategy("isolation_forest", "one class", o.IsolationForest, "How soon random cuts part a row from common ones."),
    _keeping_rows("inne", "one class", o.Inne, "Isolation by spheres that reach to the nearest neighbour."),
    _keeping_rows("one_class_svm", "one class", o.OneClassSvm, "A boundary around one class."),
    Strategy("autoencoder", "one class", o.Autoencoder, "Recognises the rare class by reconstructing it well."),
    Strategy("subclasses", "rare cases", o.Subclasses, "A model for each cluster of the rare class (Japkowicz)."),
    Strategy("segments", "rare cases", o.Segments, "A model for each segment of the rows."),
    _keeping_rows("tree_neighbours", "rare cases", o.TreeNeighbours, "Small leaves defer to neighbours (Ting)."),
)
STRATEGIES = {each.name: each for each in (*_OWN, *RULE_STRATEGIES)}


def strategy_named(name: str, *, at: str = "/strategy") -> Strategy:
    if name not in STRATEGIES:
        detail = f"{quote(name)} is not a strategy. {suggestion(name, STRATEGIES)} GET /v1/strategies lists them all."
        raise InvalidInput("unknown_strategy", detail, at=at)
    return STRATEGIES[name]


def strategy_for(options: TrainingOptions, classes: Sequence[str]) -> tuple[Strategy, Options]:
    """The strategy that `options` name and its own options, if it can be used for these classes."""
    strategy = strategy_named(options.strategy)
    if options.score_column is not None and strategy.name != NATURAL:
        raise InvalidInput(
            "invalid_input",
            f"With score_column nothing is fitted, so {quote(strategy.name)} has no use. Set one of them to null.",
            at="/strategy",
        )
    if strategy.two_classes and len(classes) > 2:
        raise InvalidInput(
            "too_many_classes",
            f"The strategy {quote(strategy.name)} is for two classes, and the target has {quote_all(classes)}. "
            "Merge classes, or use another strategy.",
            at="/strategy",
        )
    return strategy, strategy.checked(options.strategy_options)
