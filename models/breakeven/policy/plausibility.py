"""Looks for signs that a valid policy is not what its author meant: reversed costs, idle actions, an odd prior."""

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.constraints.constraint import Constraint
from breakeven.decision.costs import PASS_AND_FLAG
from breakeven.decision.regions import winning_actions
from breakeven.errors import InvalidInput, Notice, clip, quote, quote_all
from breakeven.evaluation.decisions import find_flagging_warnings
from breakeven.evaluation.sample import DecidedSample


def check_cost_direction(compiled_policy: CompiledPolicy, costs: Floats, constraints: list[Constraint]) -> list[Notice]:
    """Catches costs under which flagging suits the negatives, and not the positives, for most records.

    `costs` is (records, actions, classes). Such costs are refused if the actions are pass and flag, or if a constraint
    depends on which actions flag and the policy does not name them. Otherwise they get a warning, which is returned.
    """
    is_catch = np.array(compiled_policy.catch_mask())
    saved_by_flagging = costs[:, ~is_catch].min(axis=1) - costs[:, is_catch].min(axis=1)  # (records, classes)
    is_reversed = (saved_by_flagging[:, -1] < 0) & (saved_by_flagging[:, 0] > 0)
    if is_reversed.mean() <= 0.5:
        return []

    has_default_catches = compiled_policy.catches is None
    if has_default_catches and compiled_policy.costs.actions == PASS_AND_FLAG:
        raise InvalidInput(
            "reversed_costs",
            "Under these costs each mistake is cheaper than the right action, so the least likely records would be "
            "flagged.",
            remedy="Write what a mistake costs as a positive number.",
            at="/costs",
        )

    flagging_actions = np.array(compiled_policy.costs.actions)[is_catch].tolist()
    positive = compiled_policy.classes[-1]
    cause = (
        f"Recall and precision count {quote_all(flagging_actions)} as flagging, and under these costs that is for the "
        f"records least likely to be {quote(positive)}."
    )
    remedy = (
        "Check that a mistake has a positive cost; then list the action for ordinary records first, or name the "
        "flagging ones in catches."
    )
    parts = {"actions": flagging_actions, "positive": clip(positive)}
    if has_default_catches and any(constraint.kind != "max_rate" for constraint in constraints):
        raise InvalidInput("reversed_costs", cause, remedy=remedy, parts=parts, at="/catches")
    return [Notice("reversed_costs", cause, remedy=remedy, parts=parts)]


def find_idle_action_warnings(chooser: Chooser, decided: DecidedSample | None) -> list[Notice]:
    """Warns of each action that can never be the cheapest, or that none of the `decided` rows got.

    If none or all of them are flagged, one warning says that for all the actions concerned.
    """
    actions = chooser.compiled_policy.costs.actions
    possible_actions = winning_actions(chooser) if chooser.has_fixed_costs else set(actions)
    flagging_warnings = [] if decided is None else find_flagging_warnings(decided)
    warnings = []
    for index, action in enumerate(actions):
        if action not in possible_actions:
            warnings.append(
                Notice(
                    "action_cannot_win",
                    f"The action {quote(action)} can never win: at every probability another costs no more.",
                    parts={"action": action},
                )
            )
        elif decided is not None and not flagging_warnings and index not in decided.actions:
            warnings.append(
                Notice(
                    "action_never_wins",
                    f"The action {quote(action)} never wins on the labelled rows.",
                    remedy="Check its costs.",
                    parts={"action": action},
                )
            )
    return warnings + flagging_warnings


def find_prior_warnings(compiled_policy: CompiledPolicy) -> list[Notice]:
    """Warns of a prior that makes the rare class the common one, as the other class's share would."""
    prior = compiled_policy.priors[-1]
    training_prior = compiled_policy.training_priors[-1]
    if training_prior < 0.5 < prior:
        return [
            Notice(
                "prior_above_half",
                f"The prior {prior:g} says that most records are positive, and {training_prior:.3g} of the "
                "training rows were.",
                remedy="A prior is the positive class's share: 2% is 0.02.",
                parts={"prior": prior, "training_prior": training_prior},
            )
        ]
    return []
