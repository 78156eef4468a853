"""What a model's owner can say that its file does not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from breakeven.errors import InvalidInput, clip, pointer, quote
from breakeven.model.importing.foreign import LIGHTGBM, XGBOOST, ForeignModel

Iterations = Literal["best", "all"]

REALLY_MISSING = "missing"  # in `empty_cells`, for a column whose empty cells stand for no category

_LIBRARY_BY_OPTION = {"missing": XGBOOST, "iterations": XGBOOST, "category_columns": LIGHTGBM}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """How a model was trained and is used. An empty option is not stated.

    `features` are the columns that it may read, in the order of its training. `predictions` names a column of the
    library's own predictions, which the imported model must reproduce. `missing` has the numbers that XGBoost took as
    missing, or NaN for none. `iterations` says which trees of a model that stopped early are used. `category_columns`
    are those that were pandas categories. `empty_cells` has the category that a column's missing values stand for.
    `target` names the column of labels, which may show that the model is fed wrongly.
    """

    target: str | None = None
    features: tuple[str, ...] = ()
    predictions: str | None = None
    missing: tuple[float, ...] = ()
    iterations: Iterations | None = None
    category_columns: tuple[str, ...] = ()
    empty_cells: Mapping[str, str] = field(default_factory=dict)

    def check_apply_to(self, foreign: ForeignModel) -> None:
        """Raises InvalidInput if an option is stated that is for the other library."""
        for option, library in _LIBRARY_BY_OPTION.items():
            if getattr(self, option) and library != foreign.library:
                raise InvalidInput(
                    "needless_option",
                    f"The option {option} is for {library} models, and this is {foreign.library}'s.",
                    remedy=f"Leave out ?{option}=.",
                    parts={"option": option},
                    at=pointer(option),
                )


def parse_missing(words: list[str]) -> tuple[float, ...]:
    """Reads words such as `-999` and `nan` into the form of `ImportOptions.missing`."""
    numbers = []
    for word in words:
        try:
            numbers.append(float(word))
        except ValueError:
            raise InvalidInput(
                "invalid_input",
                f"XGBoost's missing is a number or nan, and not {quote(word)}.",
                parts={"value": clip(word), "option": "missing"},
                at="/missing",
            ) from None
    return tuple(numbers)


def parse_empty_cells(pairs: list[str]) -> dict[str, str]:
    """Reads pairs such as `region:NA` into the form of `ImportOptions.empty_cells`."""
    category_by_column = {}
    for pair in pairs:
        column, colon, category = pair.rpartition(":")
        if not colon:
            raise InvalidInput(
                "invalid_input",
                f"{quote(pair)} is no COLUMN:CATEGORY.",
                parts={"value": clip(pair), "option": "empty_cells"},
                at="/empty_cells",
            )
        category_by_column[column] = category
    return category_by_column
