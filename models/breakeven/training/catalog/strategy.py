"""What the registry knows of one strategy."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import msgspec

from breakeven.errors import InvalidInput, pointer, quote, suggestion
from breakeven.model.form import Feature

OPTIONS_AT = "/strategy_options"


class Options(msgspec.Struct, frozen=True):
    """A strategy's options. Give each a default, and bounds and a description with `msgspec.Meta`."""

    def check(self, features: Sequence[Feature]) -> None:
        """Raises InvalidInput if an option names a feature that it cannot use. Called before any fit."""


@dataclass(frozen=True)
class Strategy:
    """`learner` is "module:name" of what fits it (see `breakeven.training.strategies.base`), imported only to train.

    By default it is `fit` in the file of its own name. With more than two classes each is learned against the rest,
    unless the strategy is for `two_classes` only.
    """

    name: str
    family: str
    options: type[Options]
    summary: str
    _: KW_ONLY
    learner: str = ""
    holds_training_rows: bool = False
    two_classes: bool = False

    def checked(self, stated: Mapping[str, Any] | None, *, at: str = OPTIONS_AT) -> Options:
        kinds = {field.name: field.type for field in msgspec.structs.fields(self.options)}
        values = {}
        for key, value in (stated or {}).items():
            if key not in kinds:
                remedy = suggestion(key, kinds) if kinds else "It has none: leave them out."
                detail = f"The strategy {quote(self.name)} has no option {quote(key)}. {remedy}"
                raise InvalidInput("invalid_input", detail, at=at + pointer(key))
            try:
                if value is not None:
                    values[key] = msgspec.convert(value, kinds[key])
            except (msgspec.ValidationError, UnicodeError) as error:
                choices = self.described_options()[key].get("enum")
                remedy = suggestion(str(value), choices) if choices else f"{error}."
                detail = f"The option {key} of {quote(self.name)} cannot be {quote(value)}. {remedy}"
                raise InvalidInput("invalid_input", detail, at=at + pointer(key)) from None
        return self.options(**values)

    def described_options(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each option."""
        return dict(msgspec.json.schema_components([self.options])[1][self.options.__name__]["properties"])
