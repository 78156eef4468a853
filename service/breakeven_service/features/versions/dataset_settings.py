"""How inherited training settings change between an uploaded file and a dataset that was made from decisions."""

from sqlalchemy.orm import Session

from breakeven.decision_log.bookkeeping import find_decision_weight
from breakeven.errors import InvalidInput, quote
from breakeven_service.db.models import DatasetRow
from breakeven_service.features.datasets.operations import column_names, find_dataset
from breakeven_service.features.versions.operations import describe_version, find_newest_versions
from breakeven_service.features.versions.schemas import TrainingSettings

# Among the details of a dataset that was made from decisions: whether those with no outcome were left out, and the id
# of the history that its rows with no `decided_at` came from.
LACKS_DECISIONS = "lacks_decisions"
PAST_OF_HISTORY = "past_of_history"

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


def check_is_whole_stream(dataset: DatasetRow) -> None:
    """Refuses to learn history from a part of a policy's traffic, in which every count would be too low."""
    if dataset.details.get(LACKS_DECISIONS):
        raise InvalidInput(
            "history_needs_every_record",
            f"{quote(dataset.name)} lacks the decisions that have no outcome, and history must count them.",
            remedy='Make the dataset again with "for_history": true, or set history to false.',
            parts={"dataset": dataset.name, "option": "history"},
            at="/history",
        )


def _is_of_decisions(session: Session, dataset: str | None) -> bool:
    row = None if dataset is None else session.get(DatasetRow, dataset)
    return row is not None and find_decision_weight(column_names(row)) is not None
