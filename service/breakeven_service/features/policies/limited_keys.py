"""What keeps a key that is limited to some policies from learning about any one labelled row.

It cannot choose what is read from the rows, it sees them only pooled (see `breakeven.evaluation.pooling`), and it is
never told a cell or a rare value.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy.orm import Session

from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import parse_formulas
from breakeven.errors import Fault, Forbidden, InvalidInput, clip, pointer, quote
from breakeven.evaluation.pooling import GROUP_ROWS, ROWS_POOLED
from breakeven.model.form import CodePosition, Model
from breakeven.policy.setting_types import is_by_segment
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of
from breakeven_service.features.policies.changes import find_changes
from breakeven_service.features.policies.schemas import PolicyReport, PolicySettings
from breakeven_service.features.versions.common_values import find_common_categories, find_common_values
from breakeven_service.features.versions.validation_data import VersionValidationData

# A change of only these leaves a policy solved as it was.
_SETTINGS_WITHOUT_ROWS = {
    "cost_unit",
    "absent_is_missing",
    "id_field",
    "keep_records",
    "on_store_failure",
    "outcome_delay_days",
    "assume_outcome",
    "explore",
}


def was_pooled(report: PolicyReport) -> bool:
    """Whether a revision was solved on pooled rows."""
    return any(warning.code == ROWS_POOLED for warning in report.warning_details)


def asks_nothing_new(live: PolicySettings, settings: PolicySettings) -> bool:
    """Whether solving `settings` on the labelled rows gives what solving `live` gave."""
    return find_changes(live, settings).keys() <= _SETTINGS_WITHOUT_ROWS


def check_reads_nothing_new(
    session: Session,
    settings: PolicySettings,
    validation_data: VersionValidationData,
    *,
    live: PolicySettings | None,
    live_columns: Collection[str],
) -> None:
    """Refuses a formula or a segment on a column of the labelled rows, unless the live revision has it on that column.

    `live_columns` are those of the live revision's own rows. Another version's may have a column for a `cost_field`.
    """
    known_formulas = set() if live is None else {formula.text for formula in parse_formulas(live.costs)}
    for formula in parse_formulas(settings.costs):
        names = [node.id for node in ast.walk(formula.tree) if isinstance(node, ast.Name)]
        for name in names:
            is_known = formula.text in known_formulas and find_column(name, live_columns) is not None
            if not is_known and find_column(name, validation_data.column_names) is not None:
                raise _refusal(f"try the formula {quote(formula.text)} on the column {quote(name)}", at=formula.at)

    segments = _segments_of(settings)
    if segments is None or find_column(segments["by"], validation_data.column_names) is None:
        return
    column = segments["by"]
    live_segments = _segments_of(live)
    if live_segments is None or key_of(live_segments["by"]) != key_of(column) or not find_column(column, live_columns):
        raise _refusal(f"make segments by the column {quote(column)}", at="/prior/by")
    # A value that no row has is refused like a rare one, or the answer would tell the two apart.
    allowed = _listed_keys(live_segments) | find_common_values(session, validation_data.dataset, [column])[column]
    for value in segments["values"]:
        if key_of(value) not in allowed:
            what = f"add the segment {quote(value)}, which fewer than {GROUP_ROWS} labelled rows have"
            raise _refusal(what, at=pointer("prior", "values", value))


def check_names_no_rare_value(
    session: Session,
    model: Model,
    compiled_policy: CompiledPolicy,
    settings: PolicySettings,
    validation_data: VersionValidationData,
) -> None:
    """Refuses the download of a policy whose model or segments list a value that is not known to be common."""
    common = find_common_categories(session, validation_data.version_row, model.features)
    columns = [feature.name for feature in model.features if not common[feature.name].issuperset(feature.categories)]
    # The hash of a word or of a code can be checked against a guess.
    columns += [feature.name for feature in model.features if feature.text is not None and feature.text.keys]
    rare_codes = [code for code in model.columns if isinstance(code, CodePosition) and code.min_rows < GROUP_ROWS]
    columns += [model.extended_features[code.features[0]].name for code in rare_codes]
    segments = compiled_policy.segments
    stated_segments = _segments_of(settings)
    if segments is not None and stated_segments is not None:
        allowed = find_common_values(session, validation_data.dataset, [segments.by])[segments.by]
        if not (allowed | _listed_keys(stated_segments)).issuperset(segments.values):
            columns.append(segments.by)
    if columns:
        raise Forbidden(
            "policy_names_rare_values",
            f"The file would list values of {quote(columns[0])} that fewer than {GROUP_ROWS} training rows may have, "
            "and this key is limited to some policies.",
            remedy="Download it with a key that is not limited.",
            parts={"column": clip(columns[0])},
        )


@contextmanager
def hiding_cells(is_limited: bool) -> Iterator[None]:
    """For a limited key, replaces an error that quotes a cell of a dataset. Any cell that is read may cause one."""
    try:
        yield
    except InvalidInput as error:
        is_about_a_cell = "row" in error.parts or any(fault.pointer == "/target" for fault in error.faults)
        if not (is_limited and is_about_a_cell):
            raise
        raise InvalidInput(
            "dataset_unsuited",
            "The labelled rows do not suit that version or those fields.",
            remedy="A key that is not limited to some policies is told why.",
        ) from None


def _segments_of(settings: PolicySettings | None) -> Mapping[str, Any] | None:
    if settings is not None and isinstance(settings.prior, dict) and is_by_segment(settings.prior):
        return settings.prior
    return None


def _listed_keys(segments: Mapping[str, Any]) -> set[str]:
    return {key_of(value) for value in segments["values"]}


def _refusal(what: str, *, at: str) -> Forbidden:
    cause = f"A key that is limited to some policies may not {what}."
    return Forbidden("key_limited", cause, remedy="Use another key.", faults=[Fault(at, cause)])
