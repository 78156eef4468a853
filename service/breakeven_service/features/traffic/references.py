"""The held-out scores that new ones are compared with, mixed as a version or a policy expects its traffic to be."""

import numpy as np
from msgspec import structs
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.decision.chooser import Chooser
from breakeven.errors import Forbidden, InvalidInput
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.sample import DecidedSample, Sample
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.traffic.reference import ReferenceDistribution
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.db.models import VersionRow
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.lru_cache import LruCache
from breakeven_service.features.versions.operations import load_out_of_fold
from breakeven_service.features.versions.validation_data import VersionValidationData

_REFERENCE_BYTES = 2**17  # a rough size, which does not grow with the rows

_cache = LruCache(max_bytes=8 * MEGABYTE)


def version_reference(session: Session, version: VersionRow, priors: Floats) -> ReferenceDistribution:
    """The reference for traffic that is expected to have these class shares."""

    def load() -> ReferenceDistribution:
        return ReferenceDistribution.from_out_of_fold(
            load_out_of_fold(session, version), training_prior=version.details["training_prior"], priors=priors
        )

    return _cache.get((version.id, *priors.tolist()), load=load, size_of=lambda _: _REFERENCE_BYTES)


def policy_reference(session: Session, draft: RevisionContent, *, is_limited: bool) -> ReferenceDistribution:
    """The reference at the priors that someone stated, overall, by class or by segment. A tracked one is not stated."""
    policy = draft.compiled_policy
    if draft.report.prior_source == "tracked":
        return version_reference(session, draft.version, VersionValidationData(session, draft.version).default_priors)
    if policy.segments is not None:
        key = (draft.version.id, policy.segments, policy.priors, draft.settings.evidence_dataset, is_limited)
        try:
            return _cache.get(
                key,
                load=lambda: _load_by_segment(session, draft, is_limited=is_limited),
                size_of=lambda _: _REFERENCE_BYTES,
            )
        except (InvalidInput, Forbidden):  # the held-out rows lack a field, or are too few to pool
            pass
    return version_reference(session, draft.version, np.array(policy.priors))


def _load_by_segment(session: Session, draft: RevisionContent, *, is_limited: bool) -> ReferenceDistribution:
    """Each class's rows are weighted so that every segment has its own prior."""
    own_rows = VersionValidationData(session, draft.version)
    has_fields = own_rows.has_columns(draft.report.fields)
    validation_data = (
        own_rows if has_fields else VersionValidationData(session, draft.version, draft.settings.evidence_dataset)
    )
    sample = validation_data.sample(draft.report.fields)
    chooser = Chooser(draft.compiled_policy)
    # Pooled rows keep their order, and give weights that no policy can make single out a row.
    [weighed] = pool_samples([sample], [chooser], may_be_rough=False) if is_limited else [sample]
    decided = DecidedSample.from_sample(weighed, chooser)

    out_of_fold = load_out_of_fold(session, draft.version) if has_fields else _as_one_fold(sample)
    weights = np.zeros(len(out_of_fold.rows))
    weights[np.searchsorted(out_of_fold.rows, sample.rows[decided.is_kept])] = decided.weights
    return ReferenceDistribution.from_out_of_fold(
        structs.replace(out_of_fold, weights=weights),
        training_prior=draft.version.details["training_prior"],
    )


def _as_one_fold(sample: Sample) -> OutOfFoldPredictions:
    """The scores that the final model gave to rows of another dataset."""
    folds = np.zeros(len(sample.rows), np.int64)
    return OutOfFoldPredictions(
        sample.rows, sample.labels, softmax(sample.logits), sample.weights, folds, sample.groups
    )
