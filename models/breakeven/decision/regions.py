"""Finds where each action wins, for fixed costs: thresholds and bands on the probability. All include the prices."""

import math
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.logits import logits_from_probabilities
from breakeven.decision.choice import ACTION, THRESHOLD, choose
from breakeven.decision.chooser import Chooser
from breakeven.decision.priors import shift_probabilities
from breakeven.errors import InvalidInput, clip, quote

# With more than two classes, the winning actions are found by trying random logits at random scales up to this one.
_TRIALS = 50_000
_MAX_LOGIT_SCALE = 12


class ActionBand(NamedTuple):
    """An action, and the range of the corrected probability in which it wins."""

    action: str
    low: float
    high: float


def threshold_of(chooser: Chooser) -> float | None:
    """The threshold on the corrected probability, or None unless one threshold serves every record."""
    if not chooser.has_fixed_costs:
        return None
    any_logits = np.zeros((1, len(chooser.compiled_policy.classes)))
    threshold = float(_decide_unshifted(chooser, any_logits)[THRESHOLD, 0])
    return None if math.isnan(threshold) else threshold


def model_threshold_of(chooser: Chooser) -> float | None:
    """The same threshold on the model's own probability, or None unless one prior serves every record too."""
    policy = chooser.compiled_policy
    threshold = threshold_of(chooser)
    if threshold is None or policy.segments is not None:
        return None
    # The shift is undone by going from the deployment priors back to the training priors.
    corrected = np.array([1 - threshold, threshold])
    _, model_threshold = shift_probabilities(corrected, np.array(policy.priors), np.array(policy.training_priors))
    return float(model_threshold)


def bands_of(chooser: Chooser) -> list[ActionBand] | None:
    """The band of each action that wins somewhere, from the lowest up. None unless two classes have fixed costs."""
    if not chooser.has_fixed_costs or len(chooser.compiled_policy.classes) > 2:
        return None
    # The winner can change only where two actions tie, so one trial between each pair of such points finds them all.
    intervals = list(pairwise(_find_tie_points(chooser)))
    midpoints = np.array([(low + high) / 2 for low, high in intervals])
    winners = _decide_unshifted(chooser, logits_from_probabilities(np.column_stack([1 - midpoints, midpoints])))[ACTION]

    bands: list[ActionBand] = []
    for winner, (low, high) in zip(winners, intervals, strict=True):
        action = chooser.compiled_policy.costs.actions[int(winner)]
        if bands and bands[-1].action == action:
            bands[-1] = bands[-1]._replace(high=high)
        else:
            bands.append(ActionBand(action, low, high))
    return bands


def winning_actions(chooser: Chooser) -> set[str]:
    """The actions that win at some probability, for fixed costs.

    It is exact for two classes. For more, it tries probabilities of every order of magnitude.
    """
    bands = bands_of(chooser)
    if bands is not None:
        return {band.action for band in bands}
    random = np.random.default_rng(0)
    directions = random.normal(size=(_TRIALS, len(chooser.compiled_policy.classes)))
    scales = random.uniform(0, _MAX_LOGIT_SCALE, (_TRIALS, 1))
    winners = np.unique(_decide_unshifted(chooser, directions * scales)[ACTION])
    return {chooser.compiled_policy.costs.actions[int(winner)] for winner in winners}


def check_costs_leave_a_choice(chooser: Chooser) -> None:
    """For fixed costs: raises InvalidInput if one is not finite, or if one action is cheapest for every class."""
    matrix = chooser.compiled_policy.costs
    costs = _fixed_costs(chooser)[0]
    if np.isnan(costs).any():
        action_index, label = np.argwhere(np.isnan(costs))[0]
        formula = matrix.cells[action_index][label]
        raise InvalidInput(
            "invalid_formula",
            f"The formula {quote(formula)} is not a finite number.",
            remedy="Correct it.",
            parts={"formula": clip(formula)},
            at="/costs",
        )
    for action, action_costs in zip(matrix.actions, costs, strict=True):
        if (action_costs <= costs).all():
            raise InvalidInput(
                "one_action_always_wins",
                f"{quote(action)} would always win, whatever the model says: for no class does another action cost "
                "less.",
                remedy="A mistake must cost more than the right action; write a gain as a negative cost.",
                parts={"action": clip(action)},
                at="/costs",
            )


def _find_tie_points(chooser: Chooser) -> list[float]:
    """For two classes: 0, 1, and each probability between them at which two actions tie, in ascending order."""
    priced_costs = _fixed_costs(chooser)[0] + chooser.prices
    points = {0.0, 1.0}
    for one_action, other_action in combinations(priced_costs, 2):
        gap_on_negative, gap_on_positive = one_action - other_action
        if gap_on_negative * gap_on_positive < 0:
            points.add(float(gap_on_negative / (gap_on_negative - gap_on_positive)))
    return sorted(points)


def _fixed_costs(chooser: Chooser) -> Floats:
    """The costs (1, actions, classes) of a chooser whose costs read no field."""
    return chooser.costs_of(np.empty((1, 0)))


def _decide_unshifted(chooser: Chooser, corrected_logits: Floats) -> Floats:
    """Decides logits that are already corrected to the prior."""
    no_shift = np.zeros((1, corrected_logits.shape[1]))
    return choose(corrected_logits, no_shift, _fixed_costs(chooser), chooser.prices)
