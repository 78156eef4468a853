"""Every kind of job. The app builds a route from each, and a job's process finds its work here."""

from breakeven_service.features.recalibration.job import RECALIBRATION
from breakeven_service.features.studies.comparisons.job import COMPARISON, TRAINING_FROM_COMPARISON
from breakeven_service.features.studies.labelling.discovery import DISCOVERY
from breakeven_service.features.studies.labelling.label_queue import LABEL_QUEUE
from breakeven_service.features.studies.labelling.learning_curves import LEARNING_CURVES
from breakeven_service.features.studies.rare.associations import ASSOCIATIONS
from breakeven_service.features.studies.rare.rare_cases import RARE_CASES
from breakeven_service.features.versions.importing import IMPORT
from breakeven_service.features.versions.training import TRAINING
from breakeven_service.jobs.kind import JobKind

JOB_KINDS = [
    TRAINING,
    IMPORT,
    RECALIBRATION,
    COMPARISON,
    TRAINING_FROM_COMPARISON,
    RARE_CASES,
    ASSOCIATIONS,
    LABEL_QUEUE,
    DISCOVERY,
    LEARNING_CURVES,
]


def find_kind(name: str) -> JobKind:
    """The kind that runs the jobs stored under `name`. Entries share a name only if they share their `run`."""
    for kind in JOB_KINDS:
        if kind.name == name:
            return kind
    raise KeyError(name)
