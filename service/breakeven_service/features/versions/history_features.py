"""A version's history features for the rows of a dataset, or for other records."""

from collections.abc import Collection
from dataclasses import replace

import msgspec
import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats, Ints
from breakeven.history.aggregator import UNKNOWN, Aggregator
from breakeven.history.columns import with_feature_columns
from breakeven.history.inputs import InputReader
from breakeven.history.past import HistoryFeatures, RecordValues, compute_features_after, match_copies, reads_outcomes
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.model.fitted import Validation
from breakeven.model.form import History
from breakeven.model.records import RecordDecoder
from breakeven.model.values import FeatureReader
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven.training.history.outcomes import find_mature_until, read_outcomes
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names, load_table
from breakeven_service.features.versions.cached import cache, load_scorer


def load_history(session: Session, version: VersionRow) -> History | None:
    """The history of a version's model. That is not loaded if it has none."""
    return load_scorer(session, version).history if version.details.get("history") else None


class VersionHistory:
    """The features that rows would have had in a policy that started with the version's `training_dataset`.

    That is None if this instance lacks it. Data is loaded as it is asked for, so `session` must still be open then.
    """

    def __init__(
        self, session: Session, version: VersionRow, history: History, training_dataset: DatasetRow | None
    ) -> None:
        self._session = session
        self._version = version
        self._training_dataset = training_dataset
        self._scorer = load_scorer(session, version)
        self._target: str | None = version.details["settings"]["target"]
        self.form = history
        self.training_digest: str = version.details["fitted_on"]
        self.feature_names = history.feature_names
        self.input_names = list(dict.fromkeys(each.feature.name for each in history.inputs))
        # For each of the model's features.
        self.is_from_history = np.array([feature.name in self.feature_names for feature in self._scorer.features])

    def add_columns(self, table: Table, names: Collection[str], features: Floats) -> Table:
        """`table`, with those of `names` that are history features."""
        columns = with_feature_columns(Table({}), self.form, features).columns
        added = {name: column for name, column in columns.items() if name in names}
        return replace(table, columns=table.columns | added)

    def add_columns_of(self, dataset: DatasetRow, table: Table) -> Table:
        """`table`, which has some columns of `dataset`, with all the history features and their warnings."""
        features = self.features_of_dataset(dataset)
        return replace(with_feature_columns(table, self.form, features.values), warnings=list(features.warnings))

    def features_of_dataset(self, dataset: DatasetRow, target: str | None = None) -> HistoryFeatures:
        """The features of a dataset that has the inputs. Its outcomes are in `target`, if it lacks the version's."""
        if find_column(self._target or "", column_names(dataset)) is not None:
            target = self._target
        past_blob_id = None if self._training_dataset is None else self._training_dataset.blob_id
        return cache.get(
            (self._version.digest, dataset.blob_id, past_blob_id, target),
            load=lambda: self._compute_for_dataset(dataset, target),
            size_of=lambda features: features.values.nbytes,
        )

    def encode_json_records(self, body: bytes) -> HistoryFeatures:
        """The model's whole rows for the records in a JSON body, which have no outcomes."""
        inputs = InputReader(self.form.inputs)
        field_readers = self._list_field_readers()
        decoder = RecordDecoder([*field_readers, *inputs.readers], absent_is_missing=False)
        decoded = np.concatenate([rows for _, rows in decoder.decode_in_pieces(body, {})])
        fields, values = np.hsplit(decoded, [len(field_readers)])
        records = RecordValues(inputs.standardise(values), np.full(len(values), UNKNOWN), fields)
        features = compute_features_after(self.form, self._read_past(), records)

        rows = np.empty((len(decoded), len(self.is_from_history)))
        rows[:, ~self.is_from_history] = fields
        names = [feature.name for feature in self._scorer.features]
        rows[:, [names.index(name) for name in self.feature_names]] = features.values
        return features._replace(values=rows)

    def read_training_rows(self, reader: InputReader) -> RecordValues | None:
        """The training table's rows with no details, and with keys as `reader` hashes them."""
        if self._training_dataset is None:
            return None
        return self._read(self._training_dataset, self._target, with_details=False, reader=reader)

    def match_rows(self, earlier: DatasetRow, dataset: DatasetRow) -> tuple[Ints, Ints]:
        """The rows of `dataset` that `earlier` has too, and their numbers there."""
        return match_copies(self._read(earlier, None), self._read(dataset, None))

    def _compute_for_dataset(self, dataset: DatasetRow, target: str | None) -> HistoryFeatures:
        if dataset.digest != self.training_digest:
            return compute_features_after(self.form, self._read_past(), self._read(dataset, target))
        records = self._read(dataset, target, with_details=False)
        return HistoryFeatures(Aggregator(self.form).compute_features(records.values, records.outcomes))

    def _read_past(self) -> RecordValues | None:
        return None if self._training_dataset is None else self._read(self._training_dataset, self._target)

    def _read(
        self, dataset: DatasetRow, target: str | None, *, with_details: bool = True, reader: InputReader | None = None
    ) -> RecordValues:
        """A dataset's rows. Their details are the model's other features, and missing where it lacks one."""
        readers = self._list_field_readers() if with_details else []
        present = column_names(dataset)
        names = [*self.input_names, target or "", *(each.feature.name for each in readers)]
        table = load_table(self._session, dataset, only={find_column(name, present) or "" for name in names})
        values = (reader or InputReader(self.form.inputs)).read_dataset(table)
        outcomes = np.full(table.rows, UNKNOWN)
        target = find_column(target or "", present)
        if target is not None and reads_outcomes(self.form):
            classes = self._version.details["classes"]
            outcomes = read_outcomes(table, target, classes, values[:, 0], self._find_mature_until(dataset))
        details = np.full((table.rows, len(readers)), np.nan)
        found = [index for index, each in enumerate(readers) if find_column(each.feature.name, present)]
        if found:
            details[:, found] = encode_dataset_with_readers(table, [readers[index] for index in found])
        return RecordValues(values, outcomes, details)

    def _find_mature_until(self, dataset: DatasetRow) -> float | None:
        """Training did not trust its table's youngest negatives. Any other dataset's labels are taken as they are."""
        if dataset.digest != self.training_digest:
            return None
        return find_mature_until(msgspec.convert(self._version.details["validation"], Validation), self.form.time)

    def _list_field_readers(self) -> list[FeatureReader]:
        """The readers of the model's features that are not from history."""
        return [self._scorer.readers[index] for index in np.flatnonzero(~self.is_from_history)]
