"""Cross-fitting: fits the base learners on every fold and on all rows, stacks them, and builds the stored model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from joblib import Parallel, delayed
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.fitted import class_shares
from breakeven.model.form import BaseLearner, Column, Gap, Layer, Model, ValueColumn, count_scores, with_gap_features
from breakeven.model.gaps import GapAppender
from breakeven.model.rule_form import Rule
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.ensemble.fit_result import FitResult, in_row_order
from breakeven.training.ensemble.fold_scale import SeenLogits, choose_seen_rows
from breakeven.training.ensemble.parallel import ProgressCounter, run_in_parallel
from breakeven.training.ensemble.stack import Blend, LearnerScores, OutOfFoldScores, Stack, fit_stack
from breakeven.training.labels import target_classes
from breakeven.training.preprocessing.codes import CodeAxis
from breakeven.training.preprocessing.gaps import choose_gaps
from breakeven.training.preprocessing.inputs import Encoder, LabelledRows, LearnerInput
from breakeven.training.validation.folds import Fold, held_out_mask
from breakeven.training.validation.sample import TrainingSample

# Rows are encoded and scored in blocks of about this many, to bound the memory.
_BLOCK_ROWS = 10_000


class FitMethod(Protocol):
    """A way to fit the base learners of one class against the rest, and to combine them. It must pickle."""

    @property
    def steps(self) -> int:
        """How many times `fit` calls `tick`."""

    def fit(self, problem: BinaryProblem, rng: Generator, tick: Callable[[], None], /) -> list[Estimator]:
        """Fits the base learners, and calls `tick` to report each step."""

    def blend(self, out_of_fold: OutOfFoldScores, /) -> Blend:
        """Learns from their out-of-fold scores how to turn them into calibrated log-odds."""


@dataclass(frozen=True)
class _TargetLearners:
    """The base learners fitted for one target class on one set of rows, with the encoder of their inputs."""

    encoder: Encoder
    estimators: list[Estimator]
    gaps: tuple[Gap, ...]

    def scores(self, rows: Floats) -> LearnerScores:
        """Scores feature rows with every candidate of every base learner."""
        append_gaps = GapAppender(self.gaps, rows.shape[1])
        scores_by_block = []
        for block in np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS):
            encoded = self.encoder.encode(append_gaps(block))
            scores_by_block.append([estimator.scores(encoded) for estimator in self.estimators])
        return concatenate_scores(scores_by_block)

    @property
    def reads_rates(self) -> bool:
        """Whether some input is a target encoding."""
        return any(each.kind == "rate" for each in self.encoder.inputs)


def concatenate_scores(parts: Sequence[LearnerScores]) -> LearnerScores:
    """Joins the scores that the same base learners gave to several sets of rows."""
    return [np.concatenate(learner_scores, axis=1) for learner_scores in zip(*parts, strict=True)]


class CrossFitter:
    """Fits a method's base learners on parts of a sample. It pickles, so a fold can be fitted in another process."""

    def __init__(
        self, sample: TrainingSample, method: FitMethod, report: Callable[[float], None] | None = None
    ) -> None:
        self._sample = sample
        self._method = method
        self._is_fitted_row = sample.draw_fitted_rows()
        self.gaps = choose_gaps(sample.features, sample.rows)
        self._targets = target_classes(sample.n_classes)
        n_fits = len(self._targets) * (len(sample.folds) + 1)
        self.progress = ProgressCounter(report, method.steps * n_fits)

    def fit_learners(
        self, is_training: Flags, fit_number: int, sample: TrainingSample | None = None
    ) -> list[_TargetLearners]:
        """Fits the base learners of each target class on the marked rows. `fit_number` enters the seed.

        A `sample` takes the place of the fitter's own, from which it may differ in its text scores.
        """
        sample = sample or self._sample
        is_used = is_training & self._is_fitted_row
        if len(np.unique(sample.codes[is_used])) != sample.n_classes:
            # Subsampling may leave a short period without some class.
            is_used = is_training

        learners_by_target = []
        for target in self._targets:
            data = sample.labelled_rows(is_used, target)
            rng = np.random.default_rng([sample.seed, fit_number, target])
            learners_by_target.append(self._fit_target(data, sample.chosen_shift(is_used, target), rng))
        return learners_by_target

    def score_fold(self, fold_number: int) -> list[LearnerScores]:
        """Fits on a fold's training rows, and returns the scores of its held-out rows for each target class."""
        scores, _ = self.score_fold_and_seen_rows(fold_number, np.empty(0, np.int64))
        return scores

    def score_fold_and_seen_rows(
        self, fold_number: int, seen_rows: Ints
    ) -> tuple[list[LearnerScores], list[LearnerScores] | None]:
        """As `score_fold`. Adds the scores of `seen_rows`, of its training rows, if its learners read any rate."""
        fold = self._sample.folds[fold_number]
        sample = self._sample.with_text_from(fold.is_training, fold.is_held_out)
        learners_by_target = self.fit_learners(fold.is_training, fold_number, sample)
        held_out_scores = [learners.scores(sample.rows[fold.is_held_out]) for learners in learners_by_target]
        if len(seen_rows) == 0 or not any(learners.reads_rates for learners in learners_by_target):
            return held_out_scores, None
        return held_out_scores, [learners.scores(sample.rows[seen_rows]) for learners in learners_by_target]

    def _fit_target(self, data: LabelledRows, chosen_shift: float, rng: Generator) -> _TargetLearners:
        features = with_gap_features(self._sample.features, self.gaps)
        data = replace(data, rows=np.asfortranarray(GapAppender(self.gaps, data.rows.shape[1])(data.rows)))
        encoder, encoded = Encoder.fit(features, data)
        equal_relevance = np.ones(len(encoder.inputs))
        problem = BinaryProblem(features, data, encoder, encoded, equal_relevance, chosen_shift)
        return _TargetLearners(encoder, self._method.fit(problem, rng, self.progress), self.gaps)


def fit_ensemble(sample: TrainingSample, method: FitMethod, cores: int, report: Callable[[float], None]) -> FitResult:
    """Fits the final base learners on all rows, and their stack on the out-of-fold scores.

    `report` is told the share of the base learners that are fitted.
    """
    fitter = CrossFitter(sample, method, report)
    n_folds = len(sample.folds)
    every_row = np.ones(len(sample.rows), np.bool_)
    seen_rows = choose_seen_rows(sample)
    # The final fit is numbered after the folds. It returns its base learners, and each fold only its scores.
    fits: list[Callable[[], Any]] = [partial(fitter.fit_learners, every_row, n_folds)]
    fits += [partial(fitter.score_fold, fold_number) for fold_number in range(n_folds - 1)]
    fits.append(partial(fitter.score_fold_and_seen_rows, n_folds - 1, seen_rows))
    final_learners, *earlier_scores, (last_scores, seen_scores) = run_in_parallel(fits, cores, fitter.progress)
    scores_by_fold = [*earlier_scores, last_scores]
    final_stack, *fold_stacks = _fit_stacks(sample, method, scores_by_fold, cores)

    def final_scores(rows: Floats) -> list[LearnerScores]:
        return [learners.scores(rows) for learners in final_learners]

    return FitResult(
        model=_build_model(sample, fitter.gaps, final_learners, final_stack),
        reference_logits=lambda rows: final_stack.logits(final_scores(rows)),
        out_of_fold_logits=[stack.logits(scores) for stack, scores in zip(fold_stacks, scores_by_fold, strict=True)],
        calibrated_on=held_out_mask(sample.folds),
        stacked_logits=in_row_order([final_stack.logits(scores) for scores in scores_by_fold], sample),
        seen_logits=None if seen_scores is None else SeenLogits(seen_rows, fold_stacks[-1].logits(seen_scores)),
        uncorrected_logits=lambda rows: final_stack.uncorrected(final_scores(rows)),
        uncorrected_out_of_fold_logits=[
            stack.uncorrected(scores) for stack, scores in zip(fold_stacks, scores_by_fold, strict=True)
        ],
    )


def _fit_stacks(
    sample: TrainingSample, method: FitMethod, scores_by_fold: list[list[LearnerScores]], cores: int
) -> list[Stack]:
    """Fits the final stack, on all out-of-fold scores, and then a stack for each fold.

    A fold's stack is fitted only on the scores of the other folds, and not on the rows that it will score. Where folds
    run forward, later folds count too: the first has no earlier scores, and all must be on the final stack's scale.
    """
    scored_rows = np.concatenate([np.flatnonzero(fold.is_held_out) for fold in sample.folds])
    scores_by_target = [concatenate_scores(target_scores) for target_scores in zip(*scores_by_fold, strict=True)]

    def fit_stack_on(is_training: Flags) -> Stack:
        priors = class_shares(sample.codes[is_training], sample.weights[is_training], sample.n_classes)
        is_used = is_training[scored_rows]
        used_rows = scored_rows[is_used]
        return fit_stack(
            scores_by_target, is_used, sample.codes[used_rows], sample.weights[used_rows], priors, method.blend
        )

    training_masks = [held_out_mask(sample.folds), *(_stacked_rows(fold, sample) for fold in sample.folds)]
    parallel = Parallel(n_jobs=cores, backend="threading")
    return list(parallel(delayed(fit_stack_on)(is_training) for is_training in training_masks))


def _stacked_rows(fold: Fold, sample: TrainingSample) -> Flags:
    return fold.is_training if sample.times is None else ~fold.is_held_out


class _ColumnCollector:
    """Collects the stored model's columns, each once, as base learners ask for them."""

    def __init__(self) -> None:
        self.columns: list[Column] = []
        self._index_by_key: dict[object, int] = {}

    def index_column(self, source: LearnerInput | Column) -> int:
        """A `ColumnIndexer`: returns the column's index, and adds the column if it is new."""
        # The other kinds of column hold arrays, which have no hash.
        key = source if isinstance(source, LearnerInput | ValueColumn) else id(source)
        if key not in self._index_by_key:
            column = self._to_column(source) if isinstance(source, LearnerInput) else source
            self._index_by_key[key] = len(self.columns)
            self.columns.append(column)
        return self._index_by_key[key]

    def _to_column(self, source: LearnerInput) -> Column:
        if isinstance(source.axis, CodeAxis):
            return source.axis.to_code_sum(source.profile, self.index_column)
        return source.axis.to_column(source.profile)


def _build_model(
    sample: TrainingSample, gaps: tuple[Gap, ...], learners_by_target: list[_TargetLearners], stack: Stack
) -> Model:
    """Builds the stored form, in which the blends and their coupling are folded into one linear layer."""
    collector = _ColumnCollector()
    base_learners: list[BaseLearner] = []
    rules: list[Rule] = []
    weights = []  # a row for each score that the base learners leave
    bias = stack.coupling.bias
    for learners, blend, coupling in zip(learners_by_target, stack.blends, stack.coupling.weights, strict=True):
        bias = bias + blend.bias * coupling
        for weight, stored in blend.terms(learners.estimators, collector.index_column):
            base_learners += stored.base_learners
            rules += stored.rules
            weights += [weight * coupling] * count_scores(stored.base_learners)
            bias = bias + weight * stored.bias * coupling
    output_layer = Layer(np.array(weights), bias)
    return Model(sample.features, tuple(collector.columns), tuple(base_learners), output_layer, tuple(rules), gaps)
