"""What a model's decisions would cost, were it fitted on only so many rows of each class."""

from dataclasses import replace
from functools import partial

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import DecidedSample, Sample
from breakeven.model.fitted import class_shares
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven.studies.scored_rows import ScoredRows
from breakeven.tables.table import Table
from breakeven.training.base_learners.additive import AdditiveModel
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.base_learners.boosting import StochasticBoosting
from breakeven.training.ensemble.default import FAST_BOOSTING
from breakeven.training.ensemble.parallel import ProgressCounter, run_in_parallel
from breakeven.training.ensemble.stack import LearnerScores, fit_stack, fit_weighted_blend
from breakeven.training.labels import target_classes
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.inputs import Encoder, estimate_input_count
from breakeven.training.validation.folds import held_out_mask
from breakeven.training.validation.sample import TrainingSample

_SCHEDULE = replace(FAST_BOOSTING, rounds=50, learning_rate=0.2)
# The stack's starting weights for the additive model and for boosting.
_BASE_LEARNER_SHARES = np.array([0.6, 0.4])

# Limits for each class. A wide table gets fewer training rows, down to the minimum.
_MAX_TRAINING_CELLS = 300_000
_MAX_TRAINING_ROWS = 15_000
_MIN_TRAINING_ROWS = 2_000
_MAX_HELD_OUT_ROWS = 15_000

# Groups are pooled into blocks, and a bootstrap draw gives each block a random weight.
_BOOTSTRAP_DRAWS = 300
_BOOTSTRAP_BLOCKS = 500
_SIGNAL_STANDARD_ERRORS = 3.0
# A cost is the mean over thresholds this far apart in log-odds, so that a few rows at the threshold do not decide it.
_THRESHOLD_SHIFTS = (-0.4, -0.2, 0.0, 0.2, 0.4)


class Trials:
    """Cross-validates a quick model at chosen numbers of rows of each class, and remembers the costs.

    A cost is an array: its value per record, and then its value in each bootstrap draw of the held-out groups.
    Each fold takes a class's rows in one random order, so a larger trial has all the rows of a smaller one.
    With no `spec`, a miss costs as many false alarms as there are negatives to a positive.
    """

    def __init__(
        self, sample: TrainingSample, table: Table, options: TrainingOptions, spec: PolicySpec | None, cores: int
    ) -> None:
        self._sample = sample
        self._cores = cores
        rng = np.random.default_rng([sample.seed, 2])
        self._orders_by_fold = [_order_by_class(sample, fold.is_training, rng) for fold in sample.folds]
        counts_by_fold = [[len(order) for order in orders] for orders in self._orders_by_fold]
        self.max_counts: Ints = np.mean(counts_by_fold, axis=0).round().astype(np.int64)

        self._held_out, thinning_weights = _thin_held_out_rows(sample, rng)
        self._calibration_weights = thinning_weights * sample.weights[self._held_out]
        self._scored = Sample(
            sample.labels.rows[self._held_out],
            sample.codes[self._held_out],
            thinning_weights * sample.labels.weights[self._held_out],
            self._predict_out_of_fold(self.max_counts),
            table,
        )
        validation_data = _build_validation_data(self._scored, sample, table, options)
        if spec is None:
            spec = PolicySpec(costs={"threshold": float(validation_data.default_priors[-1])})
        self.chooser = solve(spec, validation_data).chooser
        self._decided = DecidedSample.from_sample(self._scored, self.chooser)
        self.warnings = self._decided.warnings

        self._groups = sample.entities[self._held_out][self._decided.is_kept]
        self._blocks = self._groups % _BOOTSTRAP_BLOCKS
        self._block_weights = self._draw_block_weights(rng)
        self.constant_cost = np.min([self._bootstrap_mean(costs) for costs in self._decided.realised_costs], axis=0)
        self.costs_by_counts = {tuple(self.max_counts.tolist()): self._cost_of_logits(self._scored.logits)}

    def cost(self, counts: Ints) -> Floats:
        """The cost with that many training rows of each class, which may be up to `max_counts`."""
        key = tuple(counts.tolist())
        if key not in self.costs_by_counts:
            self.costs_by_counts[key] = self._cost_of_logits(self._predict_out_of_fold(counts))
        return self.costs_by_counts[key]

    def has_signal(self) -> bool:
        """Whether the model of all rows clearly beats the best constant action, or clearly ranks better than chance."""
        savings = self.constant_cost - self.cost(self.max_counts)
        rounding_error = 1e-9 * abs(self.constant_cost[0])
        if savings[0] > _SIGNAL_STANDARD_ERRORS * savings[1:].std() + rounding_error:
            return True
        decided = self._decided
        auc = Ranking.from_scores(decided.probabilities[-1], decided.is_positive, decided.weights).auc()
        positive_groups = len(np.unique(self._groups[decided.is_positive]))
        negative_groups = len(np.unique(self._groups[~decided.is_positive]))
        # That of the AUC of random scores (Mann and Whitney).
        standard_error = np.sqrt((1 / positive_groups + 1 / negative_groups) / 12)
        return bool(auc - 0.5 > _SIGNAL_STANDARD_ERRORS * standard_error)

    def _draw_block_weights(self, rng: np.random.Generator) -> Floats:
        """Weights of the blocks, (1 + draws, blocks): equal at first, and then as in the Bayesian bootstrap."""
        draws = rng.standard_exponential((_BOOTSTRAP_DRAWS, _BOOTSTRAP_BLOCKS))
        block_weights = np.vstack([np.ones(_BOOTSTRAP_BLOCKS), draws])
        totals = block_weights @ np.bincount(self._blocks, self._decided.weights, _BOOTSTRAP_BLOCKS)
        return np.asarray(block_weights / totals[:, None])

    def _predict_out_of_fold(self, counts: Ints) -> Floats:
        """The logits of the held-out rows, calibrated on those rows at their own class mix."""
        sample = self._sample
        shares = counts / self.max_counts
        fits = []
        for index, (fold, orders) in enumerate(zip(sample.folds, self._orders_by_fold, strict=True)):
            rows_by_class = []
            for order, share in zip(orders, shares, strict=True):
                row_count = max(round(share * len(order)), 2)
                rows_by_class.append(order[:row_count])
            held_out = self._held_out[fold.is_held_out[self._held_out]]
            fits.append(partial(_fit_and_score, sample, np.concatenate(rows_by_class), held_out, index))
        scores = _join_folds(run_in_parallel(fits, self._cores, ProgressCounter()))

        labels = sample.codes[self._held_out]
        every_row = np.ones(len(self._held_out), np.bool_)
        priors = class_shares(labels, self._calibration_weights, sample.n_classes)
        blend = partial(fit_weighted_blend, shares=_BASE_LEARNER_SHARES)
        stack = fit_stack(scores, every_row, labels, self._calibration_weights, priors, blend)
        return np.asarray(stack.logits(scores) + sample.class_shift)

    def _cost_of_logits(self, logits: Floats) -> Floats:
        positive_class = np.eye(logits.shape[1])[-1]
        costs = []
        for shift in _THRESHOLD_SHIFTS:
            decided = DecidedSample.from_sample(
                replace(self._scored, logits=logits + shift * positive_class), self.chooser
            )
            costs.append(decided.cost_of(decided.actions))
        return self._bootstrap_mean(np.mean(costs, axis=0))

    def _bootstrap_mean(self, row_costs: Floats) -> Floats:
        block_costs = np.bincount(self._blocks, self._decided.weights * row_costs, _BOOTSTRAP_BLOCKS)
        return np.asarray(self._block_weights @ block_costs)


def _order_by_class(sample: TrainingSample, is_training: Flags, rng: np.random.Generator) -> list[Ints]:
    """Each class's training rows in random order. A group's rows come together, as they would if they were bought."""
    affordable_rows = _MAX_TRAINING_CELLS // estimate_input_count(sample.features)
    max_rows = int(np.clip(affordable_rows, _MIN_TRAINING_ROWS, _MAX_TRAINING_ROWS))
    rank_of_group = rng.permutation(sample.groups.max() + 1)
    order = np.argsort(rank_of_group[sample.groups], kind="stable")
    order = order[is_training[order]]
    return [order[sample.codes[order] == label][:max_rows] for label in range(sample.n_classes)]


def _thin_held_out_rows(sample: TrainingSample, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A bounded sample of the held-out rows, fold after fold, and how many rows each stands for."""
    class_counts = np.bincount(sample.codes[held_out_mask(sample.folds)])
    keep_chances = np.minimum(_MAX_HELD_OUT_ROWS / class_counts, 1)[sample.codes]
    is_kept = rng.random(len(sample.codes)) < keep_chances
    rows = np.concatenate([np.flatnonzero(fold.is_held_out & is_kept) for fold in sample.folds])
    return rows, 1 / keep_chances[rows]


def _fit_and_score(sample: TrainingSample, training: Ints, held_out: Ints, fold: int) -> list[LearnerScores]:
    """Each target class's held-out scores from an additive model and from a short run of boosting.

    They are the default ensemble's strongest base learners, and take a fraction of its time.
    """
    sample = sample.with_text_from(training, held_out)
    scores_by_target = []
    for target in target_classes(sample.n_classes):
        data = sample.labelled_rows(training, target)
        encoder, encoded = Encoder.fit(sample.features, data)
        problem = BinaryProblem(sample.features, data, encoder, encoded, np.ones(len(encoder.inputs)))
        rng = np.random.default_rng([sample.seed, fold, target])
        boosting = StochasticBoosting(problem, rng, _SCHEDULE)
        additive = AdditiveModel(replace(problem, relevance=boosting.gains + 1e-3), rng)
        encoded_held_out = encoder.encode(sample.rows[held_out])
        scores_by_target.append([additive.scores(encoded_held_out), boosting.scores(encoded_held_out)])
    return scores_by_target


def _join_folds(scores_by_fold: list[list[LearnerScores]]) -> list[LearnerScores]:
    """Concatenates the folds' rows, for each target class and each base learner."""
    joined = []
    for target_scores in zip(*scores_by_fold, strict=True):
        joined.append([np.concatenate(learner_scores, axis=1) for learner_scores in zip(*target_scores, strict=True)])
    return joined


def _build_validation_data(
    scored: Sample, sample: TrainingSample, table: Table, options: TrainingOptions
) -> ScoredRows:
    """The thinned rows `scored`, with the priors of all the held-out rows."""
    labels = sample.labels
    is_held_out = held_out_mask(sample.folds)
    priors = class_shares(labels.codes[is_held_out], labels.weights[is_held_out], sample.n_classes)
    return ScoredRows(scored, labels.classes, options, table.columns, lambda _: table, training_priors=priors)
