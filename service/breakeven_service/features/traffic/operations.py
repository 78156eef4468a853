"""The prior of unlabelled records: posted, in a dataset, or in a policy's live traffic."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import pydantic_core
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.errors import Conflict, InvalidInput, PreconditionFailed, quote
from breakeven.model.records import RecordDecoder
from breakeven.traffic.estimate import PriorEstimate, estimate_prior
from breakeven.traffic.histogram import BINS, Histogram
from breakeven.traffic.tracking import next_prior
from breakeven_service.db.database import Database
from breakeven_service.db.models import RevisionRow
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_policy, find_revision, move_prior
from breakeven_service.features.traffic.schemas import PriorRequest
from breakeven_service.features.traffic.tallies import read_tallies
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.validation_data import VersionValidationData

_SMALL_BODY_BYTES = 1000


def estimate_for_version(database: Database, name: str, number: int, body: bytes) -> PriorEstimate:
    dataset = _dataset_named_in(body)
    with database.read() as session:
        basis = VersionValidationData(session, find_version(session, name, number), dataset)
        reference, scorer = basis.reference(), basis.scorer()
        parts = [] if dataset is None else [basis.unlabelled_logits()]
    if dataset is None:
        decoder = RecordDecoder(scorer.readers, absent_is_missing=False)
        parts = [scorer.logits(rows) for _, rows in decoder.pieces(body, {})]
    if not len(logits := np.concatenate(parts)):
        raise InvalidInput("invalid_input", "There are no records to estimate from. Send some.", at="/records")
    return estimate_prior(Histogram.of(softmax(logits)[:, -1]), reference, today=float(basis.default_priors[-1]))


def estimate_for_policy(database: Database, name: str, window_hours: float) -> PriorEstimate:
    with database.read() as session:
        live = Draft.of(session, find_revision(session, name))
        history, reference = (
            _history(session, name, live, window_hours),
            VersionValidationData(session, live.version).reference(),
        )
    if not history.any():
        raise Conflict(
            "no_traffic",
            f"{quote(name)} has scored nothing with its present version in the last {window_hours:g} hours. "
            "Score some records, or widen ?window_hours=.",
        )
    return estimate_prior(Histogram.of_counts(history.sum(axis=0)), reference, today=live.rule.priors[-1])


def track(database: Database, name: str) -> None:
    """Moves the policy's prior if its traffic says so. Of several replicas that would, one does."""
    with database.read() as session:
        row = find_revision(session, name)
        live = Draft.of(session, row)
        if live.settings.tracking != "on" or (limits := live.settings.track_prior) is None:
            return
        history = _history(session, name, live, limits["window_hours"])
        reference = VersionValidationData(session, live.version).reference()
    today, was_tracked = live.rule.priors[-1], live.report.prior_source == "tracked"
    if move := next_prior(
        history, reference, today=today, was_tracked=was_tracked, lowest=limits["min"], highest=limits["max"]
    ):
        with suppress(PreconditionFailed):
            move_prior(database, name, move.prior, reason=move.reason, after=row.number)


def _history(session: Session, name: str, live: Draft, window_hours: float) -> Floats:
    """(moments, bins) of the live version's own scores, under whichever revisions."""
    revisions = select(RevisionRow.number).where(RevisionRow.policy == name, RevisionRow.version_id == live.version.id)
    numbers, now = set(session.scalars(revisions)), time.time()
    moments: dict[int, Any] = defaultdict(float)
    for tally in read_tallies(session, find_policy(session, name).log_id, now - 3600 * window_hours, now + 3600):
        if tally.revision in numbers:
            moments[int(tally.started_at)] += tally.counts[:BINS]
    return np.array(list(moments.values())).reshape(-1, BINS)


def _dataset_named_in(body: bytes) -> str | None:
    """Records are many, and go to the model's own decoder."""
    try:
        request = pydantic_core.from_json(body) if len(body) < _SMALL_BODY_BYTES else None
    except ValueError:
        return None
    return PriorRequest.model_validate(request).dataset if isinstance(request, dict) else None
