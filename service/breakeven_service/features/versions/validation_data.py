"""A version with labelled rows that it was not fitted on: its own out-of-fold predictions, or another dataset."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven.decision.priors import class_priors
from breakeven.decision_log.bookkeeping import find_decision_weight
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.evaluation.held_out import (
    build_out_of_fold_sample,
    find_leak_warnings,
    remove_leaks,
    score_labelled_table,
)
from breakeven.evaluation.sample import Sample, keep_common_rows
from breakeven.model.encode import encode_dataset_with_readers, infer_feature
from breakeven.model.form import Feature
from breakeven.model.scorer import Scorer
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table, column_named
from breakeven.traffic.reference import ReferenceDistribution
from breakeven.training.labels import mark_chosen_rows
from breakeven.training.options import CHOSEN_FROM
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.versions.errors import names_as_part
from breakeven_service.features.versions.lru_cache import LruCache
from breakeven_service.features.versions.operations import (
    describe_version,
    find_fitted_dataset,
    load_model,
    load_out_of_fold,
)
from breakeven_service.features.versions.schemas import StoredDetails

_REFERENCE_BYTES = 2**17  # a rough size, which does not grow with the rows

# So that a run of previews loads a version's scorer, sample and columns once.
_cache = LruCache(max_bytes=32 * MEGABYTE)


class VersionValidationData:
    """A stored version and the rows to validate it on: the service's implementation of `ValidationData`.

    With no `dataset`, those are the version's out-of-fold predictions, with the columns of its training dataset if
    this instance has that. `target` defaults to the version's. `at` points to where a request names the dataset, or
    could. Data is loaded as it is asked for, so `session` must still be open then.
    """

    def __init__(
        self,
        session: Session,
        version_row: VersionRow,
        dataset: str | None = None,
        *,
        target: str | None = None,
        at: str = "/dataset",
    ) -> None:
        self._session = session
        self._dataset_pointer = at
        self.version_row = version_row
        self.version = describe_version(version_row)

        self._training_dataset = None if version_row.dataset is None else find_dataset(session, version_row.dataset)
        self.dataset = self._training_dataset if dataset is None else find_dataset(session, dataset, at=at)
        self.target = target or self.version.settings.target

        self.classes = tuple(self.version.classes)
        self.training_priors = np.array(list(self.version.training_priors.values()))
        self.default_priors = self.training_priors
        if self.version.settings.prior is not None:
            self.default_priors = class_priors(self.version.settings.prior, self.classes, self.training_priors)

        self._columns = [] if self.dataset is None else column_names(self.dataset)
        self._feature_names = [feature.name for feature in self.version.features]
        features_and_target = [*self._feature_names, self.target or ""]
        other_columns = [name for name in self._columns if find_column(name, features_and_target) is None]
        self.column_names = [*self._feature_names, *other_columns]

    def scorer(self) -> Scorer:
        return _cache.get(
            self.version_row.digest,
            load=lambda: Scorer(load_model(self._session, self.version_row)),
            size_of=lambda scorer: scorer.size_bytes,
        )

    def feature(self, name: str) -> Feature:
        """How a column is encoded: as the model does if it is a feature, and else going by the dataset's values."""
        if name not in self._feature_names:
            return infer_feature(name, self._load_columns([name]))
        feature = self.scorer().features[self._feature_names.index(name)]
        if feature.type != "text":
            return feature
        # A policy compares a text whole, as a category.
        categories = infer_feature(name, self._load_columns([name])).categories if self.has_columns([name]) else ()
        return Feature(name, "category", categories, notation=feature.notation)

    def has_columns(self, names: Collection[str]) -> bool:
        return all(find_column(name, self._columns) for name in names)

    def sample(self, names: Collection[str] = ()) -> Sample:
        """The held-out rows with the version's scores, and with these columns of the dataset."""
        dataset_id = None if self.dataset is None else self.dataset.blob_id
        can_remove_leaks = self._find_training_table() is not None
        key = (self.version_row.id, dataset_id, self.target, can_remove_leaks)
        sample = _cache.get(key, load=self._load_sample, size_of=_sample_bytes)
        if not names:
            return sample
        return replace(sample, table=self._load_columns(names))

    def reference(self) -> ReferenceDistribution:
        """The distribution of the version's out-of-fold scores, which live traffic is compared with."""
        return _cache.get(
            (self.version_row.id, "reference"),
            load=lambda: ReferenceDistribution.from_out_of_fold(load_out_of_fold(self._session, self.version_row)),
            size_of=lambda _: _REFERENCE_BYTES,
        )

    def unlabelled_logits(self) -> Floats:
        """The version's logits for the rows of the dataset, which need have no labels."""
        if self.dataset is None or self._is_training_table(self.dataset):
            return self.sample().logits
        scorer = self.scorer()
        return scorer.logits(encode_dataset_with_readers(self._load_columns(self._feature_names), scorer.readers))

    def draw_encoded_rows(self, max_rows: int) -> Floats | None:
        """A fixed random sample of the dataset, encoded. None if there is no dataset with the features."""
        if self.dataset is None or not self.has_columns(self._feature_names):
            return None
        table = self._load_columns(self._feature_names)
        indices = np.random.default_rng(0).choice(table.rows, min(max_rows, table.rows), replace=False)
        drawn = table.take(indices)
        return encode_dataset_with_readers(drawn, self.scorer().readers)

    def without_leaks(self, sample: Sample, table: Table) -> Sample:
        """`sample`, the version's own scores of `table`, corrected for any rows that the version was fitted on."""
        out_of_fold = load_out_of_fold(self._session, self.version_row)
        training_dataset = self._find_training_table()
        if training_dataset is not None:
            training_table = self._load_cached(training_dataset, self._feature_names)
            sample = remove_leaks(sample, self.scorer(), table, training_table, out_of_fold)
        sample.check_classes(self.classes)
        return replace(sample, warnings=find_leak_warnings(sample, out_of_fold))

    def _find_training_table(self) -> DatasetRow | None:
        """The dataset that the version was fitted on, which may have been uploaded since the version was imported."""
        return self._training_dataset or find_fitted_dataset(self._session, self._stored_details())

    def _stored_details(self) -> StoredDetails:
        return StoredDetails.model_validate(self.version_row.details)

    def _is_training_table(self, dataset: DatasetRow) -> bool:
        """Whether the version was fitted on this table. Raises if so, and it has no out-of-fold scores of its rows."""
        details = self._stored_details()
        if dataset.digest != details.fitted_on:
            return False
        if not details.has_out_of_fold_rows_in(dataset.digest):
            raise InvalidInput(
                "dataset_required",
                f"The version was fitted on {quote(dataset.name)}, and would look too good there.",
                remedy="Name other rows.",
                parts={"dataset": dataset.name},
                at=self._dataset_pointer,
            )
        return True

    def _load_columns(self, names: Collection[str]) -> Table:
        """These columns of the dataset. If it lacks any, the error asks for another dataset."""
        if self.dataset is not None and self.has_columns(names):
            return self._load_cached(self.dataset, names)
        missing = [name for name in names if not self.has_columns([name])]
        if self.dataset is self._training_dataset:
            cause = f"The version's held-out rows lack {quote_all(missing)}."
        else:
            cause = f"The dataset lacks {quote_all(missing)}."
        option = self._dataset_pointer.removeprefix("/")
        raise InvalidInput(
            "dataset_required",
            cause,
            remedy=f"Name a labelled dataset that has that in {quote(option)}.",
            parts={"columns": names_as_part(missing), "option": option},
            at=self._dataset_pointer,
        )

    def _load_cached(self, dataset: DatasetRow, names: Collection[str]) -> Table:
        columns = frozenset(column_named(name, column_names(dataset), at=self._dataset_pointer) for name in names)
        return _cache.get(
            (dataset.blob_id, columns),
            load=lambda: load_table(self._session, dataset, only=columns),
            size_of=_table_bytes,
        )

    def _load_sample(self) -> Sample:
        """The out-of-fold predictions if they are for this dataset and target, and else the dataset, scored."""
        if self.dataset is None:
            return build_out_of_fold_sample(load_out_of_fold(self._session, self.version_row))
        if not self._is_training_table(self.dataset) or self.target != self.version.settings.target:
            return self._score_dataset()
        out_of_fold = load_out_of_fold(self._session, self.version_row)
        if out_of_fold.rows[-1] >= self.dataset.details["rows"]:
            raise InvalidInput(
                "invalid_model", "The version's evidence does not fit its dataset.", remedy="Import it again."
            )
        return build_out_of_fold_sample(out_of_fold)

    def _score_dataset(self) -> Sample:
        target = column_named(self.target or "", self._columns, at="/target")
        weight = self._find_optional_column(self.version.settings.weight) or find_decision_weight(self._columns)
        chosen = self._find_optional_column(self.version.settings.chosen)
        chosen_from = self._find_optional_column(CHOSEN_FROM)
        optional_columns = [name for name in (weight, chosen, chosen_from) if name]
        table = self._load_columns([*self._feature_names, target, *optional_columns])

        sample = score_labelled_table(self.scorer(), self.classes, table, target=target, weight=weight)
        is_chosen = mark_chosen_rows(table, chosen)[sample.rows]
        sample = sample.take(~is_chosen)  # rows that were picked for labelling are no natural sample
        sample.check_classes(self.classes)
        return self.without_leaks(sample, table)

    def _find_optional_column(self, name: str | None) -> str | None:
        if not name:
            return None
        return find_column(name, self._columns)


def load_common_samples(
    session: Session,
    rows: Sequence[VersionRow],
    dataset: str | None,
    *,
    target: str | None,
    column_names: Collection[str] = (),
) -> list[Sample]:
    """A sample for each version in `rows`, all of the same rows, and none scored by a model that was fitted on it.

    `dataset` and `target` default to the first version's. `names` are the columns to load with each sample.
    """
    if dataset is None and len({row.id for row in rows}) > 1:
        if any(row.dataset is None for row in rows):
            raise InvalidInput(
                "dataset_required",
                "A version is recalibrated, or was imported without its table.",
                remedy='Name new labelled rows in "dataset".',
                parts={"option": "dataset"},
                at="/dataset",
            )
        dataset = rows[0].dataset
        target = target or describe_version(rows[0]).settings.target
    samples = [VersionValidationData(session, row, dataset, target=target).sample(column_names) for row in rows]
    return keep_common_rows(samples)


def _sample_bytes(sample: Sample) -> int:
    return sample.logits.nbytes + 3 * sample.rows.nbytes  # the labels and the weights are as large as the row numbers


def _table_bytes(table: Table) -> float:
    return sum(column.estimated_size() for column in table.columns.values())
