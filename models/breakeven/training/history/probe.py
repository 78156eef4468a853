"""A small boosted model to which features are added one by one, and the test of what a further one would bring."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.training.base_learners.logistic_loss import LogisticLoss
from breakeven.training.base_learners.tree_kernels import NOISE_DRAWS, RoundData, TreeParams, add_tree_scores, grow_tree
from breakeven.training.preprocessing.inputs import Bins
from breakeven.training.validation.folds import number_periods

_TREE = TreeParams(max_depth=3, l2=3.0, temperature=0.0, min_gain=10.0, input_share=1.0)
_LEARNING_RATE = 0.5
_RIDGE_PRECISION = 10.0
_NEWTON_STEPS = 5
_MAX_TREES = 30  # each time that it learns
_INPUTS_PER_SPLIT = 24
# It has learned all that it can once this many trees in a row gain no more than noise would.
_MAX_IDLE_TREES = 2
_GAIN_OF_NOISE = 14.0

# Each has a level of its own, so that a feature gets no credit for telling the date.
_LEVEL_PERIODS = 5
# An entity's rows within one of these periods may be one episode.
_EPISODE_PERIODS = 12
# A day may be bad for all entities. There may be few days, so the variance between them counts only in part.
_PERIOD_VARIANCE_SHARE = 0.7
# From this effective number on, each entity is one piece of evidence too. Else a feature that only tells a few
# entities apart, such as a district's mean age, would pass.
_MANY_ENTITIES = 20
_ALL, _LOW_RISK, _HIGH_RISK = range(3)
_MIN_CURVATURE = 1e-9


class Cuts(NamedTuple):
    """For each candidate, its best cut: the gain in log-likelihood, in which rows, and after which bin."""

    gains: Floats
    strata: Ints
    last_left_bins: Ints


class Evidence(NamedTuple):
    """How far a cut can be trusted, given that an entity's rows are not independent.

    `z` is its effect in standard errors, with each episode of an entity as one piece of evidence. `design_effect` is
    how many times its gain is overstated by counting rows, and not entities or periods.
    """

    z: float
    design_effect: float


class Probe:
    """It reads inputs as `values` and as `bins`, both (inputs, rows). `times` are those of its rows."""

    def __init__(self, values: Floats, bins: Bins, is_positive: Flags, times: Floats) -> None:
        self._bins = bins
        self._is_positive = is_positive
        self._level_periods = number_periods(times, _LEVEL_PERIODS)
        self._episode_periods = number_periods(times, _EPISODE_PERIODS)
        self._short_periods = number_periods(times)
        self._logits = _fit_linear(values, is_positive)
        self._learn()

    @property
    def loss(self) -> float:
        """The negative log-likelihood of its rows."""
        return float(np.logaddexp(0, np.where(self._is_positive, -self._logits, self._logits)).sum())

    def with_inputs(self, bins: Bins) -> Self:
        """A probe that has gone on to learn with these further inputs."""
        probe = copy(self)
        probe._bins = np.vstack([self._bins, bins])
        probe._logits = self._logits.copy()
        probe._learn(new_inputs=len(bins))
        return probe

    def find_cuts(self, bins: Bins) -> Cuts:
        """Tests each of these candidates on what the probe leaves unexplained."""
        cuts = Cuts(np.zeros(len(bins)), np.zeros(len(bins), np.int64), np.zeros(len(bins), np.int64))
        _find_cuts(bins, self._is_high_risk, self._gradients, int(bins.max(initial=0)) + 1, cuts)
        return cuts

    def weigh_evidence(self, bins: Bins, stratum: int, last_left_bin: int, entities: Ints) -> Evidence:
        """For a cut in one candidate's `bins`. `entities` are numbered from 0."""
        is_used = np.full(len(bins), True) if stratum == _ALL else self._is_high_risk == (stratum == _HIGH_RISK)
        residuals, curvatures = self._gradients[is_used].T
        is_left = bins[is_used] <= last_left_bin
        residuals = residuals - curvatures * residuals.sum() / curvatures.sum()
        sides = is_left - np.average(is_left, weights=curvatures)
        influences = residuals * sides
        by_episode = np.bincount((entities * _EPISODE_PERIODS + self._episode_periods)[is_used], influences)
        by_period = np.bincount(self._short_periods[is_used], influences)
        variances = [by_episode @ by_episode, _PERIOD_VARIANCE_SHARE * by_period @ by_period, _MIN_CURVATURE]
        sizes = np.bincount(entities[is_used], curvatures)
        if sizes.sum() ** 2 >= _MANY_ENTITIES * sizes @ sizes:
            by_entity = np.bincount(entities[is_used], influences)
            variances.append(by_entity @ by_entity)
        z = abs(influences.sum()) / np.sqrt(np.array(variances).max())

        # What is left once the cut's own effect is taken out.
        shares = curvatures * sides**2
        left_over = influences - influences.sum() * shares / max(shares.sum(), _MIN_CURVATURE)
        totals = [np.bincount(clusters[is_used], left_over) for clusters in (entities, self._short_periods)]
        design_effect = max(each @ each for each in totals) / max(left_over @ left_over, _MIN_CURVATURE)
        return Evidence(float(z), max(1.0, float(design_effect)))

    def _learn(self, new_inputs: int = 0) -> None:
        input_count, row_count = self._bins.shape
        bin_counts = self._bins.max(axis=1).astype(np.int64) + 1
        params = _TREE._replace(input_share=min(1.0, _INPUTS_PER_SPLIT / max(input_count, 1)))
        preferences = np.ones(input_count)
        preferences[input_count - new_inputs :] = input_count  # so they are always tried
        free = np.zeros(input_count, np.int64)
        idle_trees = 0
        for seed in range(_MAX_TREES):
            self._level()
            data = RoundData(self._bins, bin_counts, self._gradients, preferences, free, np.zeros(NOISE_DRAWS))
            nodes = grow_tree(np.arange(row_count, dtype=np.uint32), data, params, seed).copy()
            idle_trees = idle_trees + 1 if nodes["gain"].max() < _GAIN_OF_NOISE else 0
            if idle_trees == _MAX_IDLE_TREES or len(nodes) == 1:
                break
            nodes["value"] = _LEARNING_RATE * nodes["value"].clip(-4, 4)
            add_tree_scores(nodes, self._bins, self._logits)
        self._level()
        order = np.argsort(self._logits, kind="stable")
        curvature_below = np.cumsum(self._gradients[order, 1])
        self._is_high_risk = (
            self._logits > self._logits[order[np.searchsorted(curvature_below, curvature_below[-1] / 2)]]
        )

    def _level(self) -> None:
        """Takes a Newton step in each period's level, and then works out the rows' residuals and curvatures."""
        probabilities = expit(self._logits)
        residuals = np.bincount(self._level_periods, self._is_positive - probabilities)
        curvatures = np.bincount(self._level_periods, probabilities * (1 - probabilities))
        self._logits += (residuals / (curvatures + 1)).clip(-1, 1)[self._level_periods]
        probabilities = expit(self._logits)
        curvatures = np.maximum(probabilities * (1 - probabilities), _MIN_CURVATURE)
        self._gradients: Floats = np.column_stack([self._is_positive - probabilities, curvatures])


def _fit_linear(values: Floats, is_positive: Flags) -> Floats:
    """The logits of a ridge regression. Small trees alone would leave a slope for any feature that echoes an input."""
    design = np.vstack([values, np.ones(len(is_positive))]).astype(np.float32)
    loss = LogisticLoss(design, is_positive, np.ones(len(is_positive)))
    coefficients = np.append(np.zeros(len(values)), logit(is_positive.mean()))
    precisions = np.append(np.full(len(values), _RIDGE_PRECISION), _MIN_CURVATURE)
    for _ in range(_NEWTON_STEPS):
        coefficients = loss.ridge_step(coefficients, precisions)
    return np.asarray(coefficients @ design)


@kernel
def _find_cuts(bins: Bins, is_high_risk: Flags, gradients: Floats, bin_count: int, cuts: Cuts) -> None:
    """Fills `cuts`. A candidate may matter only together with others, so each half of the risk is tried alone too."""
    histograms = np.empty((3, bin_count, 2))
    for candidate in range(len(bins)):
        histograms[:] = 0.0
        for row in range(len(gradients)):
            stratum = _LOW_RISK + is_high_risk[row]
            histograms[stratum, bins[candidate, row], 0] += gradients[row, 0]
            histograms[stratum, bins[candidate, row], 1] += gradients[row, 1]
        for index in range(bin_count):
            for part in range(2):
                histograms[_ALL, index, part] = histograms[_LOW_RISK, index, part] + histograms[_HIGH_RISK, index, part]
        for stratum in range(3):
            gain, last_left_bin = _find_cut(histograms[stratum])
            if gain > cuts.gains[candidate]:
                cuts.gains[candidate] = gain
                cuts.strata[candidate] = stratum
                cuts.last_left_bins[candidate] = last_left_bin


@step
def _find_cut(histogram: Floats) -> tuple[float, int]:
    """The gain is the exponent of Bennett's bound. The usual quadratic one would overrate a few rare rows."""
    residual = curvature = 0.0
    for index in range(len(histogram)):
        residual += histogram[index, 0]
        curvature += histogram[index, 1]
    best_gain = left_residual = left_curvature = 0.0
    best_bin = 0
    for index in range(len(histogram) - 1):
        left_residual += histogram[index, 0]
        left_curvature += histogram[index, 1]
        variance = left_curvature * (1 - left_curvature / curvature)
        if variance > _MIN_CURVATURE:
            excess = abs(left_residual - left_curvature * residual / curvature)
            gain = (variance + excess) * np.log1p(excess / variance) - excess
            if gain > best_gain:
                best_gain = gain
                best_bin = index
    return best_gain, best_bin
