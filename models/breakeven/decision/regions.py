"""Where each action wins, for fixed costs: cuts and bands on the probability. All include the prices."""

import math
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.logits import logits_from
from breakeven.decision.choice import ACTION, THRESHOLD, choose
from breakeven.decision.chooser import Chooser
from breakeven.decision.priors import shifted
from breakeven.errors import InvalidInput, quote

_TRIALS = 50_000


class Band(NamedTuple):
    action: str
    low: float
    high: float


def threshold_of(chooser: Chooser) -> float | None:
    """The cut on the corrected probability, where one cut serves every record."""
    if not chooser.has_fixed_costs:
        return None
    cut = float(_chosen(chooser, np.zeros((1, len(chooser.rule.classes))))[THRESHOLD, 0])
    return None if math.isnan(cut) else cut


def model_threshold_of(chooser: Chooser) -> float | None:
    """The same cut on the model's own probability, where one prior serves every record too."""
    rule, cut = chooser.rule, threshold_of(chooser)
    if cut is None or rule.segments is not None:
        return None
    return float(shifted(np.array([1 - cut, cut]), np.array(rule.priors), np.array(rule.training_priors))[1])


def bands_of(chooser: Chooser) -> list[Band] | None:
    """For two classes: each action that wins somewhere, from the lowest corrected probability up."""
    if not chooser.has_fixed_costs or len(chooser.rule.classes) > 2:
        return None
    gaps = [one - other for one, other in combinations(_fixed(chooser)[0] + chooser.prices, 2)]
    cuts = sorted({0.0, 1.0, *(float(low / (low - high)) for low, high in gaps if low * high < 0)})
    middles = np.array([(low + high) / 2 for low, high in pairwise(cuts)])
    winners = _chosen(chooser, logits_from(np.column_stack([1 - middles, middles])))[ACTION]
    bands: list[Band] = []
    for winner, (low, high) in zip(winners, pairwise(cuts), strict=True):
        action = chooser.rule.costs.actions[int(winner)]
        bands.append(Band(action, bands.pop().low if bands and bands[-1].action == action else low, high))
    return bands


def winning_actions(chooser: Chooser) -> set[str]:
    """For fixed costs. Exact for two classes; for more, by trying probabilities of every order of size."""
    if (bands := bands_of(chooser)) is not None:
        return {band.action for band in bands}
    random = np.random.default_rng(0)
    logits = random.normal(size=(_TRIALS, len(chooser.rule.classes))) * random.uniform(0, 12, (_TRIALS, 1))
    return {chooser.rule.costs.actions[int(action)] for action in np.unique(_chosen(chooser, logits)[ACTION])}


def check_is_a_choice(chooser: Chooser) -> None:
    """For fixed costs."""
    actions, cells = chooser.rule.costs.actions, _fixed(chooser)[0]
    if np.isnan(cells).any():
        action, label = np.argwhere(np.isnan(cells))[0]
        formula = quote(chooser.rule.costs.cells[action][label])
        raise InvalidInput("invalid_formula", f"The formula {formula} is not a finite number. Correct it.", at="/costs")
    for action, own in zip(actions, cells, strict=True):
        if (own <= cells).all():
            raise InvalidInput(
                "one_action_always_wins",
                f"{quote(action)} would always win, whatever the model says: for no class does another action cost "
                "less. A mistake must cost more than the right action; write a gain as a negative cost.",
                at="/costs",
            )


def _fixed(chooser: Chooser) -> Floats:
    return chooser.costs_of(np.empty((1, 0)))


def _chosen(chooser: Chooser, corrected_logits: Floats) -> Floats:
    return choose(corrected_logits, np.zeros((1, corrected_logits.shape[1])), _fixed(chooser), chooser.prices)
