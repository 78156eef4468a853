"""What a stored version learned from, and so what it has seen of any other rows."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision_log.bookkeeping import DECIDED_AT
from breakeven.errors import Notice, quote
from breakeven.evaluation.copies import Copies, TrainingRows
from breakeven.evaluation.exposure import Exposure, FoldScheme, read_times, with_clusters
from breakeven.evaluation.held_out import find_leak_warnings, leave_rows_out_of_calibration
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import encode_dataset, encode_dataset_with_readers
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Feature
from breakeven.tables.labels import class_codes, read_weights
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.versions.cached import load_present_columns, load_scorer
from breakeven_service.features.versions.history_features import VersionHistory, load_history
from breakeven_service.features.versions.operations import load_out_of_fold
from breakeven_service.features.versions.schemas import RECALIBRATED, StoredDetails


class TrainingRecord:
    """A version's training table and its scheme of folds. A recalibrated version has those of its first ancestor.

    Data is loaded as it is asked for, so `session` must still be open then.
    """

    def __init__(self, session: Session, version_row: VersionRow) -> None:
        self._session = session
        self.version_row = version_row
        self.details = StoredDetails.model_validate(version_row.details)
        self.is_recalibrated = self.details.origin == RECALIBRATED
        self.is_foreign = self.details.settings.score_column is not None or self.details.is_imported

    @cached_property
    def dataset(self) -> DatasetRow | None:
        """A stored dataset, under any name, that is the training table. It may have been uploaded after an import."""
        same_rows = select(DatasetRow).where(DatasetRow.digest == self.details.fitted_on)
        own_name = self.version_row.dataset or self.details.settings.dataset or ""
        return self._session.scalar(same_rows.order_by(DatasetRow.name != own_name).limit(1))

    @cached_property
    def history(self) -> VersionHistory | None:
        history = load_history(self._session, self.version_row)
        return None if history is None else VersionHistory(self._session, self.version_row, history, self.dataset)

    @cached_property
    def out_of_fold(self) -> OutOfFoldPredictions:
        return load_out_of_fold(self._session, self.version_row)

    @property
    def scheme(self) -> FoldScheme:
        validation = self.details.validation
        if validation.scheme != "time":
            return FoldScheme(group=validation.group if validation.scheme == "group" else None)
        # A version from before format 3 has no last time, and kept its entities apart even under time.
        group = validation.group if validation.last_time is None else None
        return FoldScheme(validation.time, group, validation.outcome_delay_days or 0.0)

    def expose_unchecked(self, sample: Sample, keys: Table, is_fitted: Flags) -> Exposure:
        """The exposure to rows that are not looked for in the training table. The marked ones count as learned from."""
        return self._build_exposure(Copies(sample, is_fitted, np.zeros_like(is_fitted)), keys, training=None)

    def expose_own_rows(self, sample: Sample, keys: Table, row_count: int) -> Exposure:
        """The exposure to the table that `sample`, the out-of-fold predictions, is of."""
        is_cross_fitted = np.zeros(row_count, np.bool_)
        is_cross_fitted[sample.rows] = True
        return self._build_exposure(Copies(sample, np.ones(row_count, np.bool_), is_cross_fitted), keys, training=None)

    def expose(
        self, sample: Sample, encoded: Floats, keys: Table, key_names: Collection[str], left_out: Table | None = None
    ) -> Exposure:
        """The exposure to another table, which has these `encoded` features. `sample` has the version's own scores.

        `keys` has those of `key_names`, the times and entities in question, that the table has. `left_out` has
        its columns that training left out.
        """
        copies = Copies(sample, *np.zeros((2, len(encoded)), np.bool_))
        training = None
        training_rows = self.load_training_rows(key_names)
        if training_rows is not None:
            if self.history is not None and not self.history.is_from_history.all():
                # A copy of a training row may have another past.
                encoded = np.where(self.history.is_from_history, np.nan, encoded)
            copies = training_rows.find_copies(sample, encoded, keys, left_out)
            training = training_rows.keys.take(np.flatnonzero(training_rows.labels >= 0))
        exposure = self._build_exposure(copies, keys, training=training)
        if not self.is_foreign and exposure.are_other_rows_later(keys):
            return exposure  # so no copy hides among them, however well they are ranked
        warnings = find_leak_warnings(exposure.honest_sample, self.out_of_fold, is_foreign=self.is_foreign)
        return replace(exposure, sample=replace(exposure.sample, warnings=(*sample.warnings, *warnings)))

    def cross_fit_recalibration(self, exposure: Exposure, keys: Table) -> Exposure:
        """Takes from a recalibrated version what it gains, in a comparison, on decisions that it was calibrated on."""
        decided_at = read_times(keys, DECIDED_AT)
        if not self.is_recalibrated or decided_at is None:
            return exposure
        is_calibrated_on = (decided_at <= exposure.made_at) & ~exposure.is_fitted
        sample = leave_rows_out_of_calibration(
            exposure.sample, is_calibrated_on[exposure.sample.rows], self.out_of_fold
        )
        return replace(
            exposure, sample=sample, is_fitted=exposure.is_fitted | is_calibrated_on, is_cross_fitted=is_calibrated_on
        )

    def load_training_rows(self, key_names: Collection[str] = ()) -> TrainingRows | None:
        """The training table, with these times and entities as far as it has them. None if it is not stored here."""
        if self.dataset is None:
            return None
        scorer = load_scorer(self._session, self.version_row)
        features = load_present_columns(self._session, self.dataset, [each.name for each in scorer.features])
        if self.history is not None:
            features = self.history.add_columns_of(self.dataset, features)
        return TrainingRows(
            encoded=encode_dataset_with_readers(features, scorer.readers),
            keys=load_present_columns(self._session, self.dataset, key_names),
            labels=self._read_learned_labels(),
            out_of_fold=None if self.is_recalibrated else self.out_of_fold,
            left_out=load_present_columns(self._session, self.dataset, self.details.left_out),
        )

    def read_training_column(self, feature: Feature) -> Floats:
        """The numbers or times in a column of the training table, ascending. None of them, if it is not stored here."""
        table = load_present_columns(self._session, self.dataset, [feature.name])
        values = encode_dataset(table, [feature])[:, 0] if table.columns else np.empty(0)
        return np.sort(values[~np.isnan(values)])

    def _read_learned_labels(self) -> Ints:
        """Each training row's class, or -1 if it had no label or no weight, or was too young."""
        settings = self.details.settings
        validation = self.details.validation
        table = load_present_columns(self._session, self.dataset, [settings.target, settings.weight, validation.time])
        target = table.columns[find_column(settings.target or "", table.columns) or ""]
        is_learned = read_weights(table, find_column(settings.weight or "", table.columns), target) > 0
        times = read_times(table, validation.time)
        if times is not None and validation.last_time is not None:
            is_learned &= ~(times > validation.last_time)
        learned_labels = target.clone().scatter(np.flatnonzero(~is_learned), None)
        return class_codes(learned_labels, tuple(self.details.classes))

    def _find_in_sample_warnings(self) -> tuple[Notice, ...]:
        """Those that put every figure on the version's own table in doubt. A recalibration's are of its decisions."""
        warnings = [] if self.is_recalibrated else self.details.warning_details
        return tuple(warning for warning in warnings if warning.code == "rows_may_be_seen")

    def _build_exposure(self, copies: Copies, keys: Table, *, training: Table | None) -> Exposure:
        validation = self.details.validation
        return Exposure(
            name=f"version {self.version_row.number} of {quote(self.version_row.model)}",
            sample=with_clusters(copies.sample, keys, time=validation.time, group=validation.group),
            is_fitted=copies.is_fitted,
            is_cross_fitted=copies.is_cross_fitted,
            scheme=self.scheme,
            training=training,
            last_time=validation.last_time,
            made_at=self.version_row.created_at.timestamp(),
            is_calibration=self.is_foreign or self.is_recalibrated,
            is_foreign=self.is_foreign,
            in_sample_warnings=self._find_in_sample_warnings(),
        )


def list_key_names(records: Iterable[TrainingRecord]) -> list[str]:
    """The columns that say when a row is from, and of what entity, for any of these versions."""
    names = [name for each in records for name in (each.details.validation.time, each.details.validation.group)]
    return list(dict.fromkeys([*filter(None, names), DECIDED_AT]))
