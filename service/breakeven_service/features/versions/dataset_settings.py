"""How inherited training settings change between an uploaded file and a dataset that was made from decisions."""

from sqlalchemy.orm import Session

from breakeven.decision_log.bookkeeping import find_decision_weight
from breakeven_service.db.models import DatasetRow
from breakeven_service.features.datasets.operations import column_names, find_dataset
from breakeven_service.features.versions.operations import describe_version, find_newest_versions
from breakeven_service.features.versions.schemas import TrainingSettings

_VERSIONS_SEARCHED = 100
# These describe a file, and not how to learn from it.
_FILE_SETTINGS = {"features", "ignore", "prior", "group", "time", "weight", "chosen"}


def suit_to_dataset(session: Session, model: str, earlier: TrainingSettings, dataset: str | None) -> TrainingSettings:
    """The `earlier` settings of a model, as a version that is trained on `dataset` inherits them.

    A dataset made from decisions brings settings of its own. An upload that follows it gets back those of the last
    upload, so that a column which was ignored there does not become a feature for having been absent in between.
    """
    if dataset is None or dataset == earlier.dataset:
        return earlier
    own_settings = find_dataset(session, dataset, at="/dataset").details.get("settings")
    if own_settings is not None:
        return TrainingSettings.model_validate(earlier.model_dump() | own_settings)
    if _is_of_decisions(session, earlier.dataset) and not _is_of_decisions(session, dataset):
        for row in find_newest_versions(session, model, _VERSIONS_SEARCHED):
            if row.dataset is not None and not _is_of_decisions(session, row.dataset):
                return earlier.model_copy(update=describe_version(row).settings.model_dump(include=_FILE_SETTINGS))
    return earlier


def _is_of_decisions(session: Session, dataset: str | None) -> bool:
    row = None if dataset is None else session.get(DatasetRow, dataset)
    return row is not None and find_decision_weight(column_names(row)) is not None
