"""Categories that training did not see: the warnings about them, and their counts for the monitor."""

from collections.abc import Mapping

from breakeven._base.arrays import Flags
from breakeven.errors import Notice, quote
from breakeven.model.records import UnseenCounts
from breakeven.scoring.batch import Batch
from breakeven.scoring.pipeline import Decider


def unseen_effects(decider: Decider, reader_index: int) -> list[str]:
    """What an unseen category in that field leads to. Nothing, if only formulas read it: they answer for any."""
    effects = []
    if reader_index < decider.model_reader_count:
        effects.append("scored as missing")
    segments = decider.compiled_policy.segments
    if segments is not None and segments.has_all_seen and segments.by == decider.readers[reader_index].feature.name:
        effects.append("given the default prior, unless it is listed")
    return effects


def warnings_for_request(decider: Decider, unseen: UnseenCounts) -> list[Notice]:
    """A warning for each field whose unseen categories matter, which says where in the request they are."""
    warnings = []
    for reader_index, (first_record, count) in unseen.items():
        if not unseen_effects(decider, reader_index):
            continue
        where = f" in record {first_record}"
        if count > 1:
            where += f" and {count - 1:,} more"
        field = decider.readers[reader_index].feature.name
        parts = {"field": field, "record": first_record, "records": count}
        warnings.append(Notice("unseen_category", _word_warning(decider, reader_index, where), parts=parts))
    return warnings


def warnings_by_record(decider: Decider, masks: Mapping[int, Flags]) -> dict[str, Flags]:
    """Each warning, with the mask of the records that it is for. `masks` is by reader index, of fields that matter."""
    return {_word_warning(decider, reader_index): mask for reader_index, mask in masks.items()}


def count_unseen(batch: Batch) -> dict[int, int]:
    """By the model's feature index: how many records have an unseen category. Replays were counted the first time."""
    feature_count = batch.decider.model_reader_count
    counts = {index: count for index, count in batch.unseen_counts().items() if index < feature_count}
    if batch.annotations.replays:
        replayed_rows = batch.rows()[list(batch.annotations.replays)]
        for index in counts:
            is_unseen = replayed_rows[:, index] < 0  # an unseen category has a negative code
            counts[index] -= int(is_unseen.sum())
    return counts


def _word_warning(decider: Decider, reader_index: int, where: str = "") -> str:
    name = decider.readers[reader_index].feature.name
    effects = " and ".join(unseen_effects(decider, reader_index))
    return f"{quote(name)} has a category that training did not see{where}; {effects}."
