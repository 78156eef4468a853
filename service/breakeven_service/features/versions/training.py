"""Asks for a new version: checks all that can be checked without fitting, then queues the job."""

import numpy as np
from sqlalchemy.orm import Session

from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput, pointer, quote
from breakeven.training.catalog.registry import strategy_for
from breakeven.training.options import labels_of
from breakeven_service.db.database import Database
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.versions.operations import newest_versions, version_view
from breakeven_service.features.versions.schemas import TrainingSettings
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job


def request_training(database: Database, name: str, stated: TrainingSettings, *, by: str) -> Job:
    with database.read() as session:
        # A recalibration has no settings of its own to pass on.
        newest = next(
            (row for row in newest_versions(session, name, 100) if row.details["origin"] != "recalibrated"), None
        )
        settings = _inheriting(stated, version_view(newest).settings if newest else TrainingSettings())
        dataset = check_settings(session, settings, needed_for=f"the first version of {quote(name)}")
    with database.write() as session:
        find_dataset(session, dataset, at="/dataset")
        return enqueue(session, "training", {"model": name, "settings": settings.model_dump()}, by=by, dataset=dataset)


def check_settings(session: Session, settings: TrainingSettings, *, needed_for: str) -> str:
    """Answers the dataset's name."""
    if settings.dataset is None or settings.target is None:
        field = "dataset" if settings.dataset is None else "target"
        raise InvalidInput("invalid_input", f"{field} is required for {needed_for}.", at=pointer(field))
    dataset = find_dataset(session, settings.dataset, at="/dataset")
    options = settings.options().named_as_in(column_names(dataset))
    labels = labels_of(load_table(session, dataset, only=options.roles().values()), options)
    strategy_for(options, labels.classes)
    if options.prior is not None:
        class_priors(options.prior, labels.classes, np.ones(len(labels.classes)))
    return dataset.name


def _inheriting(stated: TrainingSettings, earlier: TrainingSettings) -> TrainingSettings:
    inherited = earlier.model_dump()
    if stated.features is not None or stated.ignore is not None:  # two ways to say one thing
        inherited |= {"features": None, "ignore": None}
    if "strategy" in stated.model_fields_set and stated.strategy != earlier.strategy:
        inherited["strategy_options"] = None
    merged = inherited | stated.model_dump(exclude_unset=True)
    return TrainingSettings.model_validate({key: value for key, value in merged.items() if value is not None})
