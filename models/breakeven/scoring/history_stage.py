"""The pipeline's first stage for a policy that keeps a history: from records' rows to the rows that the model reads."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.errors import Fault, pointer, quote
from breakeven.history.aggregator import Aggregator
from breakeven.history.inputs import InputReader
from breakeven.model.form import History, HistoryInput
from breakeven.model.values import FeatureReader


class HistoryStage:
    """Splits a policy's columns into those that a record has and those that history gives.

    `kept_inputs` are what the policy keeps of each record. They include those of `history`, which is None for a model
    with none. The others are for the policy's other versions, and a record may lack them.

    `readers` read a record: the policy's own fields, then the inputs of `history`, and from `decisive_count` on the
    other inputs, on which no decision depends.
    """

    def __init__(
        self,
        policy_readers: Sequence[FeatureReader],
        history: History | None,
        kept_inputs: Sequence[HistoryInput],
        secret: bytes,
    ) -> None:
        names = [reader.feature.name for reader in policy_readers]
        self.feature_names = [] if history is None else history.feature_names
        self._feature_columns = np.array([names.index(name) for name in self.feature_names], np.int64)
        self._own_columns = np.setdiff1d(np.arange(len(names)), self._feature_columns)
        own_readers = [policy_readers[column] for column in self._own_columns]

        needed = () if history is None else history.inputs
        inputs = [*needed, *_list_other_inputs(kept_inputs, needed, own_readers)]
        self._input_reader = InputReader(inputs, secret)
        kept_identities = [each.identity for each in kept_inputs]
        self._kept_columns = np.array([kept_identities.index(each.identity) for each in inputs], np.int64)
        self._kept_count = len(kept_inputs)

        self.readers = [*own_readers, *self._input_reader.readers]
        self.decisive_count = len(own_readers) + len(needed)
        self.aggregator = None if history is None else Aggregator(history, kept_inputs)
        self.time_column = 0 if self.aggregator is None else self.aggregator.time_column  # among the values
        self._time_name = None if history is None else history.time.feature.name

    def values_of(self, rows: Floats) -> Floats:
        """What the policy keeps of each record, as (records, kept inputs)."""
        values = np.full((len(rows), self._kept_count), np.nan)
        values[:, self._kept_columns] = self._input_reader.standardise(rows[:, len(self._own_columns) :])
        return values

    def join(self, rows: Floats, features: Floats | float) -> Floats:
        """The rows that the model and the policy read, given the records' features from history."""
        joined = np.empty((len(rows), len(self._own_columns) + len(self._feature_columns)))
        joined[:, self._own_columns] = rows[:, : len(self._own_columns)]
        joined[:, self._feature_columns] = features
        return joined

    def features_with_no_past(self, record_count: int) -> Floats:
        if self.aggregator is None:
            return np.empty((record_count, 0))
        return self.aggregator.features_with_no_past(record_count)

    def find_missing_times(self, rows: Floats, *, limit: int) -> dict[int, Fault]:
        """By record number, the faults of the first `limit` records that have no time."""
        if self._time_name is None:
            return {}
        times = rows[:, len(self._own_columns)]
        if len(times) == 1 and times[0] == times[0]:  # the usual request, for which NumPy takes ten times as long
            return {}
        detail = f"{quote(self._time_name)} has no value, and history needs it to tell what came before. Send it."
        numbers = np.flatnonzero(np.isnan(times))[:limit].tolist()
        return {number: Fault(pointer("records", number, self._time_name), detail) for number in numbers}


def _list_other_inputs(
    kept_inputs: Sequence[HistoryInput], needed: Sequence[HistoryInput], own_readers: Sequence[FeatureReader]
) -> list[HistoryInput]:
    """The kept inputs that this model does not need, as optional fields, but for those that now have another type."""
    needed_identities = {each.identity for each in needed}
    features_in_use = {each.feature.name: each.feature for each in needed if each.role != "key"}
    features_in_use |= {reader.feature.name: reader.feature for reader in own_readers}
    others = []
    for each in kept_inputs:
        in_use = features_in_use.get(each.feature.name, each.feature)
        if each.identity not in needed_identities and (each.role == "key" or in_use.type == each.feature.type):
            others.append(replace(each, feature=replace(each.feature, optional=True, notation=in_use.notation)))
    return others
