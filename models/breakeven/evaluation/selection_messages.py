"""Says in words which rows were chosen for some versions, what is in doubt about them, or why there are too few."""

from collections.abc import Sequence
from typing import Literal

from breakeven._base.arrays import Flags
from breakeven.errors import InvalidInput, Notice, quote, quote_all
from breakeven.evaluation.exposure import Demands, Exposure
from breakeven.tables.table import Table

# Who chose the rows: nobody, so they are some version's own; the user; or live traffic.
Source = Literal["held_out", "dataset", "decisions"]
Reason = Literal["unlabelled", "not_held_out", "other_scheme", "seen_period", "seen_group", "older"]

_WORDS_BY_REASON: dict[Reason, str] = {
    "unlabelled": "with no label or no weight, or picked for labelling",
    "not_held_out": "of a training table, with no held-out score",
    "other_scheme": "that were held out under another scheme",
    "seen_period": "no later than rows that a version learned from",
    "seen_group": "of entities that a version learned from",
    "older": "that were learned from, since there are enough newer ones",
}
_NOTABLE_SHARE = 0.01  # of the rows: with more of them in seen periods or groups, one version's figures get a warning


def check_verifiable(exposures: Sequence[Exposure], table: Table, demands: Demands, source: Source) -> list[Notice]:
    """Warns of what cannot be checked in rows that the user chose. Rows that nobody chose are refused for that."""
    doubts = [
        doubt for each in exposures if not each.is_fitted.all() for doubt in _find_doubts(each, table, demands, source)
    ]
    if doubts and source == "held_out":
        raise _build_refusal(" ".join(doubts), demands)
    remedy = "The comparison is fair only if they are new to it."
    return [Notice("rows_unchecked", doubt, remedy=remedy) for doubt in doubts]


def _find_doubts(exposure: Exposure, table: Table, demands: Demands, source: Source) -> list[str]:
    if exposure.is_foreign and source == "held_out":
        return [f"The scores of {exposure.name} were made elsewhere, and may have been learned from these rows."]
    if source == "decisions":
        return []
    if exposure.training is None:
        return [f"The training table of {exposure.name} is not here, so these rows cannot be checked against it."]
    unchecked = [name for name in demands.times if exposure.mark_seen_periods(table, name) is None]
    unchecked += [name for name in demands.groups if exposure.mark_seen_groups(table, name) is None]
    if unchecked:
        return [
            f"These rows or those that {exposure.name} learned from lack {quote_all(unchecked)}, so it may have seen "
            f"their {'periods' if demands.times else 'entities'}."
        ]
    return []


def find_familiar_row_warnings(
    exposure: Exposure, table: Table, demands: Demands, is_kept: Flags, source: Source
) -> list[Notice]:
    """Warns that one version knows the periods or entities of some rows. It does on them what the figures say."""
    if source != "dataset" or demands.scheme == "random":
        return []
    if demands.times:
        [column] = demands.times
        is_familiar = exposure.mark_seen_periods(table, column)
        code, kind, others = "periods_seen", f"no later by {quote(column)} than rows", "later rows"
    else:
        [column] = demands.groups
        is_familiar = exposure.mark_seen_groups(table, column)
        code, kind, others = "groups_seen", f"of a {quote(column)}", "new entities"
    count = int((exposure.among_unfitted(is_familiar) & is_kept).sum())
    if count <= _NOTABLE_SHARE * is_kept.sum():
        return []
    return [
        Notice(
            code,
            f"{count:,} of the {is_kept.sum():,} rows are {kind} that the version learned from. The figures are what "
            f"it does on these rows, and it may do worse on {others}.",
            remedy=f"To know, evaluate it on {others} alone.",
            parts={"rows": count, "column": column},
        )
    ]


def build_left_out_warning(is_kept: Flags, left_out: dict[Reason, int]) -> Notice:
    cause = f"The versions are compared on {is_kept.sum():,} of {len(is_kept):,} rows. {_word_left_out(left_out)}"
    return Notice("rows_left_out", cause, parts={"rows": int(is_kept.sum()), "left_out": left_out})


def build_too_few_rows_refusal(
    exposures: Sequence[Exposure], demands: Demands, is_kept: Flags, left_out: dict[Reason, int], *, min_positives: int
) -> InvalidInput:
    schemes = "; ".join(f"{each.name} {_word_scheme(each)}" for each in exposures)
    return _build_refusal(
        f"Only {is_kept.sum():,} of {len(is_kept):,} rows are fair to every version, and a comparison needs "
        f"{min_positives} positives and {min_positives} others. {_word_left_out(left_out)} "
        f"Of the versions, {schemes}.",
        demands,
    )


def _build_refusal(cause: str, demands: Demands) -> InvalidInput:
    wanted = "labelled rows that no version learned from"
    if demands.times:
        wanted = f"labelled rows that are later by {quote_all(demands.times)} than any that a version learned from"
    elif demands.groups:
        wanted = f"labelled rows whose {quote_all(demands.groups)} no version learned from"
    return InvalidInput(
        "unfair_comparison",
        cause,
        remedy=f'Upload {wanted}, and name them in "dataset".',
        parts={"option": "dataset", "wanted": wanted, "scheme": demands.scheme},
        at="/dataset",
    )


def _word_scheme(exposure: Exposure) -> str:
    time, group, gap_days = exposure.scheme
    if exposure.in_sample_warnings and not exposure.is_cross_fitted.any():
        return "has scores that seem to have been learned from its own table"
    if exposure.is_calibration:
        return "was only calibrated here"
    if time is None:
        return "was validated on random rows" if group is None else f"was validated by {quote(group)}"
    gap = f", after a gap of {gap_days:g} days" if gap_days else ""
    return f"was validated forward in {quote(time)}{gap}" + (f", by {quote(group)}" if group else "")


def _word_left_out(left_out: dict[Reason, int]) -> str:
    return "Left out: " + "; ".join(f"{count:,} {_WORDS_BY_REASON[why]}" for why, count in left_out.items()) + "."


def summarise(
    exposures: Sequence[Exposure], is_kept: Flags, left_out: dict[Reason, int], source: Source, dataset: str | None
) -> str:
    if source == "decisions":
        rows = "past decisions with an outcome"
    else:
        rows = "held-out rows" if dataset is None else f"rows of {quote(dataset)}"
    sentences = [f"The figures are from {is_kept.sum():,} {rows}."]
    for exposure in exposures:
        count = int((exposure.is_cross_fitted & is_kept).sum())
        if count:
            share = "all" if count == is_kept.sum() else f"{count:,}"
            sentences.append(f"On {share} of them, {exposure.name} has the scores of a fit that left them out.")
        if exposure.is_foreign:
            sentences.append(f"They assume that the scores behind {exposure.name} were not learned from these rows.")
    if left_out:
        sentences.append(_word_left_out(left_out))
    return " ".join(sentences)
