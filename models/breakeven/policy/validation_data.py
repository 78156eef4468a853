"""What solving a policy needs to know of the model version under it."""

from collections.abc import Collection
from typing import Protocol

from breakeven._base.arrays import Floats
from breakeven.evaluation.sample import Sample
from breakeven.model.form import Feature


class ValidationData(Protocol):
    """A model version, and labelled rows that it has scored without having seen them.

    `classes` has the positive class last, and both arrays of priors follow its order. `default_priors` hold when a
    policy states none. `column_names` are the version's features and the other columns of the rows' table.
    """

    classes: tuple[str, ...]
    training_priors: Floats
    default_priors: Floats
    target: str | None
    column_names: list[str]

    def feature(self, name: str) -> Feature:
        """The type and the categories of one of `column_names`."""

    def has_columns(self, names: Collection[str]) -> bool:
        """Whether the labelled rows have all of these columns."""

    def sample(self, names: Collection[str]) -> Sample:
        """The labelled rows with these columns. If one is lacking, it raises an error that asks for a dataset."""
