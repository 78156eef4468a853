"""A version with labelled rows that it was not fitted on: its own evidence, or a dataset."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.evaluation.held_out import leak_warnings, sample_of_out_of_fold, sample_of_table, without_leaks
from breakeven.evaluation.sample import Sample, on_common_rows
from breakeven.model.encode import feature_of, rows_read_by
from breakeven.model.form import Feature
from breakeven.model.scorer import Scorer
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table, column_named
from breakeven.traffic.reference import Reference
from breakeven.training.options import CHOSEN_FROM, chosen_in
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.versions.operations import load_evidence, load_model, version_view
from breakeven_service.features.versions.schemas import StoredDetails

T = TypeVar("T")


class _Recent:
    """The last few things loaded, so that a run of previews loads them once. Keys are ids that are never reused."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, load: Callable[[], T], size_of: Callable[[T], float]) -> T:
        with self._lock:
            item = self._items.pop(key, None)
        value: T = load() if item is None else item[0]
        with self._lock:
            self._items[key] = value, int(size_of(value))
            while self._counted_bytes() > self._max_bytes:
                self._items.popitem(last=False)
        return value

    def _counted_bytes(self) -> int:
        """The largest is let off, up to a point, or a million rows of evidence would be loaded for every preview."""
        sizes = [size for _, size in self._items.values()]
        return sum(sizes) - min(max(sizes, default=0), 4 * self._max_bytes)


_recent = _Recent(max_bytes=32 * 2**20)


class VersionValidationData:
    """A `policy.terms.Basis`. `at` points to where a request names `dataset`, or could."""

    def __init__(
        self,
        session: Session,
        row: VersionRow,
        dataset: str | None = None,
        *,
        target: str | None = None,
        at: str = "/dataset",
    ) -> None:
        self._session, self._at = session, at
        self.row, self.version = row, version_view(row)
        self._own = None if row.dataset is None else find_dataset(session, row.dataset)
        self.dataset = self._own if dataset is None else find_dataset(session, dataset, at=at)
        self.target = target or self.version.settings.target
        self.classes = tuple(self.version.classes)
        self.training_priors = self.default_priors = np.array(list(self.version.training_priors.values()))
        if (prior := self.version.settings.prior) is not None:
            self.default_priors = class_priors(prior, self.classes, self.training_priors)
        self._columns = [] if self.dataset is None else column_names(self.dataset)
        self._features = [feature.name for feature in self.version.features]
        others = (name for name in self._columns if find_column(name, [*self._features, self.target or ""]) is None)
        self.names = [*self._features, *others]

    def scorer(self) -> Scorer:
        return _recent.get(
            self.row.digest, lambda: Scorer(load_model(self._session, self.row)), lambda each: each.size_bytes
        )

    def feature(self, name: str) -> Feature:
        if name in self._features:
            return self.scorer().features[self._features.index(name)]
        return feature_of(name, self._table([name]))

    def has_columns(self, names: Collection[str]) -> bool:
        return all(find_column(name, self._columns) for name in names)

    def sample(self, names: Collection[str] = ()) -> Sample:
        key = (self.row.id, self.dataset and self.dataset.blob_id, self.target)
        sample = _recent.get(key, self._held_out, lambda each: each.logits.nbytes + 3 * each.rows.nbytes)
        return replace(sample, table=self._table(names)) if names else sample

    def reference(self) -> Reference:
        return _recent.get(
            (self.row.id, Reference), lambda: Reference.of(load_evidence(self._session, self.row)), lambda _: 2**17
        )

    def unlabelled_logits(self) -> Floats:
        """Of the dataset, which need have no labels."""
        if self.dataset is None or self._is_evidence(self.dataset):
            return self.sample().logits
        return self.scorer().logits(rows_read_by(self._table(self._features), self.scorer().readers))

    def some_rows(self, most: int) -> Floats | None:
        """A fixed random sample of the dataset, encoded. None where no dataset has the features."""
        if self.dataset is None or not self.has_columns(self._features):
            return None
        table = self._table(self._features)
        places = np.random.default_rng(0).choice(table.rows, min(most, table.rows), replace=False)
        some = Table({name: column[places] for name, column in table.columns.items()})
        return rows_read_by(some, self.scorer().readers)

    def without_leaks(self, sample: Sample, table: Table) -> Sample:
        """`sample` is the version's own scores of `table`, which may repeat rows that it was fitted on."""
        evidence, own = load_evidence(self._session, self.row), self._own
        if own is None:  # it may have been uploaded since the version was imported
            same = self._session.scalar(
                select(DatasetRow).where(DatasetRow.digest == self.row.details["fitted_on"]).limit(1)
            )
            own = same if same is not None and self.version.origin != "recalibrated" else None
        if own is not None:
            sample = without_leaks(sample, self.scorer(), table, self._load(own, self._features), evidence)
        sample.check_classes(self.classes)
        return replace(sample, warnings=leak_warnings(sample, evidence))

    def _is_evidence(self, dataset: DatasetRow) -> bool:
        details = StoredDetails.model_validate(self.row.details)
        if dataset.digest == details.fitted_on and not details.has_evidence_in(dataset.digest):
            detail = f"The version was fitted on {quote(dataset.name)}, and would look too good there. Name other rows."
            raise InvalidInput("dataset_required", detail, at=self._at)
        return dataset.digest == details.fitted_on

    def _table(self, names: Collection[str]) -> Table:
        if self.dataset is None or not self.has_columns(names):
            lacking = [name for name in names if not self.has_columns([name])]
            rows = "version's held-out rows lack" if self.dataset is self._own else "dataset lacks"
            raise InvalidInput(
                "dataset_required",
                f"The {rows} {quote_all(lacking)}. Name a labelled dataset that has that in {quote(self._at[1:])}.",
                at=self._at,
            )
        return self._load(self.dataset, names)

    def _load(self, dataset: DatasetRow, names: Collection[str]) -> Table:
        only = frozenset(column_named(name, column_names(dataset), at=self._at) for name in names)
        return _recent.get(
            (dataset.blob_id, only),
            lambda: load_table(self._session, dataset, only=only),
            lambda table: sum(column.estimated_size() for column in table.columns.values()),
        )

    def _held_out(self) -> Sample:
        dataset, settings = self.dataset, self.version.settings
        if dataset is None or (self._is_evidence(dataset) and self.target == settings.target):
            evidence = load_evidence(self._session, self.row)
            if dataset is not None and evidence.rows[-1] >= dataset.details["rows"]:
                raise InvalidInput("invalid_model", "The version's evidence does not fit its dataset. Import it again.")
            return sample_of_out_of_fold(evidence)
        target = column_named(self.target or "", self._columns, at="/target")
        roles = [name and find_column(name, self._columns) for name in (settings.weight, settings.chosen, CHOSEN_FROM)]
        table, scorer = self._table([*self._features, target, *filter(None, roles)]), self.scorer()
        sample = sample_of_table(scorer, self.classes, table, target=target, weight=roles[0])
        sample = sample.take(~chosen_in(table, roles[1])[sample.rows])  # which are no natural sample
        sample.check_classes(self.classes)
        return self.without_leaks(sample, table)


def common_samples(
    session: Session,
    rows: Sequence[VersionRow],
    dataset: str | None,
    *,
    target: str | None,
    names: Collection[str] = (),
) -> list[Sample]:
    """For each version, the same rows, none of which fitted its score. Default: the first version's dataset."""
    if dataset is None and len({row.id for row in rows}) > 1:
        if any(row.dataset is None for row in rows):
            raise InvalidInput(
                "dataset_required",
                'A version is recalibrated, or was imported without its table. Name new labelled rows in "dataset".',
                at="/dataset",
            )
        dataset, target = rows[0].dataset, target or version_view(rows[0]).settings.target
    return on_common_rows([VersionValidationData(session, row, dataset, target=target).sample(names) for row in rows])
