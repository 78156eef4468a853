"""A prior by segment -> each segment's priors and shift."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.compiled_policy import Segments
from breakeven.decision.priors import class_priors, log_shift
from breakeven.decision.segments import segment_shifts
from breakeven.errors import InvalidInput, pointer, quote
from breakeven.model.encode import rows_read_by
from breakeven.model.form import Feature
from breakeven.model.values import Reader
from breakeven.policy.fields import Fields
from breakeven.policy.spec import ValidationData
from breakeven.tables.spelling import as_text, key_of

MAX_SEGMENTS = 2000


def is_by_segment(prior: object) -> bool:
    return isinstance(prior, Mapping) and ("by" in prior or "values" in prior)


def segments_of(
    prior: Mapping[str, Any], default: Floats, fields: Fields, basis: ValidationData
) -> tuple[Segments, list[str]]:
    """Every value that the labelled rows have is a segment, at the `default` priors unless it is listed."""
    field = fields.segment_field(prior["by"])
    priors = _stated(prior["values"], field, default, basis)
    shifts, warnings = {}, []
    if basis.has_columns([field.name]):
        shifts = _fitted_shifts(field, priors, default, basis)
    else:
        warnings.append(
            f"The labelled rows have no {quote(field.name)}, so each segment is shifted from the training prior. That "
            "is right only if the model scores the segments alike. To check, name a dataset in evidence_dataset."
        )
    values = sorted(priors.keys() | shifts.keys())
    fields.name_categories(field, values)
    own = [priors.get(value, default) for value in values]
    moves = [shifts.get(value, log_shift(basis.training_priors, each)) for value, each in zip(values, own, strict=True)]
    return Segments(field.name, tuple(values), _rows(own), _rows(moves), bool(shifts)), warnings


def _rows(arrays: list[Floats]) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(each.tolist()) for each in arrays)


def _value_of(field: Feature, code: float) -> str:
    return field.categories[int(code)] if field.type == "category" else as_text(code)


def _stated(values: Mapping[str, Any], field: Feature, default: Floats, basis: ValidationData) -> dict[str, Floats]:
    reader, priors = Reader(field), {}
    for text, prior in values.items():
        at = pointer("prior", "values", text)
        try:
            code = reader.read(text)
        except ValueError as expected:
            detail = f"{quote(field.name)} holds {expected}, and not {quote(text)}."
            raise InvalidInput("invalid_prior", detail, at=at) from None
        value = key_of(text) if field.type == "category" and code < 0 else _value_of(field, code)
        if value in priors:
            raise InvalidInput("invalid_prior", f"The segment {quote(text)} is listed twice. Keep one.", at=at)
        priors[value] = class_priors(prior, basis.classes, default, at=at)
    return priors


def _fitted_shifts(
    field: Feature, priors: dict[str, Floats], default: Floats, basis: ValidationData
) -> dict[str, Floats]:
    sample = basis.sample([field.name])
    assert sample.table is not None
    codes = rows_read_by(sample.table, [Reader(field)])[sample.rows, 0]
    is_known = codes >= 0 if field.type == "category" else ~np.isnan(codes)
    sample = sample.take(is_known)
    distinct, segments = np.unique(codes[is_known], return_inverse=True)
    if len(distinct) > MAX_SEGMENTS:
        raise InvalidInput(
            "invalid_prior",
            f"{quote(field.name)} has {len(distinct):,} values. Name a field with at most {MAX_SEGMENTS:,}.",
            at="/prior/by",
        )
    sample.check_classes(basis.classes)
    values = [_value_of(field, code) for code in distinct.tolist()]
    wanted = np.array([priors.get(value, default) for value in values])
    shifts = segment_shifts(sample.logits, sample.labels, sample.weights, segments, wanted)
    return dict(zip(values, shifts, strict=True))
