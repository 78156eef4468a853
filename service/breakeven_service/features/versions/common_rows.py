"""The labelled rows on which several versions can be compared fairly."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput
from breakeven.evaluation.selection import SelectedRows, select_rows
from breakeven.evaluation.selection_messages import Source
from breakeven.tables.table import Table
from breakeven_service.db.models import VersionRow
from breakeven_service.features.versions.cached import cache, load_present_columns, selected_rows_bytes
from breakeven_service.features.versions.training_record import TrainingRecord, list_key_names
from breakeven_service.features.versions.validation_data import VersionValidationData


class CommonRows(NamedTuple):
    """The same rows as each version scores them. `data` is the first version's, and gives the rows' other columns.

    With `follows_prior` they are no file of the user's but a training table, whose mix of classes is not the real one
    if its version states a prior, or forecasts another for later rows. `other_data` are those of the other versions.
    """

    selected: SelectedRows
    data: VersionValidationData
    follows_prior: bool = False
    other_data: Sequence[VersionValidationData] = ()

    def load_columns(self, names: Collection[str]) -> Table:
        """These columns of the rows' table. A history feature is that of the first version that has it."""
        wanted = list(names)
        columns: dict[str, pl.Series] = {}
        for data in self.other_data:
            own = [name for name in wanted if name in data.history_names and name not in self.data.history_names]
            columns |= data.load_columns(own).columns
            wanted = [name for name in wanted if name not in own]
        table = self.data.load_columns(wanted)
        return replace(table, columns=table.columns | columns)


def load_common_rows(
    session: Session, versions: Sequence[VersionRow], dataset: str | None, *, target: str | None
) -> CommonRows:
    """A sample for each of `versions`, among which one may come twice, from `dataset` or else a table of their own."""
    distinct = list({version.id: version for version in versions}.values())
    if len(distinct) == 1:
        data = VersionValidationData(session, distinct[0], dataset, target=target)
        rows = CommonRows(data.select_rows(), data, follows_prior=dataset is None)
    elif dataset is not None:
        rows = _select(session, distinct, dataset, target, source="dataset")
    else:
        rows = _select_from_own_tables(session, distinct, target)
    sample_by_id = {version.id: sample for version, sample in zip(distinct, rows.selected.samples, strict=True)}
    return rows._replace(selected=rows.selected._replace(samples=[sample_by_id[version.id] for version in versions]))


def _select_from_own_tables(session: Session, versions: list[VersionRow], target: str | None) -> CommonRows:
    """Tries each version's table, until one has the columns and allows a fair comparison."""
    refusals: dict[str, InvalidInput] = {}
    for record in _order_by_preference([TrainingRecord(session, version) for version in versions]):
        if record.dataset is None or record.is_recalibrated or record.dataset.name in refusals:
            continue
        settings = record.details.settings
        try:
            rows = _select(session, versions, record.dataset.name, target or settings.target, source="held_out")
        except InvalidInput as refusal:
            if refusal.code not in ("unfair_comparison", "dataset_required"):
                raise
            refusals[record.dataset.name] = refusal
        else:
            is_first_versions = record.details.fitted_on == rows.data.record.details.fitted_on
            is_as_promised = is_first_versions and rows.selected.selection.is_whole()
            return rows._replace(follows_prior=settings.prior is not None or is_as_promised)
    if refusals:
        raise max(refusals.values(), key=lambda refusal: refusal.code == "unfair_comparison")
    raise InvalidInput(
        "dataset_required",
        "The versions are recalibrated, or were imported without their tables.",
        remedy='Upload labelled rows that no version learned from, and name them in "dataset".',
        parts={"option": "dataset"},
        at="/dataset",
    )


def _order_by_preference(records: list[TrainingRecord]) -> list[TrainingRecord]:
    """The order in which the versions' tables are tried: as given, but for two kinds that come before.

    Scores that were made elsewhere are known not to have seen their own table, and no other. A later version's larger
    table is likely to extend the first one's.
    """
    first = records[0]

    def may_extend_first(record: TrainingRecord) -> bool:
        is_later = record.version_row.created_at > first.version_row.created_at
        return is_later and record.details.rows > first.details.rows

    return sorted(records, key=lambda record: (not record.is_foreign, not may_extend_first(record)))


def _select(
    session: Session, versions: list[VersionRow], dataset: str, target: str | None, *, source: Source
) -> CommonRows:
    sides = [VersionValidationData(session, version, dataset, target=target) for version in versions]

    def select() -> SelectedRows:
        key_names = list_key_names(side.record for side in sides)
        keys = load_present_columns(session, sides[0].dataset, key_names)
        exposures = [side.record.cross_fit_recalibration(side.expose(key_names), keys) for side in sides]
        return select_rows(exposures, keys, source=source, dataset=dataset)

    key = (source, *(side.cache_key() for side in sides))
    return CommonRows(cache.get(key, load=select, size_of=selected_rows_bytes), sides[0], other_data=sides[1:])
