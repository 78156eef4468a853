"""The labelled rows of an evaluation or a preview: which they are, how they are weighted, and how they are grouped."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sqlalchemy.orm import Session

from breakeven.decision.chooser import Chooser
from breakeven.decision.priors import Prior, class_priors
from breakeven.errors import Fault, Forbidden, InvalidInput, Notice
from breakeven.evaluation.grouping import Grouping, group_rows, resolve_group_key, round_to_bands
from breakeven.evaluation.observed_prior import describe_weighting, estimate_observed_prior, find_prior_gap_warnings
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.selection import Selection
from breakeven.model.fitted import class_shares
from breakeven_service.db.models import VersionRow
from breakeven_service.features.evaluation.decision_samples import DecisionRows
from breakeven_service.features.evaluation.schemas import GroupedRows, PolicyRows
from breakeven_service.features.policies.limited_keys import hiding_cells
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.common_rows import load_common_rows
from breakeven_service.features.versions.validation_data import VersionValidationData


@dataclass(frozen=True)
class EvaluationRows:
    """The same rows as each version scores them, with their own weights, and their groups if any were asked for."""

    samples: list[Sample]
    selection: Selection
    grouping: Grouping | None

    @classmethod
    def of_dataset(
        cls,
        session: Session,
        versions: Sequence[VersionRow],
        request: GroupedRows,
        *,
        fields: Collection[str],
        has_prior: bool,
    ) -> Self:
        """The rows of the request's dataset, or held-out ones. They are costed as they are unless `has_prior`."""
        common = load_common_rows(session, versions, request.dataset, target=request.target)
        table = common.load_columns(fields) if fields else None
        is_real_traffic = not (has_prior or common.follows_prior)
        samples = [replace(each, table=table, is_real_traffic=is_real_traffic) for each in common.selected.samples]
        grouping = None if request.by is None else _group_dataset(common.data, request.by, samples[0])
        return cls(samples, common.selected.selection, grouping)

    @classmethod
    def of_policy(
        cls, session: Session, name: str, drafts: Sequence[RevisionContent], request: PolicyRows, *, is_limited: bool
    ) -> Self:
        """The rows for a policy's drafts, of which the first says what prior is stated.

        For a limited key a dataset's rows are pooled. Its policy's own decisions are not, because it may read those.
        """
        if request.decisions is not None:
            decisions = DecisionRows(session, name, drafts, request.decisions, by=request.by, is_limited=is_limited)
            samples, selection = decisions.select()
            return cls(samples, selection, None if request.by is None else decisions.group(request.by, samples[0]))
        if is_limited and request.by is not None:
            cause = "A key that is limited to some policies may group only its policy's own decisions."
            raise Forbidden("key_limited", cause, remedy="Use another key.", faults=[Fault("/by", cause)])

        has_prior = _has_stated_prior(drafts[0], is_dataset_named=request.dataset is not None)
        datasets = [request.dataset, *(draft.settings.evidence_dataset for draft in drafts)]
        request = request.model_copy(update={"dataset": next(filter(None, datasets), None)})
        versions = [draft.version for draft in drafts]
        fields = {field for draft in drafts for field in draft.report.fields}
        with hiding_cells(is_limited):
            rows = cls.of_dataset(session, versions, request, fields=fields, has_prior=has_prior)
            if is_limited:
                choosers = [Chooser(draft.compiled_policy) for draft in drafts]
                return replace(rows, samples=pool_samples(rows.samples, choosers))
        return rows

    @property
    def by(self) -> str | None:
        """What the rows are grouped by, spelled in full."""
        return None if self.grouping is None else str(self.grouping.key)

    def as_observed(self) -> Self:
        """The same rows, to be costed as they are whatever prior is stated."""
        return replace(self, samples=[replace(sample, is_real_traffic=True) for sample in self.samples])

    def weighted_to(self, prior: Prior, classes: Sequence[str]) -> Self:
        """The same rows, to be costed at this prior whatever the policy decides by."""
        first = self.samples[0]
        first.check_classes(tuple(classes))
        priors = class_priors(prior, classes, class_shares(first.labels, first.weights, len(classes)))
        return replace(self, samples=[replace(sample, stated_priors=priors) for sample in self.samples])

    def describe(self, chooser: Chooser, version: VersionRow, *, costed_prior: float) -> tuple[Selection, list[Notice]]:
        """The selection with a word on the weighting, and a warning if the rows' rate is not the one that is assumed.

        A version's own rows get no warning: a prior is stated for them just because their rate is another.
        """
        policy = chooser.compiled_policy
        is_reweighted = self.samples[0].is_reweighted
        observed = estimate_observed_prior(self.samples[0])
        weighting = describe_weighting(observed.value, costed_prior, policy.classes[-1])
        selection = replace(self.selection, summary=f"{self.selection.summary} {weighting}")
        are_own_rows = selection.source == "held_out" and selection.is_whole()
        if are_own_rows or (policy.segments is not None and not is_reweighted):
            return selection, []
        is_training_rate = not is_reweighted and policy.priors == policy.training_priors
        warnings = find_prior_gap_warnings(
            observed,
            costed_prior if is_reweighted else policy.priors[-1],
            policy.classes[-1],
            assumed_from_rows=version.details["rows"] if is_training_rate else None,
            is_reweighted=is_reweighted,
        )
        return selection, warnings


def _has_stated_prior(draft: RevisionContent, *, is_dataset_named: bool) -> bool:
    """A tracked prior is an estimate for today's traffic. It says nothing of a file that the request names."""
    if draft.report.prior_source == "tracked":
        return not is_dataset_named or draft.version.details["settings"].get("prior") is not None
    return draft.report.prior_source != "training_data"


def _group_dataset(data: VersionValidationData, by: str, sample: Sample) -> Grouping:
    if data.dataset is None:
        raise InvalidInput(
            "dataset_required",
            "The version's held-out rows have no columns to group by.",
            remedy='Name labelled rows in "dataset".',
            parts={"option": "dataset"},
            at="/dataset",
        )
    types = {column["name"]: column["type"] for column in data.dataset.details["columns"]}
    types |= dict.fromkeys(data.history_names, "number")
    key = resolve_group_key(by, types, data.version.validation.time)
    values = data.load_columns([key.column]).columns[key.column][sample.rows]
    return group_rows(round_to_bands(values) if key.column in data.history_names else values, key)
