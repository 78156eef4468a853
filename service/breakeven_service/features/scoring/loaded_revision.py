from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.decision_log.entries import Exploration
from breakeven.model.explain import Explainer
from breakeven.model.scorer import Scorer
from breakeven.scoring.batch import Identity
from breakeven.scoring.json_records import opening_of
from breakeven.scoring.pipeline import Decider
from breakeven_service.db.models import PolicyRow
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.traffic.tallies import Counted


@dataclass(frozen=True, kw_only=True, slots=True)
class LoadedRevision:
    """All that scoring needs of one revision. With an `identity`, its decisions are stored."""

    name: str
    revision: int
    decider: Decider
    explainer: Explainer
    opening: bytes  # its JSON answers, up to the results
    log_id: int
    counted: Counted
    secret: bytes
    identity: Identity | None
    exploration: Exploration | None
    needs_store: bool

    @classmethod
    def of(cls, policy: PolicyRow, revision: int, draft: Draft, scorer: Scorer) -> Self:
        settings = draft.settings
        return cls(
            name=policy.name,
            revision=revision,
            decider=Decider(scorer, draft.rule),
            explainer=Explainer(scorer, np.array(draft.version.details["typical"], np.float64)),
            opening=opening_of(draft.head(policy.name, revision)),
            log_id=policy.log_id,
            counted=Counted(policy.name, policy.log_id, revision, draft.rule.costs.actions, len(scorer.features)),
            secret=bytes.fromhex(policy.secret),
            identity=Identity(settings.id_fields(), settings.keep_records) if settings.id_field else None,
            exploration=draft.exploration(),
            needs_store=settings.on_store_failure == "fail",
        )
