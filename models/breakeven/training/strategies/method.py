"""Turns a strategy of the registry into a `FitMethod`, which is what cross-validated training runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.registry import NATURAL, resolve_strategy
from breakeven.training.catalog.strategy import Options, Strategy
from breakeven.training.ensemble.cross_fitting import FitMethod
from breakeven.training.ensemble.default import DefaultEnsemble
from breakeven.training.ensemble.stack import Blend, OutOfFoldScores
from breakeven.training.options import TrainingOptions
from breakeven.training.strategies.base import TiltedEstimator
from breakeven.training.strategies.correction import fit_correction
from breakeven.training.validation.sample import TrainingSample

FitFunction = Callable[[BinaryProblem, Generator, Options], Estimator]


@dataclass(frozen=True)
class _StrategyMethod:
    """Fits one strategy, and calibrates its score with the correction that all strategies share."""

    fit_function: FitFunction
    options: Options
    steps: int = 1

    def fit(self, problem: BinaryProblem, rng: Generator, tick: Callable[[], None]) -> list[Estimator]:
        """The strategy's estimator, followed by its tilt if it has one."""
        fitted = self.fit_function(problem, rng, self.options)
        tick()
        if isinstance(fitted, TiltedEstimator):
            return [fitted.estimator, fitted.tilt]
        return [fitted]

    def blend(self, out_of_fold: OutOfFoldScores) -> Blend:
        return fit_correction(out_of_fold)


def build_method(sample: TrainingSample, options: TrainingOptions) -> FitMethod:
    """Builds the method for the strategy that `options` name, after checking its options against the sample."""
    strategy, strategy_options = resolve_strategy(options, sample.labels.classes)
    if strategy.name == NATURAL:
        return DefaultEnsemble(sample, options.effort)
    strategy_options.check(sample.features)
    return _StrategyMethod(_import_fit_function(strategy), strategy_options)


def _import_fit_function(strategy: Strategy) -> FitFunction:
    path = strategy.fit_function
    if not path:
        path = f"{__package__}.{strategy.name}:fit"
    fit_function: FitFunction = resolve_name(path)
    return fit_function
