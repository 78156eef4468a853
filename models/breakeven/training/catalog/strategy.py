"""A strategy's entry in the registry, and the checking of its options."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import msgspec

from breakeven.errors import InvalidInput, Notice, clip, clip_all, pointer, quote, quote_all, suggestion
from breakeven.model.form import Feature

# The JSON Pointer to a strategy's options in a request.
OPTIONS_AT = "/strategy_options"

# What not every strategy can use: the setting `monotone`, text columns, whole numbers as codes along with combinations
# of categories, and the gaps between dates.
Capability = Literal["monotone", "text", "codes", "date_gaps"]
# These reach a strategy as encoded inputs, so one that reads the raw features goes without them.
ENCODED_INPUTS: tuple[Capability, ...] = ("text", "codes", "date_gaps")

_DESCRIPTIONS: dict[Capability, str] = {
    "text": "the text in",
    "codes": "codes or combinations of",
    "date_gaps": "the gaps between",
}


class Options(msgspec.Struct, frozen=True):
    """The base of a strategy's options. Give each option a default, and bounds and a description with `Meta`."""

    def check(self, features: Sequence[Feature]) -> None:
        """Raises InvalidInput if an option names a feature that it cannot use. Called before any fit."""


@dataclass(frozen=True)
class Strategy:
    """One way to train, as the registry lists it.

    `fit_function` is the "module:name" of what fits it (see `breakeven.training.strategies.base`), which is imported
    only to train. Left empty, it is `fit` in the module of the strategy's own name.

    With more than two classes each is learned against the rest, unless the strategy is for `two_classes` only.
    """

    name: str
    family: str
    options: type[Options]
    summary: str
    _: KW_ONLY
    fit_function: str = ""
    holds_training_rows: bool = False
    two_classes: bool = False
    can_use: tuple[Capability, ...] = ENCODED_INPUTS

    def unused_column_warnings(self, capability: Capability, columns: Sequence[str]) -> list[Notice]:
        """Warns if there are `columns` that call for one of the `ENCODED_INPUTS`, and this strategy cannot use it."""
        if capability in self.can_use or not columns:
            return []
        return [
            Notice(
                "strategy_cannot_use",
                f"The strategy {quote(self.name)} cannot use {_DESCRIPTIONS[capability]} {quote_all(columns)}.",
                remedy="The default strategy can.",
                parts={"strategy": self.name, "capability": capability, "columns": clip_all(columns)},
            )
        ]

    def validate_options(self, raw_options: Mapping[str, Any] | None, *, at: str = OPTIONS_AT) -> Options:
        """Validates the options that a user sent. Any that is left out or null gets its default."""
        if raw_options is None:
            return self.options()
        types = {field.name: field.type for field in msgspec.structs.fields(self.options)}
        values = {}
        for option, value in raw_options.items():
            if option not in types:
                raise self._unknown_option_error(option, list(types), at)
            if value is None:
                continue
            try:
                values[option] = msgspec.convert(value, types[option])
            except (msgspec.ValidationError, UnicodeError) as error:
                raise self._invalid_value_error(option, value, error, at) from None
        return self.options(**values)

    def option_schemas(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each option."""
        _, schemas = msgspec.json.schema_components([self.options])
        return dict(schemas[self.options.__name__]["properties"])

    def _unknown_option_error(self, option: str, known_options: list[str], at: str) -> InvalidInput:
        return InvalidInput(
            "invalid_input",
            f"The strategy {quote(self.name)} has no option {quote(option)}.",
            remedy=suggestion(option, known_options) if known_options else "It has none: leave them out.",
            parts={"strategy": self.name, "option": clip(option)},
            at=at + pointer(option),
        )

    def _invalid_value_error(self, option: str, value: object, error: Exception, at: str) -> InvalidInput:
        choices = self.option_schemas()[option].get("enum")
        return InvalidInput(
            "invalid_input",
            f"The option {option} of {quote(self.name)} cannot be {quote(value)}.",
            remedy=suggestion(str(value), choices) if choices else f"{error}.",
            parts={"strategy": self.name, "option": option},
            at=at + pointer(option),
        )
