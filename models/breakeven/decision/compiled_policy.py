"""A policy's half of a decision, as data: everything that comes after the model's logits.

The field names and field order of these structs are the stored format.
"""

import msgspec

from breakeven.decision.costs import CostMatrix
from breakeven.model.form import Feature

ByClass = tuple[float, ...]  # one number for each class


class SegmentPriors(msgspec.Struct, frozen=True):
    """Priors that depend on the field `by`.

    For each of its `values`, `priors` has the class shares and `shifts` what to add to the logits to reach them.
    `has_all_seen` says whether `values` include the value of every labelled row. `is_sized_by_negatives` says how
    labelled rows were weighted to solve the policy, and so are to evaluate it: see `reweight_to_segment_priors`.
    """

    by: str
    values: tuple[str, ...]
    priors: tuple[ByClass, ...]
    shifts: tuple[ByClass, ...]
    has_all_seen: bool
    is_sized_by_negatives: bool = False


class CompiledPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """A policy that has been solved for one model, and needs no data to decide with.

    The positive class is the last of `classes`. `priors` hold for records that are in none of the `segments`.
    `fields` are what formulas and segments read, with the categories that they name.
    `prices` (actions, classes) are what constraints add to the costs, for the choice alone.
    `catches` are the actions that count as flagging; by default, all but the first.
    `baseline_actions` are the constant actions that savings may be measured against; by default, all.
    """

    classes: tuple[str, ...]
    costs: CostMatrix
    training_priors: ByClass
    priors: ByClass
    absent_is_missing: bool = False
    fields: tuple[Feature, ...] = ()
    segments: SegmentPriors | None = None
    prices: tuple[ByClass, ...] | None = None
    catches: tuple[str, ...] | None = None
    baseline_actions: tuple[str, ...] | None = None

    def catch_mask(self) -> list[bool]:
        """For each action, whether it counts as flagging."""
        catches = self.catches if self.catches else self.costs.actions[1:]
        return [action in catches for action in self.costs.actions]
