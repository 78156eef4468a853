"""The unlabelled rows whose labels are worth most to a policy: near its cuts, and unlike each other."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven._base.logits import softmax
from breakeven.decision.choice import ACTION, BY_CLASS, EXPECTED_COST, PROBABILITY, THRESHOLD
from breakeven.errors import InvalidInput
from breakeven.model.explain import Explainer, importance_sample_size, typical_values
from breakeven.scoring.pipeline import Decider
from breakeven.studies.labelling.design import Design, Space
from breakeven.studies.labelling.shapes import Pick

# Of the rarest class. With fewer, the error of calibration undoes much of what chosen rows teach.
ENOUGH_NATURAL_ROWS = 30

_BLOCK_ROWS = 20_000
_SAMPLE_ROWS, _FEWEST_CANDIDATES, _MOST_LABELLED = 4000, 4000, 20_000
_LEAST = 1e-12


@dataclass(frozen=True)
class _Doubts:
    """By row: `nearness` to a cut, from 0 to 1; that times the costs at the cut; and what a label tells."""

    nearness: Floats
    stakes: Floats
    precisions: Floats


def label_queue(
    decider: Decider, rows: Floats, labelled: Floats, *, size: int, seed: int, pace: Deadline
) -> tuple[list[Pick], list[str]]:
    """Picks from `rows`, which are read as the decider reads them, and warnings.

    `labelled` are the rows that the model has learned from; there may be none.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(rows))
    places, doubts, warnings = _decided(decider, rows, order, pace)
    size = min(size, len(places))
    pace.has_time_left(0.4, "choosing rows")
    space = _space(decider, rows[places[:_SAMPLE_ROWS]], rng)
    counted = _drawn(doubts.stakes, _SAMPLE_ROWS, rng)
    # A row that was drawn for its stake counts as one, unless it was sure to be drawn.
    weights = np.maximum(doubts.stakes[counted], doubts.stakes.sum() / _SAMPLE_ROWS * (len(counted) < len(places)))
    some = labelled[rng.permutation(len(labelled))[:_MOST_LABELLED]]
    precisions = _precisions(softmax(decider.scorer.logits(some))) * len(labelled) / max(len(some), 1)
    design = Design(space, space.moments(some, precisions), space.moments(rows[places[counted]], weights))
    preferences = doubts.nearness**4  # which halves 0.85 from the cut, in log-odds
    candidates = _drawn(preferences * doubts.precisions, max(_FEWEST_CANDIDATES, 3 * size), rng)
    found, gains = [], []
    for at, gain in design.picks(
        rows[places[candidates]], doubts.precisions[candidates], preferences[candidates], size
    ):
        found.append(int(places[candidates[at]]))
        gains.append(gain)
        if (
            len(found) % 50 == 0
            and len(found) < size
            and not pace.has_time_left(0.5 + len(found) / size / 2, "choosing rows")
        ):
            warnings += pace.warnings(f"only {len(found):,} rows were chosen")
            break
    fields = decider.decide(rows[found]).T.tolist()
    return [
        Pick(
            row=row,
            probability=own[PROBABILITY],
            threshold=None if math.isnan(own[THRESHOLD]) else own[THRESHOLD],
            action=decider.action_by_index[own[ACTION]],
            worth=gain / gains[0] if gains[0] > 0 else 0.0,
        )
        for row, own, gain in zip(found, fields, gains, strict=True)
    ], warnings


def beats_chance(auc: float, lowest_auc: float) -> bool:
    """By three standard errors. `lowest_auc` is the end of a 95% interval, which is two."""
    return auc - 0.5 > 1.5 * (auc - lowest_auc)


def _decided(decider: Decider, rows: Floats, order: Ints, pace: Deadline) -> tuple[Ints, _Doubts, list[str]]:
    """The rows that there was time for and that have costs, in `order`."""
    parts, warnings, seen = [], [], 0
    for start in range(0, len(order), _BLOCK_ROWS):
        if not pace.has_time_left(0.4 * start / len(order), "scoring the rows") and start:
            warnings += pace.warnings(f"only {start:,} random rows of {len(order):,} were looked at")
            break
        places = order[start : start + _BLOCK_ROWS]
        fields = decider.decide(rows[places])
        kept, seen = ~np.isnan(fields[EXPECTED_COST]), seen + len(places)
        parts.append((places[kept], *_doubts(decider, rows[places[kept]], fields[:, kept])))
    places, nearness, stakes, precisions = (np.concatenate(each) for each in zip(*parts, strict=True))
    if len(places) < seen:
        why = decider.chooser.explain_missing_cost(rows[np.setdiff1d(order[:seen], places)[0]])[1].rpartition(". ")[0]
        if not len(places):
            raise InvalidInput("invalid_record", f"No row has a cost. {why}. Fill it in.", at="/dataset")
        warnings.append(f"{seen - len(places):,} rows have no cost, and were left out. {why}.")
    return places, _Doubts(nearness.clip(_LEAST), stakes / (stakes.max() or 1) + _LEAST, precisions), warnings


def _doubts(decider: Decider, rows: Floats, fields: Floats) -> tuple[Floats, Floats, Floats]:
    """Against the chosen action, another is expected to lose on some classes and to gain on others.

    With two of each, the log of loss over gain is the distance to the cut in log-odds. It serves for any number.
    """
    chooser = decider.chooser
    chances = fields[BY_CLASS : BY_CLASS + len(decider.compiled_policy.classes)].T
    costs = np.broadcast_to(chooser.costs_of(rows) + chooser.prices, (len(rows), *chooser.prices.shape))
    chosen = costs[np.arange(len(rows)), fields[ACTION].astype(np.int64)]
    nearness, stakes = np.zeros(len(rows)), np.zeros(len(rows))
    for other in costs.swapaxes(0, 1):
        losses, gains = (other - chosen).clip(0), (chosen - other).clip(0)
        loss, gain = (chances * losses).sum(axis=1), (chances * gains).sum(axis=1)
        near = 4 * (loss / (loss + gain + 1e-300)) * (gain / (loss + gain + 1e-300))
        most_lost, most_gained = losses.max(axis=1), gains.max(axis=1)
        nearness = np.maximum(nearness, near)
        stakes = np.maximum(stakes, near * most_lost * most_gained / (most_lost + most_gained + 1e-300))
    return nearness, stakes, _precisions(chances)


def _precisions(chances: Floats) -> Floats:
    """p(1 - p), for any number of classes."""
    return np.asarray((chances * (1 - chances)).sum(axis=1) / 2).clip(_LEAST)


def _space(decider: Decider, rows: Floats, rng: np.random.Generator) -> Space:
    features = decider.scorer.features
    explainer = Explainer(decider.scorer, typical_values(rows[:, : len(features)], np.ones(len(rows))))
    return Space(features, rows, np.array(explainer.importances(rows[: importance_sample_size(len(features))])), rng)


def _drawn(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` different places, each with a chance that follows its weight."""
    return np.argsort(rng.standard_exponential(len(weights)) / weights, kind="stable")[:count]
