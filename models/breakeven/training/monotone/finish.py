"""The steps that monotone features add to a training, after the first fit."""

import dataclasses

from msgspec.structs import replace

from breakeven.decision.priors import Prior
from breakeven.model.fitted import FittedModel, OutOfFoldPredictions
from breakeven.training.monotone.cost import direction_warnings, measure_cost
from breakeven.training.monotone.directions import with_directions
from breakeven.training.monotone.guarantee import check_order, with_rounded_logits
from breakeven.training.validation.sample import TrainingSample


def without_directions(sample: TrainingSample) -> TrainingSample:
    """Returns the same rows and folds, with no feature monotone."""
    return dataclasses.replace(sample, features=with_directions(sample.features, {}))


def finish_monotone(
    fitted: FittedModel, unconstrained: OutOfFoldPredictions, sample: TrainingSample, prior: Prior | None
) -> FittedModel:
    """Makes the model's order exact, checks it, and adds what it costs beside the `unconstrained` fit."""
    model = with_rounded_logits(fitted.model)
    check_order(model, sample.rows)
    return replace(
        fitted,
        model=model,
        monotone_cost=measure_cost(fitted, unconstrained, prior),
        warnings=[*direction_warnings(fitted.evidence, sample), *fitted.warnings],
    )
