"""A policy's past decisions and their outcomes, as rows to evaluate on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy.orm import Session

from breakeven.decision_log.kept_records import read_kept_records
from breakeven.evaluation.sample import Sample, keep_common_rows
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.tables.options import ColumnType
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.outcomes.past_decisions import (
    class_indices,
    feature_types,
    field_notations,
    policy_field_types,
    read_labelled_decisions,
    required_fields,
)
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.validation_data import VersionValidationData


def build_decision_samples(
    session: Session, name: str, drafts: Sequence[RevisionContent], span: Span, *, finds_training_rows: bool
) -> list[Sample]:
    """For each draft, the policy's past traffic as that draft would score it.

    With `finds_training_rows`, a record that the version was fitted on gets its held-out score, and so shows.
    """
    log = DecisionLog(session, name)
    types: dict[str, ColumnType | None] = {}
    for draft in drafts:
        types.update(policy_field_types(draft))
    # The stored logits are enough, unless a draft reads fields of its own or has another version of the model.
    has_other_version = any(draft.version.id != log.live.version.id for draft in drafts)
    decisions = read_labelled_decisions(session, log, span, with_records=len(types) > 0 or has_other_version)

    table = None
    if decisions.records:
        for draft in drafts:
            types.update(feature_types(draft))
        table = read_kept_records(
            decisions.records, types, required=required_fields(drafts), notations=field_notations([*drafts, log.live])
        )

    samples = []
    for draft in drafts:
        validation_data = VersionValidationData(session, draft.version)
        labels = class_indices(log.live.compiled_policy.classes, among=validation_data.classes)[decisions.labels]
        sample = Sample(
            np.arange(len(labels)), labels, decisions.weights, decisions.logits, table, is_real_traffic=True
        )
        if table is not None:
            scorer = validation_data.scorer()
            logits = scorer.logits(encode_dataset_with_readers(table, scorer.readers))
            sample = replace(sample, logits=logits)
            if finds_training_rows:
                sample = validation_data.without_leaks(sample, table)
        samples.append(sample)
    return keep_common_rows(samples)
