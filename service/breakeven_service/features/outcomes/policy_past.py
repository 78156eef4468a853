"""All that is known of the records around some of a policy's decisions, as one version's history reads them.

That is what the policy's history holds. Where it lacks something, as it does for a version that the policy has never
used, the kept records and that version's training file fill in, as they would if the policy moved to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import Notice, TooLarge
from breakeven.history.aggregator import Aggregator, outcomes_of_classes
from breakeven.history.inputs import InputReader
from breakeven.history.past import HistoryFeatures, RecordValues, find_past_warnings, match_copies
from breakeven.model.form import History
from breakeven.tables.table import Table
from breakeven_service.db.models import HistoryRecordRow
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.history_state.catalog import Catalog, read_catalog
from breakeven_service.features.history_state.reading import read_kept_inputs
from breakeven_service.features.history_state.records import scan_records
from breakeven_service.features.outcomes.past_decisions import LabelledDecisions, read_other_decisions
from breakeven_service.features.versions.history_features import VersionHistory

MAX_PAST_RECORDS = 5_000_000


@dataclass(frozen=True)
class PolicyPast:
    """Records, with an empty id for those of a training file. `values` is (records, inputs), as `reader` gives them.

    `history_id` is that of the policy's history, if it has one.
    """

    history: History
    reader: InputReader
    ids: list[str]
    values: Floats
    outcomes: Ints
    history_id: int | None = None
    warnings: tuple[Notice, ...] = ()

    def features_of(self, ids: Sequence[str]) -> HistoryFeatures:
        """The history features of the records that have these ids."""
        index_by_id = {record_id: index for index, record_id in enumerate(self.ids)}
        features = Aggregator(self.history).compute_features(self.values, self.outcomes)
        return HistoryFeatures(features[[index_by_id[record_id] for record_id in ids]], self.warnings)


class _Collector:
    """Collects records. Of those with one id, the first counts."""

    def __init__(self, input_count: int) -> None:
        self.ids: dict[str, None] = {}  # an ordered set
        self._values = [np.empty((0, input_count))]
        self._outcomes = [np.empty(0, np.int64)]

    def add(self, ids: list[str], values: Floats, outcomes: Ints) -> None:
        is_new = np.array([record_id not in self.ids for record_id in ids], np.bool_)
        self.ids.update(dict.fromkeys(ids))
        self._values.append(values[is_new])
        self._outcomes.append(outcomes[is_new])
        if len(self.ids) > MAX_PAST_RECORDS:
            raise TooLarge(
                "history_too_large",
                f"Those decisions and the records before them, which history reads, are over {MAX_PAST_RECORDS:,}.",
                remedy="Narrow the span with since and until, or name a dataset.",
                parts={"limit": MAX_PAST_RECORDS},
            )

    def join(self) -> RecordValues:
        return RecordValues(np.vstack(self._values), np.concatenate(self._outcomes), np.empty((len(self.ids), 0)))


def read_policy_past(
    session: Session, log: DecisionLog, history: VersionHistory, decisions: LabelledDecisions, table: Table, span: Span
) -> PolicyPast:
    """The `decisions` of `span`, whose kept records are in `table`, and all records that they would have seen."""
    form = history.form
    catalog = read_catalog(session.connection(), log.log_id)
    reader = InputReader(form.inputs, b"" if catalog is None else catalog.secret)
    values = reader.read_dataset(table)
    times = values[~np.isnan(values[:, 0]), 0]
    first_time, last_time = (float(times.min()), float(times.max())) if len(times) > 0 else (0.0, 0.0)

    collector = _Collector(len(form.inputs))
    is_whole = False
    has_training_file = False
    if catalog is not None and {each.identity for each in form.inputs} <= {each.identity for each in catalog.inputs}:
        _add_stored_records(session, catalog, form, collector, first_time, last_time)
        has_dropped_much = (catalog.dropped_before or -np.inf) > first_time - form.horizon / 2
        is_whole = catalog.live_view is not None and not has_dropped_much
        has_training_file = is_whole and any(digest == history.training_digest for digest, _ in catalog.sources)
    class_count = len(log.live.compiled_policy.classes)
    collector.add(decisions.ids, values, outcomes_of_classes(decisions.labels, class_count))
    if not is_whole:
        others = read_other_decisions(log, Span(until=span.until), besides=collector.ids)
        other_values = reader.read_dataset(read_kept_inputs(others.records, form.inputs))
        collector.add(others.ids, other_values, outcomes_of_classes(others.labels, class_count))

    records = collector.join()
    training = None if has_training_file else history.read_training_rows(reader)
    warnings = () if is_whole else tuple(find_past_warnings(form, training, records))
    values, outcomes, _ = records
    if training is not None:
        _, originals = match_copies(training, records)
        values = np.vstack([values, np.delete(training.values, originals, axis=0)])
        outcomes = np.concatenate([outcomes, np.delete(training.outcomes, originals)])
    ids = [*collector.ids, *[""] * (len(values) - len(collector.ids))]
    history_id = None if catalog is None else catalog.id
    return PolicyPast(form, reader, ids, values, outcomes, history_id, warnings)


def _add_stored_records(
    session: Session, catalog: Catalog, history: History, collector: _Collector, first_time: float, last_time: float
) -> None:
    """Adds those of a history's records that have not decayed away for all records between these times."""
    identities = [each.identity for each in catalog.inputs]
    columns = [identities.index(each.identity) for each in history.inputs]
    conditions = []
    if sum(each.role == "time" for each in catalog.inputs) == 1:  # else a row's time may be another field's
        earliest = first_time - history.horizon - (history.outcome_delay or 0)
        conditions.append(HistoryRecordRow.time.between(earliest, last_time))
    assumed = () if catalog.live_view is None else catalog.live_view.assumed
    for records in scan_records(session.connection(), catalog, *conditions):
        collector.add(records.ids, records.values[:, columns], records.outcomes_under(assumed))
