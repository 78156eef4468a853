"""The job that trains a version, and the checks of training settings that other jobs share."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy.orm import Session

from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput, pointer, quote
from breakeven.training.catalog.registry import resolve_strategy
from breakeven.training.history.settings import check_history_columns, resolve_history
from breakeven.training.labels import read_labels
from breakeven.training.monotone.directions import check_directions, resolve_directions
from breakeven_service.db.models import DatasetRow
from breakeven_service.features.datasets.job_dataset import load_job_dataset
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.versions.dataset_settings import check_is_whole_stream, suit_to_dataset
from breakeven_service.features.versions.operations import describe_version, find_newest_versions
from breakeven_service.features.versions.publishing import describe_fit, publish_version
from breakeven_service.features.versions.schemas import RECALIBRATED, TrainingSettings, Version
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob

_VERSIONS_SEARCHED_FOR_SETTINGS = 100


def validate_training(session: Session, request: TrainingSettings, *, name: str) -> NewJob:
    """Completes the settings from the model's earlier versions, and checks them."""
    earlier = suit_to_dataset(session, name, latest_settings(session, name), request.dataset)
    settings = _inherit_settings(request, earlier)
    checked = check_settings(session, settings, needed_for=f"the first version of {quote(name)}")
    return NewJob({"model": name, "settings": settings.model_dump()}, dataset=checked.dataset)


def run_training(context: JobContext) -> None:
    from breakeven.training.train import train

    context.report_progress(0.0, "reading the dataset")
    settings = TrainingSettings.model_validate(context.job.request["settings"])
    dataset = load_job_dataset(context)
    with context.cores() as cores:
        options = settings.to_options(dataset.uploaded_at)
        fitted = train(dataset.table, options, cores=cores, progress=context.report_progress)
    details = describe_fit(fitted, dataset.table, settings, origin="trained", digest=dataset.digest)
    publish_version(context, fitted.model, fitted.evidence, details)


TRAINING = JobKind(
    name="training",
    path="/v1/models/{name}/versions",
    request=JsonBody(TrainingSettings),
    result=Version,
    status=201,
    validate=validate_training,
    run=run_training,
    tag="models",
    operation="train_version",
    description="Fits and calibrates a model on the dataset's natural mix of classes. No live policy changes.",
)


@dataclass(frozen=True)
class LabelledDataset:
    """The dataset that training settings name, and the classes of their target, with the positive one last."""

    dataset: DatasetRow
    classes: tuple[str, ...]


def check_settings(session: Session, settings: TrainingSettings, *, needed_for: str) -> LabelledDataset:
    """Checks training settings against their dataset, as far as that can be done without fitting.

    `needed_for` ends the sentence that asks for a missing dataset or target.
    """
    if settings.dataset is None:
        raise _field_required("dataset", needed_for)
    if settings.target is None:
        raise _field_required("target", needed_for)
    dataset = find_dataset(session, settings.dataset, at="/dataset")

    # Each of these raises if the settings do not suit the dataset.
    options = settings.to_options().resolve_columns(column_names(dataset))
    labels = read_labels(load_table(session, dataset, only=options.roles().values()), options)
    resolve_strategy(options, labels.classes)
    directions = resolve_directions(options, column_names(dataset))
    if directions:
        check_directions(directions, load_table(session, dataset, only=directions), labels)
    history = resolve_history(options, column_names(dataset))
    if history is not None:
        check_is_whole_stream(dataset)
    if history is not None and history.columns:
        check_history_columns(history, load_table(session, dataset, only=history.columns))
    if options.prior is not None:
        class_priors(options.prior, labels.classes, np.ones(len(labels.classes)))
    return LabelledDataset(dataset, labels.classes)


def _field_required(field: str, needed_for: str) -> InvalidInput:
    return InvalidInput(
        "invalid_input", f"{field} is required for {needed_for}.", parts={"option": field}, at=pointer(field)
    )


def latest_settings(session: Session, model: str) -> TrainingSettings:
    """The settings that a new version inherits. A recalibrated version has none of its own to pass on."""
    for row in find_newest_versions(session, model, _VERSIONS_SEARCHED_FOR_SETTINGS):
        if row.details["origin"] != RECALIBRATED:
            return describe_version(row).settings
    return TrainingSettings()


def _inherit_settings(request: TrainingSettings, earlier: TrainingSettings) -> TrainingSettings:
    """`earlier`, changed by what `request` states. A setting that it states as null goes back to its default."""
    inherited = earlier.model_dump()
    if request.features is not None or request.ignore is not None:
        # These are two ways to choose the columns, so stating either replaces both.
        inherited["features"] = None
        inherited["ignore"] = None
    if "strategy" in request.model_fields_set and request.strategy != earlier.strategy:
        inherited["strategy_options"] = None
    if request.dataset not in (None, earlier.dataset):
        inherited["labels_as_of"] = None  # it says when another table was extracted
    merged = inherited | request.model_dump(exclude_unset=True)
    return TrainingSettings.model_validate({key: value for key, value in merged.items() if value is not None})
