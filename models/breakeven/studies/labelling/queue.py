"""The label queue: the unlabelled rows that are worth most to a policy, near its thresholds and unlike each other."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven._base.logits import softmax
from breakeven.decision.choice import ACTION, BY_CLASS, EXPECTED_COST, PROBABILITY, THRESHOLD
from breakeven.errors import InvalidInput, Notice
from breakeven.model.explain import Explainer, importance_sample_size, typical_values
from breakeven.scoring.pipeline import Decider
from breakeven.studies.labelling.design import ErrorBasis, GreedyDesign
from breakeven.studies.labelling.shapes import Pick

# Random rows of the rarest class. With fewer, the error of calibration undoes much of what picked rows teach.
ENOUGH_NATURAL_ROWS = 30

_BLOCK_ROWS = 20_000
_SAMPLE_ROWS = 4000
_MIN_CANDIDATES = 4000
_CANDIDATES_PER_PICK = 3
_MAX_LABELLED_ROWS = 20_000
_PICKS_PER_TIME_CHECK = 50
# Nearness is raised to this power, which halves a row's preference at 0.85 from the threshold, in log-odds.
_PREFERENCE_POWER = 4
# Sampling weights stay above the first, and denominators above the second.
_MIN_WEIGHT = 1e-12
_TINY = 1e-300


class _ScoredPool(NamedTuple):
    """How unsure the decision is for each of the rows at `indices`.

    `nearness` to a threshold runs from 0 to 1, `stakes` is that times the costs at the threshold, and `precisions`
    say how much a label would tell.
    """

    indices: Ints
    nearness: Floats
    stakes: Floats
    precisions: Floats


def label_queue(
    decider: Decider, rows: Floats, labelled: Floats, *, size: int, seed: int, deadline: Deadline
) -> tuple[list[Pick], list[Notice]]:
    """Picks up to `size` of `rows`, which are read as the decider reads them. Returns the picks and any warnings.

    `labelled` are the rows that the model has learned from. There may be none.
    """
    rng = np.random.default_rng(seed)
    pool, warnings = _score_pool(decider, rows, rng.permutation(len(rows)), deadline)
    size = min(size, len(pool.indices))
    deadline.report_progress(0.4, "choosing rows")
    design = _build_design(decider, rows, labelled, pool, rng)
    preferences = pool.nearness**_PREFERENCE_POWER
    candidate_count = max(_MIN_CANDIDATES, _CANDIDATES_PER_PICK * size)
    candidates = _draw_weighted(preferences * pool.precisions, candidate_count, rng)
    candidate_rows = pool.indices[candidates]

    picked_rows = []
    gains = []
    for index, gain in design.pick(rows[candidate_rows], pool.precisions[candidates], preferences[candidates], size):
        picked_rows.append(int(candidate_rows[index]))
        gains.append(gain)
        count = len(picked_rows)
        is_time_to_check = count % _PICKS_PER_TIME_CHECK == 0 and count < size
        if is_time_to_check and not deadline.has_time_left(0.5 + count / size / 2, "choosing rows"):
            warnings += deadline.warnings(f"only {count:,} rows were chosen")
            break
    return _describe_picks(decider, rows, picked_rows, gains), warnings


def beats_chance(auc: float, lowest_auc: float) -> bool:
    """Whether an AUC is three standard errors above one half. `lowest_auc` ends its 95% interval, two below it."""
    standard_error = (auc - lowest_auc) / 2
    return auc - 0.5 > 3 * standard_error


def _score_pool(decider: Decider, rows: Floats, order: Ints, deadline: Deadline) -> tuple[_ScoredPool, list[Notice]]:
    """Scores the rows in `order` while there is time, and keeps those that have costs. Also returns warnings."""
    blocks: list[_ScoredPool] = []
    warnings = []
    scored_count = 0
    for start in range(0, len(order), _BLOCK_ROWS):
        has_time = deadline.has_time_left(0.4 * start / len(order), "scoring the rows")
        if blocks and not has_time:
            warnings += deadline.warnings(f"only {start:,} random rows of {len(order):,} were looked at")
            break
        block_indices = order[start : start + _BLOCK_ROWS]
        blocks.append(_score_block(decider, rows, block_indices))
        scored_count += len(block_indices)

    indices = np.concatenate([block.indices for block in blocks])
    if len(indices) < scored_count:
        first_without_cost = np.setdiff1d(order[:scored_count], indices)[0]
        fault = decider.chooser.explain_missing_cost(rows[first_without_cost])
        if len(indices) == 0:
            raise InvalidInput(
                "invalid_record", f"No row has a cost. {fault.cause}", remedy="Fill it in.", at="/dataset"
            )
        warnings.append(
            Notice(
                "rows_without_cost",
                f"{scored_count - len(indices):,} rows have no cost, and were left out. {fault.cause}",
                parts={"rows": scored_count - len(indices), "field": fault.field},
            )
        )

    stakes = np.concatenate([block.stakes for block in blocks])
    if stakes.max() != 0:
        stakes = stakes / stakes.max()
    nearness = np.concatenate([block.nearness for block in blocks]).clip(min=_MIN_WEIGHT)
    precisions = np.concatenate([block.precisions for block in blocks])
    return _ScoredPool(indices, nearness, stakes + _MIN_WEIGHT, precisions), warnings


def _score_block(decider: Decider, rows: Floats, indices: Ints) -> _ScoredPool:
    """Measures how near each row lies to a threshold. Rows that have no cost are left out.

    Against the chosen action, another is expected to lose on some classes and to gain on others. With two actions and
    two classes, the log of loss over gain is the distance to the threshold in log-odds. It serves for any number.
    """
    decisions = decider.decide(rows[indices])
    has_cost = ~np.isnan(decisions[EXPECTED_COST])
    indices = indices[has_cost]
    decisions = decisions[:, has_cost]
    count = len(indices)
    chooser = decider.chooser
    probabilities = decisions[BY_CLASS : BY_CLASS + len(decider.compiled_policy.classes)].T
    costs = np.broadcast_to(chooser.costs_of(rows[indices]) + chooser.prices, (count, *chooser.prices.shape))
    chosen_costs = costs[np.arange(count), decisions[ACTION].astype(np.int64)]

    nearness = np.zeros(count)
    stakes = np.zeros(count)
    for action_costs in costs.swapaxes(0, 1):
        losses = (action_costs - chosen_costs).clip(min=0)
        gains = (chosen_costs - action_costs).clip(min=0)
        expected_loss = (probabilities * losses).sum(axis=1)
        expected_gain = (probabilities * gains).sum(axis=1)
        total = expected_loss + expected_gain + _TINY
        action_nearness = 4 * (expected_loss / total) * (expected_gain / total)
        max_loss = losses.max(axis=1)
        max_gain = gains.max(axis=1)
        nearness = np.maximum(nearness, action_nearness)
        stakes = np.maximum(stakes, action_nearness * max_loss * max_gain / (max_loss + max_gain + _TINY))
    return _ScoredPool(indices, nearness, stakes, _label_precisions(probabilities))


def _build_design(decider: Decider, rows: Floats, labelled: Floats, pool: _ScoredPool, rng: Generator) -> GreedyDesign:
    """Estimates from samples what the labelled rows already tell, and where in the pool uncertainty is costly."""
    basis = _build_basis(decider, rows[pool.indices[:_SAMPLE_ROWS]], rng)
    drawn = _draw_weighted(pool.stakes, _SAMPLE_ROWS, rng)
    weights = pool.stakes[drawn]
    if len(drawn) < len(pool.indices):
        # Rows were drawn for their stakes, so each stands for an equal share of them, unless it was sure to be drawn.
        weights = np.maximum(weights, pool.stakes.sum() / _SAMPLE_ROWS)

    labelled_sample = labelled[rng.permutation(len(labelled))[:_MAX_LABELLED_ROWS]]
    precisions = _label_precisions(softmax(decider.scorer.logits(labelled_sample)))
    precisions = precisions * len(labelled) / max(len(labelled_sample), 1)
    information = basis.moments(labelled_sample, precisions)
    return GreedyDesign(basis, information, basis.moments(rows[pool.indices[drawn]], weights))


def _build_basis(decider: Decider, rows: Floats, rng: Generator) -> ErrorBasis:
    features = decider.scorer.features
    explainer = Explainer(decider.scorer, typical_values(rows, np.ones(len(rows)), features))
    importances = explainer.importances(rows[: importance_sample_size(len(features))])
    return ErrorBasis(features, rows, np.array(importances), rng)


def _describe_picks(decider: Decider, rows: Floats, picked_rows: list[int], gains: list[float]) -> list[Pick]:
    decisions = decider.decide(rows[picked_rows]).T.tolist()
    return [
        Pick(
            row=row,
            probability=decision[PROBABILITY],
            threshold=None if math.isnan(decision[THRESHOLD]) else decision[THRESHOLD],
            action=decider.action_by_index[decision[ACTION]],
            worth=gain / gains[0] if gains[0] > 0 else 0.0,
        )
        for row, decision, gain in zip(picked_rows, decisions, gains, strict=True)
    ]


def _label_precisions(probabilities: Floats) -> Floats:
    """What a label tells of the log-odds: p(1 - p), extended to any number of classes."""
    return np.asarray((probabilities * (1 - probabilities)).sum(axis=1) / 2).clip(min=_MIN_WEIGHT)


def _draw_weighted(weights: Floats, count: int, rng: Generator) -> Ints:
    """Draws up to `count` indices without replacement, each with a chance that follows its weight."""
    return np.argsort(rng.standard_exponential(len(weights)) / weights, kind="stable")[:count]
