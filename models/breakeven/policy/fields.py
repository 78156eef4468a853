"""Finds the record fields that cost formulas and a prior by segment read, and checks formulas against their types."""

import ast
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from breakeven.decision.costs import parse_formulas
from breakeven.decision.formulas.compiler import compile_formula, guess_feature
from breakeven.decision.formulas.interpreter import Op
from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput, Notice, clip, clip_all, quote, quote_all, suggestion
from breakeven.model.form import Feature
from breakeven.model.values import UNSEEN, FeatureReader
from breakeven.policy.spec import PolicySpec
from breakeven.policy.validation_data import ValidationData
from breakeven.tables.missing import MISSING_WORDS
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of


class FieldCollector:
    """Collects the fields that a policy reads from each record, and the categories of them that it mentions.

    Making one compiles each cost formula, and so raises for a formula that is wrong.
    """

    def __init__(self, spec: PolicySpec, validation_data: ValidationData) -> None:
        self._validation_data = validation_data
        self._declared_names = [name.strip() for name in spec.cost_fields or ()]
        self._formulas = parse_formulas(spec.costs)
        self._fields: dict[str, Feature] = {}
        # By field name: the keys of the categories that are mentioned. Each inner dict is an ordered set.
        self._mentioned_categories: dict[str, dict[str, None]] = {}
        for formula in self._formulas:
            for step in compile_formula(formula, partial(self._add_formula_field, formula)):
                if step.field is not None and step.op == Op.NUMBER:  # a constant, in terms of that field
                    self.add_categories(step.field, [step.value])

    def add_segment_field(self, spelling: str) -> Feature:
        """Adds the field that a prior is segmented by. One that the labelled rows lack is taken for a category."""
        name = self._resolve_name(spelling, at="/prior/by")
        if name not in self._validation_data.column_names:
            self._fields.setdefault(name, Feature(name, "category"))
        field = self._add_field(name)
        if field.type == "datetime":
            raise InvalidInput(
                "invalid_prior",
                f"{quote(name)} holds times.",
                remedy="Name a category.",
                parts={"column": clip(name)},
                at="/prior/by",
            )
        return field

    def add_categories(self, field: Feature, values: Iterable[object]) -> None:
        """Notes that the policy mentions these values of `field`. It does nothing unless that is a category."""
        if field.type != "category":
            return
        keys = self._mentioned_categories.setdefault(field.name, {})
        for value in values:
            keys[key_of(value)] = None

    def build_features(self) -> tuple[Feature, ...]:
        """The collected fields, each with only the categories that the policy needs to tell apart.

        Those are the ones that it mentions, both values of a flag, and any that a table could take for missing.
        """
        features = []
        for name, field in self._fields.items():
            always_kept = tuple(key for key in field.categories if field.flag or key in MISSING_WORDS)
            readable_keys = FeatureReader(replace(field, categories=always_kept)).codes
            mentioned = [key for key in self._mentioned_categories.get(name, ()) if key not in readable_keys]
            features.append(replace(field, categories=(*always_kept, *mentioned)))
        return tuple(features)

    def find_warnings(self) -> list[Notice]:
        """Warns of mentioned categories that no labelled row has, and of `cost_fields` that nothing reads."""
        warnings = []
        for name, keys in self._mentioned_categories.items():
            if name not in self._validation_data.column_names:
                continue
            reader = FeatureReader(self._fields[name])
            unseen = [key for key in keys if reader.read_constant(key) <= UNSEEN]
            if unseen:
                warnings.append(
                    Notice(
                        "unknown_category",
                        f"No labelled row has the {quote(name)} {quote_all(unseen)}, or too few do.",
                        remedy="Check the spelling.",
                        parts={"field": name, "values": clip_all(unseen)},
                    )
                )
        unused = [name for name in self._declared_names if find_column(name, self._fields) is None]
        if unused:
            warnings.append(
                Notice(
                    "unused_cost_fields",
                    f"Nothing uses {quote_all(unused)} of cost_fields, so records need not have that.",
                    parts={"fields": clip_all(unused)},
                )
            )
        return warnings

    def _add_formula_field(self, formula: Formula, node: ast.Name) -> Feature:
        try:
            name = self._resolve_name(node.id)
        except InvalidInput as error:
            raise formula.error_at(node, error.cause, remedy=error.remedy, parts=error.parts) from None
        return self._add_field(name)

    def _resolve_name(self, spelling: str, *, at: str = "") -> str:
        """The name of the column or declared field that `spelling` stands for."""
        parts = {"column": clip(spelling)}
        target = self._validation_data.target
        if target is not None and key_of(spelling) == key_of(target):
            cause = f"{quote(spelling)} is the target, which is not known when a record is decided."
            raise InvalidInput("unknown_field", cause, parts=parts, at=at)
        known_names = [*self._validation_data.column_names, *self._declared_names]
        name = find_column(spelling, known_names)
        if name is None:
            remedy = f"{suggestion(spelling, known_names)} List a new one in cost_fields."
            raise InvalidInput(
                "unknown_field",
                f"{quote(spelling)} is no field.",
                remedy=remedy,
                parts=parts | {"is_unknown": True},
                at=at,
            )
        return name

    def _add_field(self, name: str) -> Feature:
        """A column has its own type. That of a declared field is guessed from how the formulas use it."""
        if name not in self._fields:
            if name in self._validation_data.column_names:
                self._fields[name] = self._validation_data.feature(name)
            else:
                self._fields[name] = guess_feature(name, self._formulas)
        return self._fields[name]
