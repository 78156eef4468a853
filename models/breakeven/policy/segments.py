"""Turns a prior by segment into each segment's class priors, and the shift of the logits that gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.compiled_policy import SegmentPriors
from breakeven.decision.priors import class_priors, logit_shift
from breakeven.decision.segments import fit_segment_shifts
from breakeven.errors import InvalidInput, Notice, clip, pointer, quote
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.model.form import Feature
from breakeven.model.values import FeatureReader
from breakeven.policy.fields import FieldCollector
from breakeven.policy.setting_types import MAX_SEGMENTS
from breakeven.policy.validation_data import ValidationData
from breakeven.tables.spelling import as_text, key_of


def build_segments(
    prior: Mapping[str, Any], default_priors: Floats, fields: FieldCollector, validation_data: ValidationData
) -> tuple[SegmentPriors, list[Notice]]:
    """The segments of a prior by segment, and any warnings.

    Every value that the labelled rows have is a segment too, at `default_priors` unless the prior lists it. A shift is
    fitted on a segment's labelled rows. With no such rows, it is the plain shift from the training priors.
    """
    field = fields.add_segment_field(prior["by"])
    listed_priors = _read_listed_priors(prior["values"], field, default_priors, validation_data.classes)
    fitted_shifts = {}
    warnings = []
    if validation_data.has_columns([field.name]):
        fitted_shifts = _fit_shifts(field, listed_priors, default_priors, validation_data)
    else:
        warnings.append(
            Notice(
                "segments_unchecked",
                f"The labelled rows have no {quote(field.name)}, so each segment is shifted from the training "
                "prior. That is right only if the model scores the segments alike.",
                remedy="To check, name a dataset in evidence_dataset.",
                parts={"field": field.name},
            )
        )
    values = sorted(listed_priors.keys() | fitted_shifts.keys())
    fields.add_categories(field, values)

    priors_by_segment = []
    shifts_by_segment = []
    for value in values:
        priors = listed_priors.get(value, default_priors)
        shift = fitted_shifts.get(value, logit_shift(validation_data.training_priors, priors))
        priors_by_segment.append(tuple(priors.tolist()))
        shifts_by_segment.append(tuple(shift.tolist()))
    segments = SegmentPriors(
        by=field.name,
        values=tuple(values),
        priors=tuple(priors_by_segment),
        shifts=tuple(shifts_by_segment),
        has_all_seen=bool(fitted_shifts),
        is_sized_by_negatives=True,
    )
    return segments, warnings


def _decode_value(field: Feature, code: float) -> str:
    """The text that names a segment, from the number that a `FeatureReader` gave for it."""
    if field.type == "category":
        return field.categories[int(code)]
    return as_text(code)


def _read_listed_priors(
    priors_by_spelling: Mapping[str, Any], field: Feature, default_priors: Floats, classes: tuple[str, ...]
) -> dict[str, Floats]:
    """The class priors of each segment that the policy lists, by the segment's value."""
    reader = FeatureReader(field)
    priors_by_value = {}
    for spelling, prior in priors_by_spelling.items():
        at = pointer("prior", "values", spelling)
        try:
            code = reader.read_constant(spelling)
        except ValueError as expected:
            raise InvalidInput(
                "invalid_prior",
                f"{quote(field.name)} holds {expected}, and not {quote(spelling)}.",
                parts={"column": clip(field.name), "value": clip(spelling)},
                at=at,
            ) from None
        is_new_category = field.type == "category" and code < 0
        value = key_of(spelling) if is_new_category else _decode_value(field, code)
        if value in priors_by_value:
            raise InvalidInput(
                "invalid_prior",
                f"The segment {quote(spelling)} is listed twice.",
                remedy="Keep one.",
                parts={"value": clip(spelling)},
                at=at,
            )
        priors_by_value[value] = class_priors(prior, classes, default_priors, at=at)
    return priors_by_value


def _fit_shifts(
    field: Feature, listed_priors: dict[str, Floats], default_priors: Floats, validation_data: ValidationData
) -> dict[str, Floats]:
    """For each value that the labelled rows have, the shift that brings those rows' scores to the segment's priors."""
    sample = validation_data.sample([field.name])
    assert sample.table is not None
    codes = encode_dataset_with_readers(sample.table, [FeatureReader(field)])[sample.rows, 0]
    has_value = codes >= 0 if field.type == "category" else ~np.isnan(codes)
    sample = sample.take(has_value)
    distinct_codes, segment_of_row = np.unique(codes[has_value], return_inverse=True)
    if len(distinct_codes) > MAX_SEGMENTS:
        raise InvalidInput(
            "invalid_prior",
            f"{quote(field.name)} has {len(distinct_codes):,} values.",
            remedy=f"Name a field with at most {MAX_SEGMENTS:,}.",
            parts={"column": clip(field.name), "count": len(distinct_codes), "limit": MAX_SEGMENTS},
            at="/prior/by",
        )
    sample.check_classes(validation_data.classes)
    values = [_decode_value(field, code) for code in distinct_codes.tolist()]
    target_priors = np.array([listed_priors.get(value, default_priors) for value in values])
    shifts = fit_segment_shifts(sample.logits, sample.labels, sample.weights, segment_of_row, target_priors)
    return dict(zip(values, shifts, strict=True))
