"""A policy's past decisions and their outcomes, as rows to evaluate on."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.decision_log.bookkeeping import DECIDED_AT
from breakeven.decision_log.kept_records import read_kept_records
from breakeven.errors import Fault, Forbidden, InvalidInput, Notice
from breakeven.evaluation.exposure import Exposure
from breakeven.evaluation.grouping import Grouping, GroupKey, group_rows, is_period, resolve_group_key, round_to_bands
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.selection import SelectedRows, select_rows
from breakeven.history.columns import with_feature_columns
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.tables.dates import utc_time
from breakeven.tables.options import ColumnType
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table, as_floats, column_named
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.outcomes.past_decisions import (
    class_indices,
    feature_types,
    field_notations,
    history_feature_names,
    policy_field_types,
    read_labelled_decisions,
    required_fields,
)
from breakeven_service.features.outcomes.policy_past import read_policy_past
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.cached import load_scorer
from breakeven_service.features.versions.training_record import TrainingRecord, list_key_names

_RECORDS_SEARCHED_FOR_FIELDS = 1000


class DecisionRows:
    """A policy's past traffic, as each of some drafts would score it. `by` is what it will be grouped by, if anything.

    A limited key may not learn whether a record is among a version's training rows, so for one they are not looked for.
    Nor may it group by a history feature: the group of one decision would show the past of that record's entity.
    """

    def __init__(
        self,
        session: Session,
        name: str,
        drafts: Sequence[RevisionContent],
        span: Span,
        *,
        by: str | None,
        is_limited: bool,
    ) -> None:
        self._session = session
        self._drafts = drafts
        self._is_limited = is_limited
        self._span = span
        self._log = DecisionLog(session, name)
        self._records = {draft.version.id: TrainingRecord(session, draft.version) for draft in drafts}
        self._time = self._records[drafts[0].version.id].details.validation.time

        types: dict[str, ColumnType | None] = {}
        for draft in drafts:
            types.update(policy_field_types(draft))
        # The stored logits are enough, unless a draft reads fields of its own or has another version of the model.
        has_other_version = any(draft.version.id != self._log.live.version.id for draft in drafts)
        reads_fields = any(draft.report.fields for draft in drafts)
        self._is_by_history = by is not None and find_column(by, history_feature_names(drafts[0])) is not None
        if is_limited and self._is_by_history:
            cause = "A key that is limited to some policies may not group by a feature from history."
            raise Forbidden("key_limited", cause, remedy="Use another key.", faults=[Fault("/by", cause)])
        scores_again = reads_fields or has_other_version or self._is_by_history
        with_records = scores_again or (by is not None and self._groups_by_records(by))
        self._decisions = read_labelled_decisions(
            session, self._log, span, with_records=with_records, of_any_version=scores_again
        )
        self._decided_at = pl.Series(self._decisions.decided_at).cast(utc_time())

        self._table = None
        if scores_again and self._decisions.records:
            for draft in drafts:
                types.update(feature_types(draft))
            notations = field_notations([*drafts, self._log.live])
            required = required_fields(drafts)
            features = [feature for record in self._records.values() for feature in record.details.features]
            optional = {feature.name for feature in features if feature.optional} - required
            self._table = read_kept_records(
                self._decisions.records, types, required=required, notations=notations, optional=optional
            )
        self._tables: dict[str, Table] = {}  # by version: `_table` with its history features

    def select(self) -> SelectedRows:
        """A sample for each draft, all of the same decisions."""
        key_names = list_key_names(self._records.values())
        keys = self._read_fields(key_names)
        exposures = [self._expose(record, keys, key_names) for record in self._records.values()]
        if len(exposures) > 1:
            pairs = zip(self._records.values(), exposures, strict=True)
            exposures = [record.cross_fit_recalibration(exposure, keys) for record, exposure in pairs]
        selected = select_rows(exposures, keys, source="decisions", stand_in_time=DECIDED_AT)
        sample_by_id = dict(zip(self._records, selected.samples, strict=True))
        return selected._replace(samples=[sample_by_id[draft.version.id] for draft in self._drafts])

    def group(self, by: str, sample: Sample) -> Grouping:
        """Groups the decisions of `sample`. Periods are of the version's time if records have it, else of deciding."""
        if self._is_by_history:
            columns = self._tables[self._drafts[0].version.id].columns
            column = column_named(by, columns, at="/by")
            return group_rows(round_to_bands(columns[column][sample.rows]), GroupKey(column))
        table = self._read_fields([by, by.rpartition(":")[0], self._time or ""])
        types = {name: table.type_of(name) for name in table.columns}
        time = find_column(self._time or "", [name for name in types if types[name] == "datetime"]) or DECIDED_AT
        key = resolve_group_key(by, dict.fromkeys(self._list_fields(), "category") | types, time)
        if key.column not in table.columns:
            table = self._read_field(key.column)  # raises the error that kept it out
        return group_rows(table.columns[key.column][sample.rows], key)

    def _groups_by_records(self, by: str) -> bool:
        if is_period(by):
            return self._log.live.settings.keep_records
        return DECIDED_AT not in (key_of(by), key_of(by.rpartition(":")[0]))

    def _list_fields(self) -> list[str]:
        """The fields of some evenly spaced records."""
        records = self._decisions.records
        spaced = records[:: len(records) // _RECORDS_SEARCHED_FOR_FIELDS + 1]
        return list({field: None for record in spaced for field in msgspec.json.decode(record)})

    def _read_fields(self, names: Collection[str]) -> Table:
        """`DECIDED_AT`, and those of these fields that the records have in a form that can be read."""
        fields = self._list_fields()
        columns = {}
        for field in {find_column(name, fields) for name in names if name}:
            if field is not None:
                with suppress(InvalidInput):
                    columns[field] = self._read_field(field).columns[field]
        return Table(columns | {DECIDED_AT: self._decided_at})

    def _read_field(self, field: str) -> Table:
        if self._table is not None and field in self._table.columns:
            return self._table
        return read_kept_records(self._decisions.records, {field: None}, required=(), notations={})

    def _add_history_columns(self, record: TrainingRecord, table: Table) -> tuple[Table, tuple[Notice, ...]]:
        """The kept records with a version's history features, and any doubts about those."""
        if record.history is None:
            return table, ()
        past = read_policy_past(self._session, self._log, record.history, self._decisions, table, self._span)
        features, warnings = past.features_of(self._decisions.ids)
        return with_feature_columns(table, record.history.form, features), warnings

    def _expose(self, record: TrainingRecord, keys: Table, key_names: Collection[str]) -> Exposure:
        decisions = self._decisions
        labels = class_indices(self._log.live.compiled_policy.classes, among=record.details.classes)[decisions.labels]
        sample = Sample(
            np.arange(len(labels)), labels, decisions.weights, decisions.logits, self._table, is_real_traffic=True
        )
        is_fitted = np.zeros(len(labels), np.bool_)
        if self._table is None:
            return record.expose_unchecked(sample, keys, is_fitted)

        table, warnings = self._add_history_columns(record, self._table)
        self._tables[record.version_row.id] = table
        scorer = load_scorer(self._session, record.version_row)
        encoded = encode_dataset_with_readers(table, scorer.readers)
        logits = scorer.logits(encoded)
        if record.history is not None and list(self._records) == [self._log.live.version.id]:
            # A stored score saw only the outcomes that had arrived. Versions that are compared must see the same.
            logits = np.where(decisions.is_of_live_version[:, None], decisions.logits, logits)
        sample = replace(sample, logits=logits, table=table, warnings=warnings)
        if not self._is_limited:
            return record.expose(sample, encoded, keys, key_names)
        if len(self._records) > 1:
            # Only a decision from after a table was uploaded is surely not in it.
            uploaded_at = record.version_row.created_at
            if record.dataset is not None:
                uploaded_at = min(uploaded_at, record.dataset.created_at)
            is_fitted = as_floats(self._decided_at) <= uploaded_at.timestamp()
        # The last time is one training row's value, which made-up records could find.
        return replace(record.expose_unchecked(sample, keys, is_fitted), last_time=None)
