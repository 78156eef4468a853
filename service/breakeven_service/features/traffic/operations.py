"""The prior of unlabelled records: posted, in a dataset, or in a policy's live traffic."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pydantic_core
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.errors import Conflict, InvalidInput, Notice, PreconditionFailed, quote, warning_fields
from breakeven.history.past import LACKS_OUTCOMES
from breakeven.model.records import RecordDecoder
from breakeven.model.scorer import Scorer
from breakeven.traffic.estimate import PriorEstimate, estimate_prior
from breakeven.traffic.histogram import BINS, TALLY_SCORES, Histogram
from breakeven.traffic.tracking import propose_move
from breakeven_service.db.database import Database
from breakeven_service.db.models import RevisionRow
from breakeven_service.db.revision_ids import RevisionId
from breakeven_service.features.policies.operations import find_policy, find_revision, move_prior
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.traffic.references import policy_reference, version_reference
from breakeven_service.features.traffic.schemas import PriorRequest
from breakeven_service.features.traffic.tallies import SECONDS_PER_HOUR, read_tallies
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.validation_data import VersionValidationData

_SMALL_BODY_BYTES = 1000
_CLOCK_SKEW_SECONDS = SECONDS_PER_HOUR  # how far ahead another replica's tallies may be dated


def estimate_for_version(database: Database, name: str, number: int, body: bytes) -> PriorEstimate:
    """Estimates the prior of the records in `body`, or of the dataset that it names."""
    dataset = _dataset_named_in(body)
    logits = None
    warnings: tuple[Notice, ...] = ()
    with database.read() as session:
        validation_data = VersionValidationData(session, find_version(session, name, number), dataset)
        reference = version_reference(session, validation_data.version_row, validation_data.default_priors)
        scorer = validation_data.scorer()
        if dataset is not None:
            logits = validation_data.unlabelled_logits()
            warnings = validation_data.find_history_warnings()
        elif validation_data.record.history is not None:
            rows, warnings = validation_data.record.history.encode_json_records(body)
            logits = scorer.logits(rows)
    if logits is None:
        logits = _score_records(scorer, body)
    if len(logits) == 0:
        raise InvalidInput(
            "invalid_input", "There are no records to estimate from.", remedy="Send some.", at="/records"
        )
    for warning in warnings:
        if warning.code == LACKS_OUTCOMES:  # the scores would fall as the known positives fade, and the estimate too
            remedy = f"{warning.remedy} GET /v1/policies/NAME/prior estimates from a policy's live scores."
            at = "/records" if dataset is None else "/dataset"
            raise InvalidInput(warning.code, warning.cause, remedy=remedy, parts=warning.parts, at=at)
    scores = Histogram.from_probabilities(softmax(logits)[:, -1])
    estimate = estimate_prior(scores, reference, current_prior=reference.prior)
    return replace(estimate, **warning_fields([*estimate.warning_details, *warnings]))


def estimate_for_policy(database: Database, name: str, window_hours: float, *, is_limited: bool) -> PriorEstimate:
    """Estimates the prior of what the policy has lately scored with its present version."""
    with database.read() as session:
        live = RevisionContent.from_row(session, find_revision(session, name))
        counts = _read_score_counts(session, name, live, window_hours)
        reference = policy_reference(session, live, is_limited=is_limited)
    if not counts.any():
        raise Conflict(
            "no_traffic",
            f"{quote(name)} has scored nothing with its present version in the last {window_hours:g} hours.",
            remedy="Score some records, or widen ?window_hours=.",
            parts={"policy": name, "window_hours": window_hours},
        )
    scores = Histogram.from_counts(counts.sum(axis=0))
    is_tracked = live.report.prior_source == "tracked"
    current_prior = live.compiled_policy.priors[-1] if is_tracked else reference.prior
    return estimate_prior(scores, reference, current_prior=current_prior)


def track_prior(database: Database, name: str) -> None:
    """Moves the policy's prior if its traffic says so. Of several replicas that would, one does."""
    with database.read() as session:
        revision = find_revision(session, name)
        live = RevisionContent.from_row(session, revision)
        tracking = live.settings.track_prior
        if tracking is None or live.settings.tracking != "on":
            return
        counts = _read_score_counts(session, name, live, tracking["window_hours"])
        reference = policy_reference(session, live, is_limited=False)
    move = propose_move(
        counts,
        reference,
        current_prior=live.compiled_policy.priors[-1],
        was_tracked=live.report.prior_source == "tracked",
        min_prior=tracking["min"],
        max_prior=tracking["max"],
    )
    if move is not None:
        with suppress(PreconditionFailed):  # another replica, or a person, changed the policy first
            move_prior(database, name, move.prior, reason=move.reason, after=RevisionId.of(revision))


def _read_score_counts(session: Session, name: str, live: RevisionContent, window_hours: float) -> Floats:
    """The counts of the live version's own scores, under whichever revisions, as (intervals, bins), oldest first."""
    query = select(RevisionRow.number).where(RevisionRow.policy == name, RevisionRow.version_id == live.version.id)
    revisions = set(session.scalars(query))
    log_id = find_policy(session, name).log_id
    now = time.time()
    counts_by_second: dict[int, Floats] = defaultdict(lambda: np.zeros(BINS))
    for tally in read_tallies(session, log_id, now - SECONDS_PER_HOUR * window_hours, now + _CLOCK_SKEW_SECONDS):
        if tally.revision in revisions:
            counts_by_second[int(tally.started_at)] += tally.counts[TALLY_SCORES]
    return np.array(list(counts_by_second.values())).reshape(-1, BINS)


def _score_records(scorer: Scorer, body: bytes) -> Floats:
    """The logits of the records in a JSON body."""
    decoder = RecordDecoder(scorer.readers, absent_is_missing=False)
    return np.concatenate([scorer.logits(rows) for _, rows in decoder.decode_in_pieces(body, {})])


def _dataset_named_in(body: bytes) -> str | None:
    """The dataset that `body` names, if any.

    Only a small body is validated here. A large one holds records, which go to the model's own decoder.
    """
    if len(body) >= _SMALL_BODY_BYTES:
        return None
    try:
        request = pydantic_core.from_json(body)
    except ValueError:
        return None
    if not isinstance(request, dict):
        return None
    return PriorRequest.model_validate(request).dataset
