"""A version with labelled rows that it was not fitted on: its own out-of-fold predictions, or another dataset."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
from msgspec import structs
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven.decision.priors import class_priors
from breakeven.decision_log.bookkeeping import find_decision_weight
from breakeven.errors import InvalidInput, Notice, quote, quote_all
from breakeven.evaluation.exposure import Exposure
from breakeven.evaluation.held_out import build_labelled_sample, build_out_of_fold_sample
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.selection import SelectedRows, select_rows
from breakeven.model.encode import encode_dataset_with_readers, infer_feature
from breakeven.model.form import Feature
from breakeven.model.scorer import Scorer
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table, column_named
from breakeven.training.labels import mark_chosen_rows
from breakeven.training.options import CHOSEN_FROM
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names, find_dataset
from breakeven_service.features.versions.cached import cache, load_present_columns, load_scorer, selected_rows_bytes
from breakeven_service.features.versions.errors import names_as_part
from breakeven_service.features.versions.operations import describe_version
from breakeven_service.features.versions.training_record import TrainingRecord, list_key_names


class VersionValidationData:
    """A stored version and the rows to validate it on: the service's implementation of `ValidationData`.

    With no `dataset`, those are the version's out-of-fold predictions, with the columns of its training dataset if
    this instance has that. `target` defaults to the version's. `at` points to where a request names the dataset, or
    could. Data is loaded as it is asked for, so `session` must still be open then.

    `has_prior` says whether the policy or the request states a prior. If neither they nor the version's settings do,
    a `dataset` is costed as it is.

    The version's history features count as columns of any dataset that has the time, the keys and the amounts.
    """

    def __init__(
        self,
        session: Session,
        version_row: VersionRow,
        dataset: str | None = None,
        *,
        target: str | None = None,
        at: str = "/dataset",
        has_prior: bool = True,
    ) -> None:
        self._session = session
        self._dataset_pointer = at
        self.version_row = version_row
        self.version = describe_version(version_row)
        self.record = TrainingRecord(session, version_row)
        self._follows_prior = dataset is None or has_prior or self.version.settings.prior is not None

        self._training_dataset = None if version_row.dataset is None else find_dataset(session, version_row.dataset)
        self.dataset = self._training_dataset if dataset is None else find_dataset(session, dataset, at=at)
        self.target = target or self.version.settings.target

        self.classes = tuple(self.version.classes)
        self.training_priors = np.array(list(self.version.training_priors.values()))
        self.default_priors = self.training_priors
        if self.version.settings.prior is not None:
            self.default_priors = class_priors(self.version.settings.prior, self.classes, self.training_priors)

        self._columns = [] if self.dataset is None else column_names(self.dataset)
        self.history_names = [] if self.record.history is None else self.record.history.feature_names
        self._feature_names = [*(feature.name for feature in self.version.features), *self.history_names]
        # Those that the rows must have, and the optional ones that they do have.
        self._features_to_read = [
            feature.name
            for feature in self.version.features
            if not feature.optional or self.has_columns([feature.name])
        ] + self.history_names
        features_and_target = [*self._feature_names, self.target or ""]
        other_columns = [name for name in self._columns if find_column(name, features_and_target) is None]
        self.column_names = [*self._feature_names, *other_columns]

    def scorer(self) -> Scorer:
        return load_scorer(self._session, self.version_row)

    def feature(self, name: str) -> Feature:
        """How a column is encoded: as the model does if it is a feature, and else going by the dataset's values."""
        features = self.scorer().features if name in self._feature_names else ()
        feature = next((feature for feature in features if feature.name == name), None)
        if feature is None:
            return self._infer_feature(name)
        if feature.type != "text":
            return feature
        # A policy compares a text whole, as a category.
        categories = infer_feature(name, self.load_columns([name])).categories if self.has_columns([name]) else ()
        return Feature(name, "category", categories, notation=feature.notation)

    def has_columns(self, names: Collection[str]) -> bool:
        return all(find_column(name, self._columns) for name in self._list_stored_columns(names))

    def sample(self, names: Collection[str] = ()) -> Sample:
        """The held-out rows with the version's scores, and with these columns of the dataset."""
        [sample] = self.select_rows().samples
        table = self.load_columns(names) if names else None
        return replace(sample, table=table, is_real_traffic=not self._follows_prior)

    def select_rows(self) -> SelectedRows:
        """The rows that the version has honest scores for, and how they were chosen."""
        return cache.get(self.cache_key(), load=self._select_rows, size_of=selected_rows_bytes)

    def cache_key(self) -> Hashable:
        """All that the version's exposure to the rows depends on."""
        dataset = None if self.dataset is None else (self.dataset.name, self.dataset.blob_id)
        return self.version_row.id, dataset, self.target, self.record.dataset is not None

    def expose(self, key_names: Collection[str]) -> Exposure:
        """The labelled rows with the version's scores, and what it has seen of them and of these times and entities."""
        keys = load_present_columns(self._session, self.dataset, key_names)
        if not self._are_own_rows():
            left_out = load_present_columns(self._session, self.dataset, self.record.details.left_out)
            return self.record.expose(*self._score_dataset(), keys, key_names, left_out)
        sample = build_out_of_fold_sample(self.record.out_of_fold)
        row_count = int(sample.rows[-1]) + 1 if self.dataset is None else self.dataset.details["rows"]
        if sample.rows[-1] >= row_count:
            raise InvalidInput(
                "invalid_model", "The version's evidence does not fit its dataset.", remedy="Import it again."
            )
        return self.record.expose_own_rows(sample, keys, row_count)

    def unlabelled_logits(self) -> Floats:
        """The version's logits for the rows of the dataset, which need have no labels."""
        if self.dataset is None or self._is_training_table(self.dataset):
            return self.sample().logits
        scorer = self.scorer()
        return scorer.logits(encode_dataset_with_readers(self.load_columns(self._features_to_read), scorer.readers))

    def find_history_warnings(self) -> tuple[Notice, ...]:
        """Why the history features of the dataset's rows may not be those that they had live."""
        if self.record.history is None or self.dataset is None:
            return ()
        return self.record.history.features_of_dataset(self.dataset, self.target).warnings

    def draw_encoded_rows(self, max_rows: int) -> Floats | None:
        """A fixed random sample of the dataset, encoded. None if there is no dataset with the features."""
        if self.dataset is None or not self.has_columns(self._features_to_read):
            return None
        table = self.load_columns(self._features_to_read)
        indices = np.random.default_rng(0).choice(table.rows, min(max_rows, table.rows), replace=False)
        drawn = table.take(indices)
        return encode_dataset_with_readers(drawn, self.scorer().readers)

    def _infer_feature(self, name: str) -> Feature:
        """A column that the model does not read. One that its history reads is known even with no dataset."""
        if name in self._feature_names and self.record.history is not None and not self.has_columns([name]):
            return next(each.feature for each in self.record.history.form.inputs if each.feature.name == name)
        table = self.load_columns([name])
        return structs.replace(infer_feature(column_named(name, table.columns, at=""), table), name=name)

    def _list_stored_columns(self, names: Collection[str]) -> list[str]:
        """The columns that the dataset must have to give these."""
        stored = [name for name in names if name not in self.history_names]
        if self.record.history is not None and len(stored) < len(names):
            stored += self.record.history.input_names
        return list(dict.fromkeys(stored))

    def _are_own_rows(self) -> bool:
        """Whether the version's out-of-fold predictions are for this dataset and target."""
        if self.dataset is None:
            return True
        return self._is_training_table(self.dataset) and self.target == self.version.settings.target

    def _is_training_table(self, dataset: DatasetRow) -> bool:
        """Whether the version was fitted on this table. Raises if so, and it has no out-of-fold scores of its rows."""
        details = self.record.details
        if dataset.digest != details.fitted_on:
            return False
        if not details.has_out_of_fold_rows_in(dataset.digest):
            raise InvalidInput(
                "dataset_required",
                f"Version {self.version_row.number} is a recalibration of a model that was fitted on "
                f"{quote(dataset.name)}, and would look too good there.",
                remedy="Upload labelled rows that it never learned from, and name those.",
                parts={"dataset": dataset.name},
                at=self._dataset_pointer,
            )
        return True

    def load_columns(self, names: Collection[str]) -> Table:
        """These columns of the dataset. If it lacks any, the error asks for another dataset."""
        if self.dataset is not None and self.has_columns(names):
            stored = [name for name in names if name not in self.history_names]
            table = load_present_columns(self._session, self.dataset, stored)
            if self.record.history is None or len(stored) == len(names):
                return table
            features = self.record.history.features_of_dataset(self.dataset, self.target)
            return self.record.history.add_columns(table, names, features.values)
        missing = [name for name in self._list_stored_columns(names) if not self.has_columns([name])]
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

    def _select_rows(self) -> SelectedRows:
        key_names = list_key_names([self.record])
        selected = select_rows(
            [self.expose(key_names)],
            load_present_columns(self._session, self.dataset, key_names),
            source="held_out" if self._are_own_rows() else "dataset",
            dataset=None if self.dataset is None else self.dataset.name,
        )
        selected.samples[0].check_classes(self.classes)
        return selected

    def _score_dataset(self) -> tuple[Sample, Floats]:
        """The dataset's usable rows with the version's own scores, and all its rows encoded."""
        target = column_named(self.target or "", self._columns, at="/target")
        weight = self._find_optional_column(self.version.settings.weight) or find_decision_weight(self._columns)
        chosen = self._find_optional_column(self.version.settings.chosen)
        chosen_from = self._find_optional_column(CHOSEN_FROM)
        optional_columns = [name for name in (weight, chosen, chosen_from) if name]
        table = self.load_columns([*self._features_to_read, target, *optional_columns])

        scorer = self.scorer()
        encoded = encode_dataset_with_readers(table, scorer.readers)
        sample = build_labelled_sample(scorer.logits(encoded), self.classes, table, target=target, weight=weight)
        is_chosen = mark_chosen_rows(table, chosen)[sample.rows]
        sample = sample.take(~is_chosen)  # rows that were picked for labelling are no natural sample
        sample.check_classes(self.classes)
        return replace(sample, warnings=self.find_history_warnings()), encoded

    def _find_optional_column(self, name: str | None) -> str | None:
        if not name:
            return None
        return find_column(name, self._columns)
