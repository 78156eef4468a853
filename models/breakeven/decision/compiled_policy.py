"""A policy's half of a decision, as data: everything after the model's logits."""

import msgspec

from breakeven.decision.costs import CostMatrix
from breakeven.model.form import Feature

ByClass = tuple[float, ...]


class Segments(msgspec.Struct, frozen=True):
    """For each of `values` of the field `by`: its priors, and what to add to the logits to reach them."""

    by: str
    values: tuple[str, ...]
    priors: tuple[ByClass, ...]
    shifts: tuple[ByClass, ...]
    has_all_seen: bool  # whether `values` include every one of the labelled rows


class CompiledPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """The positive class is last. `priors` hold for records in none of the `segments`.

    `fields` are what formulas and segments read, with the categories that they name.
    `prices` (actions, classes) are what constraints add to the costs for the choice alone.
    `catches` are the actions that count as flagging; by default, all but the first.
    """

    classes: tuple[str, ...]
    costs: CostMatrix
    training_priors: ByClass
    priors: ByClass
    absent_is_missing: bool = False
    fields: tuple[Feature, ...] = ()
    segments: Segments | None = None
    prices: tuple[ByClass, ...] | None = None
    catches: tuple[str, ...] | None = None

    def is_catch(self) -> list[bool]:
        return [action in (self.catches or self.costs.actions[1:]) for action in self.costs.actions]
