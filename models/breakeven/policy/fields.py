"""Finds the fields that formulas and segments read, and checks each formula against their types."""

import ast
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from breakeven.decision.costs import formulas_in
from breakeven.decision.formulas.compiler import guess_feature, steps_of
from breakeven.decision.formulas.interpreter import Op
from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput, quote, quote_all, suggestion
from breakeven.model.form import Feature
from breakeven.model.values import UNSEEN, Reader
from breakeven.policy.spec import PolicySpec, ValidationData
from breakeven.tables.cells import MISSING_WORDS
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of


class Fields:
    def __init__(self, terms: PolicySpec, basis: ValidationData) -> None:
        self._basis = basis
        self._declared = [name.strip() for name in terms.cost_fields or ()]
        self._formulas = formulas_in(terms.costs)
        self._found: dict[str, Feature] = {}
        self._named: dict[str, dict[str, None]] = {}  # by field: the categories that are spelled out
        for formula in self._formulas:
            for step in steps_of(formula, partial(self._mentioned, formula)):
                if step.field and step.op == Op.NUMBER:
                    self.name_categories(step.field, [step.value])

    def segment_field(self, asked: str) -> Feature:
        name, fault = self._resolved(asked)
        if name is None:
            raise InvalidInput("unknown_field", fault, at="/prior/by")
        if name not in self._basis.names:
            self._found.setdefault(name, Feature(name, "category"))
        if (field := self._feature(name)).type == "datetime":
            raise InvalidInput("invalid_prior", f"{quote(name)} holds times. Name a category.", at="/prior/by")
        return field

    def name_categories(self, field: Feature, values: Iterable[object]) -> None:
        if field.type == "category":
            self._named.setdefault(field.name, {}).update(dict.fromkeys(map(key_of, values)))

    def features(self) -> tuple[Feature, ...]:
        """Each with just the categories that are spelled out, and any that a table could take for missing."""
        features = []
        for name, field in self._found.items():
            own = tuple(key for key in field.categories if field.flag or key in MISSING_WORDS)
            known = Reader(replace(field, categories=own)).codes
            named = (key for key in self._named.get(name, ()) if key not in known)
            features.append(replace(field, categories=(*own, *named)))
        return tuple(features)

    def warnings(self) -> list[str]:
        warnings = []
        for name, keys in self._named.items():
            reader = Reader(self._found[name])
            if name in self._basis.names and (new := [key for key in keys if reader.read(key) == UNSEEN]):
                warnings.append(f"No labelled row has the {quote(name)} {quote_all(new)}. Check the spelling.")
        if unused := [name for name in self._declared if find_column(name, self._found) is None]:
            warnings.append(f"Nothing uses {quote_all(unused)} of cost_fields, so records need not have that.")
        return warnings

    def _mentioned(self, formula: Formula, node: ast.Name) -> Feature:
        name, fault = self._resolved(node.id)
        if name is None:
            raise formula.mistake(node, fault)
        return self._feature(name)

    def _resolved(self, asked: str) -> tuple[str | None, str]:
        """The field's name, or else what is wrong."""
        if self._basis.target is not None and key_of(asked) == key_of(self._basis.target):
            return None, f"{quote(asked)} is the target, which is not known when a record is decided."
        known = [*self._basis.names, *self._declared]
        if (name := find_column(asked, known)) is not None:
            return name, ""
        return None, f"{quote(asked)} is no field. {suggestion(asked, known)} List a new one in cost_fields."

    def _feature(self, name: str) -> Feature:
        if name not in self._found:
            is_known = name in self._basis.names
            self._found[name] = self._basis.feature(name) if is_known else guess_feature(name, self._formulas)
        return self._found[name]
