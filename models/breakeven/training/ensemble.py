"""Fits the members on every fold and on all rows, stacks them, and stores the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from joblib import Parallel, delayed
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats
from breakeven.model.fitted import class_shares
from breakeven.model.form import BaseLearner, Column, Layer, Model, Value, scores_after
from breakeven.model.rule_form import Rule
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.fit_result import FitResult
from breakeven.training.folds import held_in
from breakeven.training.inputs import Encoder, Labelled, LearnerInput
from breakeven.training.parallel import Ticker, side_by_side
from breakeven.training.sample import TrainingSample
from breakeven.training.stack import Blend, HeldOut, Paths, Stack, fit_stack, targets_of

_BLOCK_ROWS = 10_000


@dataclass(frozen=True)
class _Team:
    """The members fitted for one target on one set of rows."""

    encoder: Encoder
    estimators: list[Estimator]

    def paths(self, rows: Floats) -> Paths:
        blocks = map(self.encoder.encode, np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS))
        scores = [[estimator.scores(block) for estimator in self.estimators] for block in blocks]
        return [np.concatenate(own, axis=1) for own in zip(*scores, strict=True)]


class Method(Protocol):
    """How one class's members are fitted, in `steps` calls of `tick`, and then blended. It must pickle."""

    @property
    def steps(self) -> int: ...

    def fit(self, problem: Problem, rng: Generator, tick: Callable[[], None]) -> list[Estimator]: ...

    def blend(self, held: HeldOut) -> Blend: ...


class Fitter:
    def __init__(self, sample: TrainingSample, method: Method, report: Callable[[float], None] | None = None) -> None:
        self.sample, self.thinned, self.method = sample, sample.thinned(), method
        self.targets = targets_of(sample.classes)
        self.tick = Ticker(report, method.steps * len(self.targets) * (len(sample.folds) + 1))

    def teams(self, train: Flags, number: int) -> list[_Team]:
        sample = self.sample
        # Thinning may leave a short period without some class.
        is_complete = len(np.unique(sample.codes[train & self.thinned])) == sample.classes
        own = train & self.thinned if is_complete else train
        rows, weights, groups = np.asfortranarray(sample.rows[own]), sample.weights[own], sample.groups[own]
        sides = [Labelled(rows, sample.codes[own] == target, weights, groups) for target in self.targets]
        return [
            self._team(data, sample.tilt(own, target), [sample.seed, number, target])
            for data, target in zip(sides, self.targets, strict=True)
        ]

    def held_out(self, number: int) -> list[Paths]:
        fold = self.sample.folds[number]
        return [team.paths(self.sample.rows[fold.held]) for team in self.teams(fold.train, number)]

    def _team(self, data: Labelled, chosen_shift: float, seed: list[int]) -> _Team:
        encoder, encoded = Encoder.fit(self.sample.features, data)
        problem = Problem(self.sample.features, data, encoder, encoded, np.ones(len(encoder.inputs)), chosen_shift)
        return _Team(encoder, self.method.fit(problem, np.random.default_rng(seed), self.tick))


def fit_ensemble(sample: TrainingSample, method: Method, cores: int, report: Callable[[float], None]) -> FitResult:
    """`report` is told the share of the members that are fitted."""
    fitter, folds = Fitter(sample, method, report), sample.folds
    final = partial(fitter.teams, np.ones(len(sample.rows), np.bool_), len(folds))
    fits: list[Callable[[], Any]] = [final, *(partial(fitter.held_out, number) for number in range(len(folds)))]
    teams, *by_fold = side_by_side(fits, cores, fitter.tick)
    order = np.concatenate([np.flatnonzero(fold.held) for fold in folds])
    paths = [[np.concatenate(own, axis=1) for own in zip(*each, strict=True)] for each in zip(*by_fold, strict=True)]

    def stack_on(rows: Flags) -> Stack:
        own, priors = rows[order], class_shares(sample.codes[rows], sample.weights[rows], sample.classes)
        return fit_stack(paths, own, sample.codes[order[own]], sample.weights[order[own]], priors, method.blend)

    held = held_in(folds)
    stack, *stacks = Parallel(n_jobs=cores, backend="threading")(
        delayed(stack_on)(rows) for rows in (held, *(fold.train for fold in folds))
    )
    return FitResult(
        model=_stored(sample, teams, stack),
        reference=lambda rows: stack.logits([team.paths(rows) for team in teams]),
        held_out=[own.logits(scores) for own, scores in zip(stacks, by_fold, strict=True)],
        calibrated_on=held,
        raw=lambda rows: stack.uncorrected([team.paths(rows) for team in teams]),
        uncorrected=[own.uncorrected(scores) for own, scores in zip(stacks, by_fold, strict=True)],
    )


class _Columns:
    """The stored model's columns, each once."""

    def __init__(self) -> None:
        self.stored: list[Column] = []
        self._places: dict[object, int] = {}

    def place(self, each: LearnerInput | Column) -> int:
        key = each if isinstance(each, LearnerInput | Value) else id(each)  # arrays have no hash
        if key not in self._places:
            self._places[key] = len(self.stored)
            self.stored.append(each.axis.column(each.profile) if isinstance(each, LearnerInput) else each)
        return self._places[key]


def _stored(sample: TrainingSample, teams: list[_Team], stack: Stack) -> Model:
    columns = _Columns()
    members: list[BaseLearner] = []
    rules: list[Rule] = []
    weights, bias = [], stack.coupling.bias
    for team, blend, coupling in zip(teams, stack.blends, stack.coupling.weights, strict=True):
        bias = bias + blend.bias * coupling
        for weight, stored in blend.terms(team.estimators, columns.place):
            members += stored.members
            rules += stored.rules
            weights += [weight * coupling] * scores_after(stored.members)
            bias = bias + weight * stored.bias * coupling
    return Model(sample.features, tuple(columns.stored), tuple(members), Layer(np.array(weights), bias), tuple(rules))
