"""What a model would cost, were it fitted on only so many rows of each class."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.priors import class_priors
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import DecidedSample
from breakeven.evaluation.sample import Sample as Scored
from breakeven.model.encode import infer_feature
from breakeven.model.fitted import class_shares
from breakeven.model.form import Feature
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven.tables.table import Table
from breakeven.training.base_learners.additive import AdditiveModel
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.base_learners.boosting import StochasticBoosting
from breakeven.training.ensemble.default import FAST_BOOSTING
from breakeven.training.ensemble.parallel import ProgressCounter, run_in_parallel
from breakeven.training.ensemble.stack import LearnerScores, fit_stack, fit_weighted_blend, target_classes
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.inputs import Encoder, LabelledRows, estimate_input_count
from breakeven.training.validation.folds import held_out_mask
from breakeven.training.validation.sample import TrainingSample

DRAWS = 300

_SCHEDULE = replace(FAST_BOOSTING, rounds=50, learning_rate=0.2)
_SHARES = np.array([0.6, 0.4])
_MOST_FITTED_CELLS, _MOST_FITTED, _FEWEST_FITTED, _MOST_HELD = 300_000, 15_000, 2_000, 15_000
_BLOCKS = 500
_CLEAR = 3.0  # standard errors
# A cost is the mean over cuts this far apart in log-odds, so that a few rows at the cut do not decide it.
_NUDGES = (-0.4, -0.2, 0.0, 0.2, 0.4)


class Trials:
    """A cost is an array: its value per record, then its value in each bootstrap draw of the held-out groups.

    Each fold takes a class's rows in one random order, so a larger trial has all the rows of a smaller one.
    """

    def __init__(
        self, sample: TrainingSample, table: Table, options: TrainingOptions, terms: PolicySpec | None, cores: int
    ) -> None:
        """With no `terms`, a miss costs as many false alarms as there are negatives to a positive."""
        self._sample, self._cores = sample, cores
        rng, codes = np.random.default_rng([sample.seed, 2]), sample.codes
        most = int(np.clip(_MOST_FITTED_CELLS // estimate_input_count(sample.features), _FEWEST_FITTED, _MOST_FITTED))
        self._orders = [[own[:most] for own in self._by_class(fold.is_training, rng)] for fold in sample.folds]
        self.most: Ints = np.mean([[*map(len, own)] for own in self._orders], axis=0).round().astype(np.int64)
        self._held, weights = self._thinned(held_out_mask(sample.folds), rng)
        self._weights = weights * sample.weights[self._held]
        basis = _Basis(sample, table, options)
        basis.scored = self._scored = Scored(
            sample.labels.rows[self._held],
            codes[self._held],
            weights * sample.labels.weights[self._held],
            self._logits(self.most),
            table,
        )
        self.chooser = solve(terms or PolicySpec(costs={"threshold": float(basis.default_priors[-1])}), basis).chooser
        self._decided = decided = DecidedSample.from_sample(self._scored, self.chooser)
        self._groups = sample.groups[self._held][decided.is_kept]
        self._blocks = self._groups % _BLOCKS
        draws = np.vstack([np.ones(_BLOCKS), rng.standard_exponential((DRAWS, _BLOCKS))])
        self._draws = draws / (draws @ np.bincount(self._blocks, decided.weights, _BLOCKS))[:, None]
        self.constant_cost = np.min([self._mean(own) for own in decided.realised_costs], axis=0)
        self.costs = {tuple(self.most.tolist()): self._cost(self._scored.logits)}
        self.warnings = decided.warnings

    def cost(self, counts: Ints) -> Floats:
        """With that many rows of each class, of `most`."""
        if (key := tuple(counts.tolist())) not in self.costs:
            self.costs[key] = self._cost(self._logits(counts))
        return self.costs[key]

    def has_signal(self) -> bool:
        """Whether, with all rows, it beats the best constant action or ranks better than chance, beyond fair doubt."""
        saved, decided = self.constant_cost - self.cost(self.most), self._decided
        auc = Ranking.from_scores(decided.probabilities[-1], decided.is_positive, decided.weights).auc()
        sides = (np.unique(self._groups[side]) for side in (decided.is_positive, ~decided.is_positive))
        by_chance = np.sqrt(sum(1 / len(groups) for groups in sides) / 12)
        return bool(
            saved[0] > _CLEAR * saved[1:].std() + 1e-9 * abs(self.constant_cost[0]) or auc - 0.5 > _CLEAR * by_chance
        )

    def _by_class(self, among: Flags, rng: np.random.Generator) -> list[Ints]:
        """A group's rows come together, as they would if they were bought."""
        sample = self._sample
        order = np.argsort(rng.permutation(sample.groups.max() + 1)[sample.groups], kind="stable")
        return [order[(among & (sample.codes == label))[order]] for label in range(sample.n_classes)]

    def _thinned(self, held: Flags, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Some of the held rows, fold after fold, and how many each stands for."""
        codes = self._sample.codes
        chances = np.minimum(_MOST_HELD / np.bincount(codes[held]), 1)[codes]
        kept = rng.random(len(codes)) < chances
        rows = np.concatenate([np.flatnonzero(fold.is_held_out & kept) for fold in self._sample.folds])
        return rows, 1 / chances[rows]

    def _logits(self, counts: Ints) -> Floats:
        """Of the held rows, calibrated on them, at their own mix."""
        sample, fits = self._sample, []
        for number, (fold, orders) in enumerate(zip(sample.folds, self._orders, strict=True)):
            parts = zip(orders, counts / self.most, strict=True)
            own = np.concatenate([order[: max(round(share * len(order)), 2)] for order, share in parts])
            fits.append(partial(_paths, sample, own, self._held[fold.is_held_out[self._held]], number))
        by_fold = run_in_parallel(fits, self._cores, ProgressCounter())
        paths = [
            [np.concatenate(own, axis=1) for own in zip(*each, strict=True)] for each in zip(*by_fold, strict=True)
        ]
        codes, every = sample.codes[self._held], np.ones(len(self._held), np.bool_)
        priors = class_shares(codes, self._weights, sample.n_classes)
        stack = fit_stack(paths, every, codes, self._weights, priors, partial(fit_weighted_blend, shares=_SHARES))
        return np.asarray(stack.logits(paths) + sample.class_shift)

    def _cost(self, logits: Floats) -> Floats:
        last = np.eye(logits.shape[1])[-1]
        decided = (
            DecidedSample.from_sample(replace(self._scored, logits=logits + nudge * last), self.chooser)
            for nudge in _NUDGES
        )
        return self._mean(np.mean([own.cost_of(own.actions) for own in decided], axis=0))

    def _mean(self, costs: Floats) -> Floats:
        return np.asarray(self._draws @ np.bincount(self._blocks, self._decided.weights * costs, _BLOCKS))


def _paths(sample: TrainingSample, train: Ints, held: Ints, fold: int) -> list[LearnerScores]:
    """Curves and a short run of boosting: the default recipe's strongest members, in a fraction of its time."""
    rows, paths = np.asfortranarray(sample.rows[train]), []
    for target in target_classes(sample.n_classes):
        data = LabelledRows(rows, sample.codes[train] == target, sample.weights[train], sample.groups[train])
        encoder, encoded = Encoder.fit(sample.features, data)
        problem = BinaryProblem(sample.features, data, encoder, encoded, np.ones(len(encoder.inputs)))
        rng, scored = np.random.default_rng([sample.seed, fold, target]), encoder.encode(sample.rows[held])
        boosting = StochasticBoosting(problem, rng, _SCHEDULE)
        curves = AdditiveModel(replace(problem, relevance=boosting.gains + 1e-3), rng)
        paths.append([curves.scores(scored), boosting.scores(scored)])
    return paths


class _Basis:
    """A `policy.terms.Basis` with held-out scores and no model."""

    scored: Scored

    def __init__(self, sample: TrainingSample, table: Table, options: TrainingOptions) -> None:
        self._table, labels, held = table, sample.labels, held_out_mask(sample.folds)
        self.classes = labels.classes
        self.target: str | None = options.target
        self.column_names = [name for name in table.columns if name != options.target]
        self.training_priors = class_shares(labels.codes[held], labels.weights[held], sample.n_classes)
        self.default_priors = self.training_priors
        if options.prior is not None:
            self.default_priors = class_priors(options.prior, self.classes, self.training_priors)

    def feature(self, name: str) -> Feature:
        return infer_feature(name, self._table)

    def has_columns(self, names: Collection[str]) -> bool:
        return set(names) <= set(self.column_names)

    def sample(self, names: Collection[str]) -> Scored:
        return self.scored
