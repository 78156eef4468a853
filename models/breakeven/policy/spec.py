"""What a policy states, and what it may ask of the model version under it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from breakeven._base.arrays import Floats
from breakeven.evaluation.sample import Sample
from breakeven.model.form import Feature


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    """In the spellings of the API."""

    costs: Mapping[str, Any]
    prior: float | Mapping[str, Any] | None = None
    absent_is_missing: bool = False
    cost_fields: Sequence[str] | None = None
    constraints: Mapping[str, Any] | None = None
    catches: Sequence[str] | None = None


class ValidationData(Protocol):
    """A model version and its labelled rows. `names` are its features and their table's other columns."""

    classes: tuple[str, ...]
    training_priors: Floats
    default_priors: Floats
    target: str | None
    names: list[str]

    def feature(self, name: str) -> Feature: ...

    def has_columns(self, names: Collection[str]) -> bool: ...

    def sample(self, names: Collection[str]) -> Sample:
        """Held-out rows with these columns. Where it lacks one, the error asks for a dataset."""
