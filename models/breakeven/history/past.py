"""The features of records that follow a past, as a live policy that starts with that past would work them out."""

from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.lazy_imports import pl
from breakeven.errors import Notice
from breakeven.history.aggregator import UNKNOWN, Aggregator
from breakeven.model.form import OUTCOME_STATISTICS, History

LACKS_OUTCOMES = "history_lacks_outcomes"  # the code of a warning

_NEGATIVES_STATISTICS = ("known", "positive_rate")
# A record's time, keys and amounts name it, if at least this share of a past's records differ in those.
_MIN_DISTINCT_SHARE = 0.99
# A gap matters if it is over this many times the past's longest, and over this share of the longest half-life.
_GAP_OVER_LONGEST = 2
_GAP_SHARE_OF_HALF_LIFE = 0.1


class RecordValues(NamedTuple):
    """Records as a history reads them: `values` (records, inputs), whose first column is the time, and `outcomes`.

    `details` (records, any) are further numbers of each, which tell apart those that have the same values.
    """

    values: Floats
    outcomes: Ints
    details: Floats

    @property
    def times(self) -> Floats:
        return self.values[:, 0]


class HistoryFeatures(NamedTuple):
    """Features (records, features), and why they may not be those that the records had live."""

    values: Floats
    warnings: tuple[Notice, ...] = ()


def reads_outcomes(history: History) -> bool:
    """Whether any feature depends on the outcomes of earlier records."""
    has_feature = any(feature.statistic in OUTCOME_STATISTICS for feature in history.features)
    return has_feature and history.outcome_delay is not None


def reads_negatives(history: History) -> bool:
    """Whether any feature depends on how many earlier records are known to be negative."""
    return reads_outcomes(history) and any(each.statistic in _NEGATIVES_STATISTICS for each in history.features)


def compute_features_after(history: History, past: RecordValues | None, records: RecordValues) -> HistoryFeatures:
    """The features of `records`, which see each other and `past`.

    One that is in both counts once, with its own outcome if it has one, and else with that of the past.
    """
    aggregator = Aggregator(history)
    if past is None:
        warnings = (*find_past_warnings(history, past, records), *_find_outcome_warnings(history, records))
        return HistoryFeatures(aggregator.compute_features(records.values, records.outcomes), warnings)

    copies, originals = match_copies(past, records)
    outcomes = records.outcomes.copy()
    outcomes[copies] = np.where(outcomes[copies] == UNKNOWN, past.outcomes[originals], outcomes[copies])
    features = aggregator.compute_features(
        np.vstack([records.values, np.delete(past.values, originals, axis=0)]),
        np.concatenate([outcomes, np.delete(past.outcomes, originals)]),
    )
    is_new = np.ones(len(outcomes), np.bool_)
    is_new[copies] = False
    new_records = RecordValues(records.values[is_new], records.outcomes[is_new], records.details[is_new])
    warnings = (*find_past_warnings(history, past, new_records), *_find_outcome_warnings(history, new_records))
    return HistoryFeatures(features[: len(outcomes)].copy(), warnings)


def match_copies(past: RecordValues, records: RecordValues) -> tuple[Ints, Ints]:
    """The indices of the records that the past has too, and theirs in the past. Each is matched once at most.

    Details are compared only where they are needed, because a later extract may have changed them.
    """
    past_hashes = _hash_rows(past.values, past.times)
    hashes = _hash_rows(records.values, records.times)
    if past_hashes.n_unique() < _MIN_DISTINCT_SHARE * len(past_hashes):
        shared = ~np.isnan(records.details).all(axis=0)
        past_hashes = _hash_rows(np.hstack([past.values, past.details[:, shared]]), past.times)
        hashes = _hash_rows(np.hstack([records.values, records.details[:, shared]]), records.times)
    pairs = _number_repeats(hashes).join(_number_repeats(past_hashes), on=["hash", "repeat"])
    return pairs["row"].cast(pl.Int64).to_numpy(), pairs["row_right"].cast(pl.Int64).to_numpy()


def _hash_rows(rows: Floats, times: Floats) -> "pl.Series":
    """Hashes rows at float32 precision, so that a copy may have been saved so, and their times to the millisecond."""
    with np.errstate(over="ignore"):
        columns = [np.rint(times * 1000), *rows.astype(np.float32).T]
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)}, nan_to_null=True).hash_rows()


def _number_repeats(hashes: "pl.Series") -> "pl.DataFrame":
    frame = pl.DataFrame({"hash": hashes}).with_row_index("row")
    return frame.with_columns(repeat=pl.int_range(pl.len()).over("hash"))


def _build_no_past_warning() -> Notice:
    return Notice(
        "history_starts_empty",
        "The version has history, and this instance lacks its training dataset. So these rows see only each other, "
        "and the first of them have no past.",
        remedy="Upload the training dataset, under any name.",
    )


def find_past_warnings(history: History, past: RecordValues | None, records: RecordValues) -> list[Notice]:
    """Warns if there is no past, or if the records start long after its end and miss what happened in between."""
    if past is None:
        return [_build_no_past_warning()]
    past_times = np.unique(past.times[~np.isnan(past.times)])
    times = records.times[~np.isnan(records.times)]
    if len(past_times) < 2 or len(times) == 0:
        return []
    gap = float(times.min() - past_times[-1])
    longest_half_life = max(history.half_lives[feature.half_life] for feature in history.features)
    if gap <= max(_GAP_OVER_LONGEST * np.diff(past_times).max(), _GAP_SHARE_OF_HALF_LIFE * longest_half_life):
        return []
    return [
        Notice(
            "history_has_gap",
            "These rows start long after the training dataset ends, so their history lacks the records in between.",
            remedy="Include those records.",
        )
    ]


def _find_outcome_warnings(history: History, records: RecordValues) -> list[Notice]:
    """Warns if the records have no outcomes, though the later ones would have seen those of the earlier."""
    times = records.times[~np.isnan(records.times)]
    if not reads_outcomes(history) or len(times) == 0 or (records.outcomes != UNKNOWN).any():
        return []
    delay = history.outcome_delay or 0
    if np.ptp(times) <= delay:
        return []
    return [
        Notice(
            LACKS_OUTCOMES,
            "The version reads past outcomes, and these rows have none. They span more than its "
            f"outcome_delay_days of {delay / SECONDS_PER_DAY:g}, so live the later ones would have had other scores.",
            remedy="Name a dataset that has the labels known so far, or use a shorter span.",
            parts={"outcome_delay_days": delay / SECONDS_PER_DAY},
        )
    ]
