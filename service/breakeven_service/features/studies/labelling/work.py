"""The work of the labelling jobs. Only a job's own process imports this."""

from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np

from breakeven._base.arrays import Flags, Ints
from breakeven._base.deadline import Deadline
from breakeven.errors import quote
from breakeven.model.encode import rows_read_by
from breakeven.model.scorer import Scorer
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.pipeline import Decider
from breakeven.studies.labelling.answers import source_of, taken_from
from breakeven.studies.labelling.curves import Offer, learning_curves
from breakeven.studies.labelling.discovery import Discovery
from breakeven.studies.labelling.queue import ENOUGH_NATURAL_ROWS, beats_chance, label_queue
from breakeven.studies.labelling.shapes import Pick
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.features.datasets.operations import find_dataset, load_table
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.studies.labelling.operations import columns_to_search
from breakeven_service.features.studies.labelling.schemas import (
    Curves,
    Discovered,
    DiscoveryItem,
    DiscoveryRequest,
    Queue,
    QueueItem,
    QueueRequest,
    Record,
    Study,
)
from breakeven_service.features.versions.operations import load_evidence, load_model, version_view
from breakeven_service.features.versions.schemas import TrainingSettings
from breakeven_service.jobs.context import JobContext

S = TypeVar("S", bound=Study)

_MOST_CELLS, _MOST_CHARACTERS = 100_000, 300


def run_label_queue(context: JobContext) -> None:
    request, pace = _request(context, QueueRequest)
    name, number = context.job.request["policy"], context.job.request["revision"]
    with context.database.read() as session:
        live, pool = Draft.of(session, find_revision(session, name, number)), find_dataset(session, request.dataset)
        decider, version = Decider(Scorer(load_model(session, live.version)), live.rule), version_view(live.version)
        table, natural = load_table(session, pool), np.bincount(load_evidence(session, live.version).labels)
        known = load_table(session, find_dataset(session, live.version.dataset)) if live.version.dataset else None
    target, labelled = version.settings.target or "", np.empty((0, len(version.features)))
    is_free, warnings = _unlabelled(table, target)
    is_free[request.skip] = False
    if known is not None:
        is_free &= ~taken_from(known, source_of(pool.digest), table.rows)
        labelled = rows_read_by(known, decider.scorer.readers)[_has_label(known, target)]
    picks, free = list[Pick](), np.flatnonzero(is_free)
    if len(free):
        rows = rows_read_by(table, decider.readers)[free]
        picks, more = label_queue(decider, rows, labelled, size=request.size, seed=request.seed, pace=pace)
        picks, warnings = [replace(pick, row=int(free[pick.row])) for pick in picks], warnings + more
    if len(free) < request.size:
        warnings.append(f"Only {len(free):,} rows are left to label.")
    confident = beats_chance(version.metrics["auc"], version.metric_intervals.get("auc", (0.5, 1))[0])
    first = [reader.feature.name for reader in decider.readers]
    records = _records(table, [pick.row for pick in picks], first=first, without=target)
    queue = Queue(
        policy=name,
        revision=number,
        dataset=request.dataset,
        target=version.settings.target,
        classes=version.classes,
        confident=confident,
        items=[QueueItem(**vars(pick), record=own) for pick, own in zip(picks, records, strict=True)],
        warnings=warnings + _model_warnings(version.classes, natural, confident=confident),
    )
    context.succeed(queue.model_dump(mode="json"))


def run_discovery(context: JobContext) -> None:
    request, pace = _request(context, DiscoveryRequest)
    table = _table(context)
    discovery = Discovery(table, columns_to_search(request, list(table.columns)), pace)
    answers = {each.row: each.label for each in sorted(request.labelled or (), key=lambda each: each.label is not None)}
    proposals = discovery.propose(request.size, answers, ordinary=request.ordinary)
    features, warnings = [feature.name for feature in discovery.features], discovery.warnings
    records = _records(table, [proposal.row for proposal in proposals], first=features)
    if not (confident := any(proposal.confident for proposal in proposals)):
        warnings.append(f"No {'further ' * bool(answers)}group stands out from chance, so these rows are only guesses.")
    found = Discovered(
        dataset=str(context.job.dataset),
        features=features,
        confident=confident,
        items=[DiscoveryItem(**vars(proposal), record=own) for proposal, own in zip(proposals, records, strict=True)],
        warnings=warnings,
    )
    context.succeed(found.model_dump(mode="json"))


def run_learning_curves(context: JobContext) -> None:
    asked = context.job.request
    pace, table = _request(context, Study)[1], _table(context)
    options, terms = TrainingSettings(**asked["settings"]).options(), asked["terms"] and PolicySpec(**asked["terms"])
    with context.cores() as cores:
        offer = Offer(label_cost=asked["label_cost"], budget=asked["budget"])
        found = learning_curves(table, options, terms, offer, pace, cores=cores)
    if asked.get("has_constraints"):
        found.warnings.append("These costs are without the policy's constraints.")
    context.succeed(asdict(Curves(**vars(found), dataset=str(context.job.dataset), cost_unit=asked.get("cost_unit"))))


def _request(context: JobContext, kind: type[S]) -> tuple[S, Deadline]:
    context.progress(0.0, "reading the dataset")
    request = kind.model_validate(
        {key: value for key, value in context.job.request.items() if key in kind.model_fields}
    )
    return request, Deadline(request.budget_seconds, context.progress)


def _table(context: JobContext) -> Table:
    with context.database.read() as session:
        return load_table(session, find_dataset(session, str(context.job.dataset)))


def _has_label(table: Table, target: str) -> Flags:
    name = find_column(target, table.columns)
    return np.zeros(table.rows, np.bool_) if name is None else table.columns[name].is_not_null().to_numpy()


def _unlabelled(table: Table, target: str) -> tuple[Flags, list[str]]:
    if (has_label := _has_label(table, target)).all():
        return np.ones(table.rows, np.bool_), [f"Every row has a {quote(target)} already, which was not looked at."]
    return ~has_label, []


def _model_warnings(classes: list[str], natural: Ints, *, confident: bool) -> list[str]:
    if not confident:
        return ["The model may be no better than chance, so its cut says little. Label random rows first."]
    if natural.min() < ENOUGH_NATURAL_ROWS:
        return [
            f"The model was calibrated on only {natural.min()} rows of {quote(classes[natural.argmin()])}, and chosen "
            f"rows cannot add to those. Label random rows too, until there are {ENOUGH_NATURAL_ROWS}."
        ]
    return []


def _records(table: Table, rows: list[int], *, first: list[str], without: str = "") -> list[Record]:
    """What a labeller needs to see. A long queue of a wide table keeps fewer columns, preferring `first`."""
    wanted = {find_column(name, table.columns) for name in first}
    names = [name for name in table.columns if not (without and find_column(name, [without]))]
    kept = set(sorted(names, key=lambda name: name not in wanted)[: _MOST_CELLS // max(len(rows), 1)])
    cells = {name: table.columns[name].gather(rows).to_list() for name in names if name in kept}
    return [{name: _plain(values[place]) for name, values in cells.items()} for place in range(len(rows))]


def _plain(value: Any) -> float | str | None:
    if isinstance(value, str):
        return value if len(value) <= _MOST_CHARACTERS else value[: _MOST_CHARACTERS - 1] + "…"
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return None if value is None else str(value.isoformat().replace("+00:00", "Z"))
