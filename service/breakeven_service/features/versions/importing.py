"""The job that makes a version of another library's model. A Breakeven export takes the same route, with no job."""

from dataclasses import replace

from sqlalchemy.orm import Session

from breakeven._base.serialisation import GZIP_MAGIC
from breakeven.errors import InvalidInput, pointer
from breakeven.model.importing.columns import reads_by_name
from breakeven.model.importing.options import ImportOptions, parse_empty_cells, parse_missing
from breakeven.model.importing.read import import_model, read_foreign_model
from breakeven.tables.table import Table, column_named
from breakeven.training.options import TrainingOptions
from breakeven_service.db.database import Database
from breakeven_service.features.datasets.job_dataset import load_job_dataset
from breakeven_service.features.versions.exports import store_exported_version
from breakeven_service.features.versions.publishing import describe_fit, publish_version
from breakeven_service.features.versions.schemas import ForeignModelSettings, ImportQuery, TrainingSettings, Version
from breakeven_service.features.versions.training import check_settings
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import FileUpload, JobKind
from breakeven_service.jobs.operations import NewJob


def import_if_export(database: Database, query: ImportQuery, *, name: str, file: bytes, by: str) -> Version | None:
    """Stores a Breakeven export, which needs no calibrating. Returns None for any other file."""
    if not file.startswith(GZIP_MAGIC):
        return None
    needless_options = query.model_dump(exclude={"wait"}, exclude_defaults=True)
    if needless_options:
        option = min(needless_options)
        raise InvalidInput(
            "invalid_input",
            "A Breakeven export is calibrated already.",
            remedy=f"Leave out ?{option}=.",
            parts={"option": option, "file": "export"},
            at=pointer(option),
        )
    return store_exported_version(database, name, file, by=by)


def validate_import(session: Session, query: ImportQuery, *, name: str, file: bytes) -> NewJob:
    """Checks that the file is a model, and that the query names labelled rows to calibrate it on."""
    foreign_model = read_foreign_model(file)
    _import_options(query).check_apply_to(foreign_model)
    own_fields = set(ForeignModelSettings.model_fields)
    settings = TrainingSettings(**query.model_dump(exclude={"wait", *own_fields}, exclude_defaults=True))
    checked = check_settings(session, settings, needed_for=f"calibrating a {foreign_model.library} model")
    request = {"model": name, "settings": settings.model_dump(), **query.model_dump(include=own_fields)}
    return NewJob(request, dataset=checked.dataset, file=file)


def run_import(context: JobContext) -> None:
    """Converts the model to Breakeven's form, and calibrates it on the dataset."""
    from breakeven.training.train import calibrate

    context.report_progress(0.0, "reading the dataset")
    request = context.job.request
    settings = TrainingSettings.model_validate(request["settings"])
    stated = ForeignModelSettings(**{key: request[key] for key in ForeignModelSettings.model_fields if key in request})
    dataset = load_job_dataset(context)
    table = dataset.table
    foreign_model = read_foreign_model(context.read_file())
    options = settings.to_options(dataset.uploaded_at).resolve_columns(table.columns)
    predictions = column_named(stated.predictions, table.columns, at="/predictions") if stated.predictions else None
    import_options = replace(
        _import_options(stated), target=options.target, features=options.features or (), predictions=predictions
    )
    model_names_them = reads_by_name(foreign_model, table.columns)
    candidates = _candidate_features(table, options, predictions, model_names_them=model_names_them)
    imported = import_model(foreign_model, table, candidates, import_options)

    context.report_progress(0.5, "calibrating")
    fitted = calibrate(imported.model, imported.table, options, model_classes=stated.classes)
    fitted.warnings.extend(imported.warnings)
    settings.features = [feature.name for feature in imported.model.features]
    details = describe_fit(fitted, imported.table, settings, origin=foreign_model.library, digest=dataset.digest)
    publish_version(context, fitted.model, fitted.evidence, details)


IMPORT = JobKind(
    name="import",
    path="/v1/models/{name}/imports",
    request=FileUpload(ImportQuery),
    result=Version,
    status=201,
    answer_at_once=import_if_export,
    validate=validate_import,
    run=run_import,
    tag="models",
    operation="import_version",
    description="The body is a Breakeven export, a LightGBM text model or an XGBoost JSON model.",
)


def _import_options(stated: ForeignModelSettings) -> ImportOptions:
    """The settings as the library takes them, but for those that have to be looked up in the dataset."""
    return ImportOptions(
        missing=parse_missing(stated.missing),
        iterations=stated.iterations,
        category_columns=tuple(stated.category_columns),
        empty_cells=parse_empty_cells(stated.empty_cells),
    )


def _candidate_features(
    table: Table, options: TrainingOptions, predictions: str | None, *, model_names_them: bool
) -> list[str]:
    """The columns that the model may read: the stated features in their order, or else the usable ones in theirs."""
    if options.features:
        return list(options.features)
    # A model that names its features may read the group or time column too.
    usable = (
        table.columns.keys() - {options.target} if model_names_them else set(options.candidate_columns(table.columns))
    )
    return [name for name in table.columns if name in usable and name != predictions]
