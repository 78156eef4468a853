"""Trains by a strategy of the registry."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.registry import NATURAL, strategy_for
from breakeven.training.catalog.strategy import Options
from breakeven.training.default_ensemble import DefaultEnsemble
from breakeven.training.ensemble import Method
from breakeven.training.options import TrainingOptions
from breakeven.training.sample import TrainingSample
from breakeven.training.stack import Blend, HeldOut
from breakeven.training.strategies.base import Tilted
from breakeven.training.strategies.correction import fit_correction


@dataclass(frozen=True)
class _Corrected:
    learner: Callable[[Problem, Generator, Options], Estimator]
    options: Options
    steps: int = 1

    def fit(self, problem: Problem, rng: Generator, tick: Callable[[], None]) -> list[Estimator]:
        estimator = self.learner(problem, rng, self.options)
        tick()
        return [estimator.fitted, estimator.tilt] if isinstance(estimator, Tilted) else [estimator]

    def blend(self, held: HeldOut) -> Blend:
        return fit_correction(held)


def method_for(sample: TrainingSample, options: TrainingOptions) -> Method:
    strategy, own = strategy_for(options, sample.labels.classes)
    if strategy.name == NATURAL:
        return DefaultEnsemble(sample, options.effort)
    own.check(sample.features)
    return _Corrected(resolve_name(strategy.learner or f"{__package__}.{strategy.name}:fit"), own)
