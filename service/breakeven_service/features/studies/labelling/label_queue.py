"""The job that picks the rows of a dataset, the pool, whose labels would be worth most to a policy."""

from dataclasses import asdict, dataclass, replace

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput, Notice, clip, quote, quote_all, warning_fields
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.model.scorer import Scorer
from breakeven.scoring.pipeline import Decider
from breakeven.studies.labelling.answers import find_picked_rows, mark_prefix
from breakeven.studies.labelling.shapes import Pick
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.features.datasets.job_dataset import LoadedDataset, load_job_dataset
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.outcomes.past_decisions import policy_field_types
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.studies.labelling.checks import check_rows_exist
from breakeven_service.features.studies.labelling.records import read_records
from breakeven_service.features.studies.labelling.schemas import Queue, QueueItem, QueueRequest
from breakeven_service.features.versions.errors import names_as_part
from breakeven_service.features.versions.operations import describe_version, load_model, load_out_of_fold
from breakeven_service.features.versions.schemas import Version
from breakeven_service.features.versions.training_record import TrainingRecord
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob

_CHANCE_AUC = 0.5


@dataclass(frozen=True)
class _LoadedPolicy:
    """The revision that the rows are picked for, with what is needed of its version.

    `training_table` is None if this instance does not have the version's dataset. `calibration_counts` are the rows
    of each class that the version was calibrated on. `pool_history` has the pool's history features, if there are any.
    """

    decider: Decider
    version: Version
    training_table: Table | None
    calibration_counts: Ints
    pool_history: Table

    @property
    def target(self) -> str:
        return self.version.settings.target or ""


def validate_label_queue(session: Session, request: QueueRequest, *, name: str) -> NewJob:
    """Checks that the pool has every column that the policy reads. The job keeps to the revision that is live now."""
    revision = find_revision(session, name)
    pool = find_dataset(session, request.dataset, at="/dataset")
    live = RevisionContent.from_row(session, revision)

    features = [feature.name for feature in describe_version(live.version).features]
    needed = dict.fromkeys([*features, *policy_field_types(live)])  # each once, in order
    columns = column_names(pool)
    missing = [column for column in needed if find_column(column, columns) is None]
    if missing:
        raise InvalidInput(
            "absent_feature",
            f"The dataset lacks {quote_all(missing)}, which the policy reads.",
            remedy="Add each, with empty cells if need be.",
            parts={"columns": names_as_part(missing)},
            at="/dataset",
        )
    check_rows_exist(request.skip, pool, field="skip")
    return NewJob({"policy": name, "revision": revision.number, **request.model_dump()}, dataset=pool)


def run_label_queue(context: JobContext) -> None:
    context.report_progress(0.0, "reading the dataset")
    request = QueueRequest.from_stored(context.job.request)
    deadline = Deadline(request.budget_seconds, context.report_progress)
    policy_name = context.job.request["policy"]
    revision = context.job.request["revision"]
    with context.database.read() as session:
        policy = _load_policy(session, policy_name, revision, pool=request.dataset)
    pool = load_job_dataset(context)
    table = replace(pool.table, columns=pool.table.columns | policy.pool_history.columns)

    candidates, candidate_warnings = _find_candidates(pool, policy, skip=request.skip)
    picks, pick_warnings = _pick_rows(table, candidates, policy, request, deadline)
    confident, model_warnings = _judge_model(policy)

    read_columns = [reader.feature.name for reader in policy.decider.readers]
    records = read_records(table, [pick.row for pick in picks], preferred=read_columns, hidden=policy.target)
    queue = Queue(
        policy=policy_name,
        revision=revision,
        dataset=request.dataset,
        target=policy.version.settings.target,
        classes=policy.version.classes,
        confident=confident,
        items=[QueueItem(**asdict(pick), record=record) for pick, record in zip(picks, records, strict=True)],
        **warning_fields([*candidate_warnings, *pick_warnings, *model_warnings, *policy.pool_history.warnings]),
    )
    context.succeed(queue.model_dump(mode="json"))


LABEL_QUEUE = JobKind(
    name="label-queue",
    path="/v1/policies/{name}/label-queue",
    request=JsonBody(QueueRequest),
    result=Queue,
    validate=validate_label_queue,
    run=run_label_queue,
    tag="labelling",
    operation="label_queue",
    description="The rows of a dataset whose labels are worth most: near the policy's cut, and unlike each other.",
)


def _load_policy(session: Session, name: str, number: int, *, pool: str) -> _LoadedPolicy:
    revision = RevisionContent.from_row(session, find_revision(session, name, number))
    training_table = None
    if revision.version.dataset is not None:
        training_table = load_table(session, find_dataset(session, revision.version.dataset))
    record = TrainingRecord(session, revision.version)
    pool_history = Table({})
    if record.history is not None:
        pool_history = record.history.add_columns_of(find_dataset(session, pool), pool_history)
        if record.dataset is not None and training_table is not None:
            training_table = record.history.add_columns_of(record.dataset, training_table)
    return _LoadedPolicy(
        decider=Decider(Scorer(load_model(session, revision.version)), revision.compiled_policy),
        version=describe_version(revision.version),
        training_table=training_table,
        calibration_counts=np.bincount(load_out_of_fold(session, revision.version).labels),
        pool_history=pool_history,
    )


def _find_candidates(pool: LoadedDataset, policy: _LoadedPolicy, *, skip: list[int]) -> tuple[Ints, list[Notice]]:
    """The pool's rows that may be proposed, and warnings.

    Those have no label, are not in `skip`, and were not chosen into the version's training table. If every row has a
    label, the labels are disregarded.
    """
    warnings = []
    has_label = _has_label(pool.table, policy.target)
    if has_label.all():
        is_candidate = np.ones(pool.table.rows, np.bool_)
        warnings.append(
            Notice(
                "labels_ignored",
                f"Every row has a {quote(policy.target)} already, which was not looked at.",
                parts={"column": policy.target},
            )
        )
    else:
        is_candidate = ~has_label
    is_candidate[skip] = False
    if policy.training_table is not None:
        is_candidate &= ~find_picked_rows(policy.training_table, mark_prefix(pool.digest), pool.table.rows)
    return np.flatnonzero(is_candidate), warnings


def _pick_rows(
    pool: Table, candidates: Ints, policy: _LoadedPolicy, request: QueueRequest, deadline: Deadline
) -> tuple[list[Pick], list[Notice]]:
    """The most valuable of `candidates`, numbered as in the pool, and warnings."""
    from breakeven.studies.labelling.queue import label_queue

    labelled_rows = _encode_labelled_rows(policy)
    picks: list[Pick] = []
    warnings: list[Notice] = []
    if len(candidates) > 0:
        candidate_rows = encode_dataset_with_readers(pool, policy.decider.readers)[candidates]
        picks, warnings = label_queue(
            policy.decider, candidate_rows, labelled_rows, size=request.size, seed=request.seed, deadline=deadline
        )
    if len(candidates) < request.size:
        warnings.append(
            Notice(
                "few_rows_left", f"Only {len(candidates):,} rows are left to label.", parts={"rows": len(candidates)}
            )
        )
    # The library numbers its picks among the candidates.
    return [replace(pick, row=int(candidates[pick.row])) for pick in picks], warnings


def _encode_labelled_rows(policy: _LoadedPolicy) -> Floats:
    """The rows that the version has learned from, as (rows, features). There are none if its table is not here."""
    if policy.training_table is None:
        return np.empty((0, len(policy.decider.scorer.features)))
    rows = encode_dataset_with_readers(policy.training_table, policy.decider.scorer.readers)
    return rows[_has_label(policy.training_table, policy.target)]


def _has_label(table: Table, target: str) -> Flags:
    """A mask of the rows that have a value in the column `target`, which the table may lack."""
    column = find_column(target, table.columns)
    if column is None:
        return np.zeros(table.rows, np.bool_)
    return table.columns[column].is_not_null().to_numpy()


def _judge_model(policy: _LoadedPolicy) -> tuple[bool, list[Notice]]:
    """Whether the version is clearly better than chance, and a warning if random rows should be labelled."""
    from breakeven.studies.labelling.queue import ENOUGH_NATURAL_ROWS, beats_chance

    version = policy.version
    lowest_auc, _highest_auc = version.metric_intervals.get("auc", (_CHANCE_AUC, 1.0))
    if not beats_chance(version.metrics["auc"], lowest_auc):
        return False, [
            Notice(
                "no_better_than_chance",
                "The model may be no better than chance, so its cut says little.",
                remedy="Label random rows first.",
            )
        ]
    fewest_rows = policy.calibration_counts.min()
    if fewest_rows < ENOUGH_NATURAL_ROWS:
        rarest_class = version.classes[policy.calibration_counts.argmin()]
        return True, [
            Notice(
                "few_natural_rows",
                f"The model was calibrated on only {fewest_rows} rows of {quote(rarest_class)}, and chosen rows "
                "cannot add to those.",
                remedy=f"Label random rows too, until there are {ENOUGH_NATURAL_ROWS}.",
                parts={"rows": int(fewest_rows), "class": clip(rarest_class)},
            )
        ]
    return True, []
