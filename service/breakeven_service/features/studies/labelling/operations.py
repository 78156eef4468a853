"""Makes a new dataset of the labels that were given to some rows of another, the pool."""

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, pointer
from breakeven.studies.labelling.answers import append_labelled_rows, fill_in_labels, mark_prefix
from breakeven.tables.labels import class_index
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table, column_named
from breakeven.training.options import CHOSEN_FROM
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table, store_dataset
from breakeven_service.features.datasets.parsing import ParsedUpload
from breakeven_service.features.datasets.schemas import Dataset
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.studies.labelling.checks import check_rows_exist, find_live_policy
from breakeven_service.features.studies.labelling.schemas import Answer, LabelsRequest
from breakeven_service.features.versions.operations import describe_version
from breakeven_service.features.versions.training_record import TrainingRecord

_SAME_PRIOR_LOG_RATIO = 0.25  # two priors count as the same if the log of their ratio is within this


def store_labelled_dataset(
    database: Database, pool_name: str, request: LabelsRequest, *, by: str
) -> tuple[Dataset, bool]:
    """Stores the dataset that the labels make, and returns it with whether it is new."""
    if all(answer.label is None for answer in request.labels):
        raise InvalidInput(
            "invalid_input", "No row has a label.", remedy='Give some, as in {"row": 7, "label": 1}.', at="/labels"
        )
    with database.read() as session:
        pool = find_dataset(session, pool_name)
        check_rows_exist([answer.row for answer in request.labels], pool, field="labels")
        policy = None if request.policy is None else find_live_policy(session, request.policy)
        table = _build_labelled_table(session, pool, request, policy)
    if policy is not None and request.chosen:
        table.warnings.extend(_prior_warnings(policy))
    return store_dataset(database, request.name, ParsedUpload.of(table), by=by)


def _build_labelled_table(
    session: Session, pool: DatasetRow, request: LabelsRequest, policy: RevisionContent | None
) -> Table:
    """The base dataset with the pool's labelled rows added; or, if the pool is the base, with its labels filled in."""
    base = find_dataset(session, _choose_base_name(pool, request, policy), at="/add_to")
    target = _choose_target(request, policy)
    labels = _labels_by_row(request.labels, policy)
    source = mark_prefix(pool.digest) if request.chosen else None  # with a source, the rows are marked as chosen

    pool_table = load_table(session, pool)
    if policy is not None:
        pool_table = _fill_in_weights(pool_table, describe_version(policy.version).settings.weight)
    if base.digest == pool.digest:
        return fill_in_labels(pool_table, labels, target=target, source=source)
    target = column_named(target, column_names(base), at="/target")
    base_table = load_table(session, base)
    history = None if policy is None else TrainingRecord(session, policy.version).history
    if history is None:
        return append_labelled_rows(base_table, pool_table, labels, target=target, source=source)

    # A labelled row's history is made of the pool's other rows, so each of those must be there too, once.
    copies, originals = history.match_rows(base, pool)
    is_answered = np.isin(copies, list(labels))
    kept = np.delete(np.arange(base_table.rows), originals[is_answered])
    unlabelled = np.delete(np.arange(pool_table.rows), [*copies, *labels]).tolist()
    return append_labelled_rows(
        base_table.take(kept), pool_table, labels, target=target, source=source, unlabelled=unlabelled
    )


def _choose_base_name(pool: DatasetRow, request: LabelsRequest, policy: RevisionContent | None) -> str:
    """The name of the dataset that the labels join."""
    if request.add_to is not None:
        return request.add_to
    if policy is not None and policy.version.dataset is not None:
        return policy.version.dataset
    return pool.name


def _choose_target(request: LabelsRequest, policy: RevisionContent | None) -> str:
    """The column for the labels. It cannot be the reserved one that marks chosen rows."""
    target = request.target
    if target is None and policy is not None:
        target = describe_version(policy.version).settings.target
    if not target or find_column(target, [CHOSEN_FROM]):
        raise InvalidInput(
            "invalid_input",
            "Name the column for the labels in target, or a policy.",
            parts={"option": "target"},
            at="/target",
        )
    return target


def _labels_by_row(answers: list[Answer], policy: RevisionContent | None) -> dict[int, str]:
    """The answers that have a label. With a policy, each must be one of its classes, and is spelled as that is."""
    labels = {}
    for index, answer in enumerate(answers):
        if answer.label is None:
            continue
        label = answer.label
        if policy is not None:
            classes = policy.compiled_policy.classes
            label = classes[class_index(label, classes, at=pointer("labels", index, "label"))]
        labels[answer.row] = label
    return labels


def _fill_in_weights(table: Table, weight_column: str | None) -> Table:
    """Gives a weight of 1 to each row that has none, since a new row stands for itself."""
    if weight_column is None:
        return table
    name = find_column(weight_column, table.columns)
    if name is None:
        return Table(
            table.columns | {weight_column: pl.Series(np.ones(table.rows))},
            notations=table.notations,
            string_types=table.string_types,
        )
    weights = table.columns[name]
    if weights.dtype == pl.Float64:
        weights = weights.fill_null(1.0)
    return Table(table.columns | {name: weights}, notations=table.notations, string_types=table.string_types)


def _prior_warnings(policy: RevisionContent) -> list[Notice]:
    """A warning if the policy's prior is far from its version's, so that new rows may not be like the older ones."""
    version = describe_version(policy.version)
    policy_prior = policy.compiled_policy.priors[-1]
    version_prior = version.settings.prior or version.training_prior
    if isinstance(version_prior, dict) or abs(np.log(policy_prior / version_prior)) < _SAME_PRIOR_LOG_RATIO:
        return []
    return [
        Notice(
            "prior_differs",
            f"The policy's prior is {policy_prior:.3g}, and its version's {version_prior:.3g}.",
            remedy=f'If the new rows come from where the policy is deployed, train with "prior": {policy_prior:.3g}, '
            "so that they agree with the older rows.",
            parts={"prior": float(policy_prior), "version_prior": float(version_prior)},
        )
    ]
