"""A policy's revision as a worker holds it in memory."""

import urllib.parse
from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.decision_log.entries import Exploration
from breakeven.errors import NotFound, quote
from breakeven.model.explain import Explainer
from breakeven.model.scorer import Scorer
from breakeven.scoring.batch import LogSettings
from breakeven.scoring.json_records import encode_answer_prefix
from breakeven.scoring.pipeline import Decider
from breakeven_service.db.models import PolicyRow
from breakeven_service.db.revision_ids import RevisionId
from breakeven_service.features.decisions.history_decisions import HistoryPolicy
from breakeven_service.features.history_state.catalog import Catalog, history_secret, layout_of
from breakeven_service.features.history_state.reading import TimeLimit
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.scoring.responses import Header
from breakeven_service.features.scoring.work import max_small_records
from breakeven_service.features.traffic.tallies import TallyKey


@dataclass(frozen=True, kw_only=True, slots=True)
class LoadedRevision:
    """All that scoring needs of one revision, so that a request reads nothing from the database."""

    id: RevisionId
    name: str  # the policy's
    revision: int  # its number
    decider: Decider
    max_small_records: int  # a request with more is not decided on the event loop
    explainer: Explainer
    answer_prefix: bytes  # its JSON answers, up to the results
    revision_header: Header
    table_headers: tuple[Header, ...]  # of an answer that is a table, whose sender may have more of it to send
    tally_key: TallyKey
    log_id: int
    log_settings: LogSettings | None  # None if its decisions are not logged
    history_policy: HistoryPolicy | None  # None if it keeps no history
    fingerprint_secret: bytes
    exploration: Exploration | None
    fails_unless_stored: bool  # whether a decision that could not be logged is withheld

    @classmethod
    def build(
        cls, policy: PolicyRow, revision: RevisionId, draft: RevisionContent, scorer: Scorer, catalog: Catalog | None
    ) -> Self:
        """Prepares the revision that `draft` describes. `scorer` is its model's.

        `catalog` is the policy's, if it has one. A revision that only replays its decisions needs none.
        """
        settings = draft.settings
        log_settings = None
        if settings.id_field:
            log_settings = LogSettings(settings.id_fields(), settings.keep_records)
        history_policy = None
        if catalog is None or log_settings is None:
            inputs = () if scorer.history is None else scorer.history.inputs
            decider = Decider(scorer, draft.compiled_policy, inputs, history_secret(policy.secret))
        else:
            decider = Decider(scorer, draft.compiled_policy, catalog.inputs, catalog.secret)
            history_policy = HistoryPolicy(
                log_id=policy.log_id,
                revision=revision.number,
                decider=decider,
                exploration=draft.exploration(),
                catalog=catalog,
                layout=None if scorer.history is None else layout_of(scorer.history),
                time_limit=TimeLimit(draft.version, scorer.history),
            )
        revision_header = (b"breakeven-revision", b"%d" % revision.number)
        return cls(
            id=revision,
            name=policy.name,
            revision=revision.number,
            decider=decider,
            max_small_records=max_small_records(decider),
            explainer=Explainer(scorer, np.array(draft.version.details["typical"], np.float64)),
            answer_prefix=encode_answer_prefix(draft.score_head(policy.name, revision.number)),
            revision_header=revision_header,
            table_headers=(revision_header, *_time_field_headers(scorer)),
            tally_key=TallyKey(revision, policy.log_id, draft.compiled_policy.costs.actions, len(scorer.features)),
            log_id=policy.log_id,
            log_settings=log_settings,
            history_policy=history_policy,
            fingerprint_secret=bytes.fromhex(policy.secret),
            exploration=draft.exploration(),
            fails_unless_stored=settings.on_store_failure == "fail",
        )

    def is_or_follows(self, other: "LoadedRevision") -> bool:
        """Whether this is `other`, or a later revision of the very same policy and not only of one of its name."""
        is_same_policy = self.fingerprint_secret == other.fingerprint_secret
        return self.id == other.id or (is_same_policy and self.revision > other.revision)

    def check_is_version(self, version: str) -> None:
        """Refuses a URL that names another revision, as its caller would go on deciding by costs that were changed."""
        if version != str(self.revision):
            raise NotFound(
                "revision_not_live",
                f"Only the live revision of {quote(self.name)} is served, which is {self.revision}.",
                remedy="Leave the version out of the URL.",
                parts={"policy": self.name, "revision": self.revision},
            )


def _time_field_headers(scorer: Scorer) -> list[Header]:
    """With history, the header that names the field in whose order the parts of a table must be sent."""
    if scorer.history is None:
        return []
    return [(b"breakeven-time-field", urllib.parse.quote(scorer.history.time.feature.name).encode())]
