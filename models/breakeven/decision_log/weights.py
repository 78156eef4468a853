"""Inverse probability weights, by which the decisions that have an outcome stand for all decisions.

Whether an outcome is reported depends on the action and often on the outcome itself. So decisions are grouped by
the action that was planned, and a group is identified only if nearly all of it has outcomes, or nearly all of the
random part of it that was explored. That part then stands for the whole group, weighted by one over its share.
"""

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.decision_log.totals import (
    ARMS,
    AS_PLANNED,
    EXPLORED,
    Design,
    Totals,
    TotalsByDesign,
    action_totals,
    add_totals,
    arm_totals,
)
from breakeven.errors import quote

# How many outcomes may be missing, as a share of those of the rarer class: every missing one could be of that class.
MAX_MISSING_SHARE = 0.05
MIN_EXPLORED_OUTCOMES = 20


def outcome_weights(totals_by_design: TotalsByDesign) -> dict[Design, Floats]:
    """For each design, how many decisions one with an outcome stands for, by (planned action, arm).

    Both weights of an action are NaN if its outcomes are not identified.
    """
    identified_by_exploring = _actions_identified_by_exploring(totals_by_design)
    weights_by_design = {}
    for design, binned in totals_by_design.items():
        exploration = design.exploration
        weights = np.full((len(design.actions), ARMS), np.nan)
        for action, name in enumerate(design.actions):
            group = action_totals(binned, action)
            if group.decisions == 0:
                weights[action] = 0
            elif _has_nearly_all_outcomes(group):
                weights[action] = group.decisions / group.with_outcome
            elif exploration is not None and exploration.source == action and name in identified_by_exploring:
                explored = arm_totals(binned, action, EXPLORED)
                weights[action, AS_PLANNED] = 0
                weights[action, EXPLORED] = _explored_weight(group, explored, exploration.share)
        weights_by_design[design] = weights
    return weights_by_design


def is_unidentified(weights: Floats) -> Flags:
    """A mask of the planned actions whose outcomes are not identified, from one design's `outcome_weights`."""
    return np.isnan(weights[:, AS_PLANNED])


def explain_unidentified(totals_by_design: TotalsByDesign) -> list[str]:
    """A reason for each planned action whose outcomes are not identified. It is empty if all are."""
    reasons = []
    for design, weights in outcome_weights(totals_by_design).items():
        binned = totals_by_design[design]
        for action in np.flatnonzero(is_unidentified(weights)).tolist():
            name = quote(design.actions[action])
            if design.exploration is not None and design.exploration.source == action:
                explored = arm_totals(binned, action, EXPLORED)
                reasons.append(
                    f"Of the {explored.decisions:,.0f} explored decisions that would have been {name}, "
                    f"{explored.with_outcome:,.0f} have an outcome. "
                    f"It takes nearly all, and at least {MIN_EXPLORED_OUTCOMES}."
                )
            else:
                group = action_totals(binned, action)
                reasons.append(
                    f"Of the {group.decisions:,.0f} decisions that were {name}, "
                    f"{group.with_outcome:,.0f} have an outcome, and the rest may differ. "
                    "Report them, set assume_outcome if silence has a meaning, or explore."
                )
    return reasons


def _has_nearly_all_outcomes(totals: Totals[float]) -> bool:
    negatives = totals.with_outcome - totals.positives
    missing = totals.decisions - totals.with_outcome
    return missing <= MAX_MISSING_SHARE * min(totals.positives, negatives)


def _actions_identified_by_exploring(totals_by_design: TotalsByDesign) -> set[str]:
    """The names of the planned actions whose explored decisions, of all designs together, have enough outcomes."""
    explored_by_name: dict[str, Totals[float]] = {}
    for design, binned in totals_by_design.items():
        for action, name in enumerate(design.actions):
            explored = arm_totals(binned, action, EXPLORED)
            if name in explored_by_name:
                explored = add_totals(explored_by_name[name], explored)
            explored_by_name[name] = explored
    return {
        name
        for name, explored in explored_by_name.items()
        if _has_nearly_all_outcomes(explored) and explored.with_outcome >= MIN_EXPLORED_OUTCOMES
    }


def _explored_weight(group: Totals[float], explored: Totals[float], intended_share: float) -> float:
    """One over the share that was explored.

    The share that was in fact drawn is the better one, once there are enough outcomes to go by.
    """
    if explored.with_outcome >= MIN_EXPLORED_OUTCOMES:
        return group.decisions / explored.with_outcome
    return 1 / intended_share
