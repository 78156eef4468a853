"""Decides which of a table's columns, if any, says when each row came."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput
from breakeven.evaluation.metrics import Ranking
from breakeven.tables.table import Table, as_floats
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_model_features
from breakeven.training.validation import column_names as names
from breakeven.training.validation.bursts import BurstSearch
from breakeven.training.validation.dependence import (
    SIGNIFICANT_Z,
    FlatteryProbe,
    entities_have_bursts,
    rate_changes,
    rate_ends_elsewhere,
    rate_has_bursts,
)
from breakeven.training.validation.timelines import (
    Timeline,
    has_a_faint_sign_of_time,
    has_a_sign_of_time,
    is_file_order,
    list_numbers,
    list_timelines,
    rank_correlation,
)

# Each takes two small fits to measure.
_MAX_MEASURED = 4
# Two dates that are this closely correlated are two moments of one event.
_SAME_EVENT_CORRELATION = 0.5
# A file is sorted by a column that changes between fewer rows than this many times its distinct values.
_MAX_RUNS_PER_VALUE = 2
# A number whose AUC is further than this from a half is a predictor. Positives lie together along any predictor.
_MAX_AUC_DEPARTURE = 0.1
_BURSTS = "an entity's positives come in bursts along it"


@dataclass(frozen=True)
class FoundTime:
    """A column that seems to order the rows. `evidence` completes the sentence "it was taken for the time because"."""

    timeline: Timeline
    evidence: str


class TimeFinder:
    """Looks for the time among `columns`. `timelines` are those that could be it, by their type and name."""

    def __init__(self, table: Table, labels: Labels, options: TrainingOptions, columns: Collection[str]) -> None:
        self._table = table
        self._labels = labels
        self._options = options
        self._columns = columns
        self._is_positive = labels.codes == len(labels.classes) - 1
        self.timelines = list_timelines(table, labels.rows, columns)

    def find(self, entities: Sequence[Ints]) -> Iterator[FoundTime]:
        """Yields the columns that seem to be the time, the likeliest first.

        `entities` has, for each column that is named as one of entities, a number for each row.
        """
        others = []
        for timeline in sorted((each for each in self.timelines if each.kind != "serial"), key=_preference):
            if is_file_order(timeline.times):
                yield FoundTime(timeline, "the file is in its order")
            else:
                others.append(timeline)

        plain = [
            FoundTime(timeline, "it looks like the moment of each row")
            for timeline in others
            if self._is_plainly_an_event(timeline, has_entities=bool(entities))
        ]
        if len(plain) != 1:
            yield from self._measure(_one_for_each_event(others)[:_MAX_MEASURED], entities)
        yield from plain

        for timeline in self.timelines:
            if timeline.kind == "serial" and not self._is_sorted_by_another(timeline.name):
                yield from self._measure([timeline], entities)

    def find_for_history(self) -> Iterator[FoundTime]:
        """Yields the only column that can be the time, if there is just one. History needs no more evidence."""
        timelines = [each for each in self.timelines if each.kind != "serial"]
        if len(timelines) == 1 and not names.has_word(timelines[0].name, names.ATTRIBUTE):
            yield FoundTime(timelines[0], "history needs one, and no other column can be it")

    def find_by_bursts(self, entities: Sequence[Ints], search: BurstSearch) -> Iterator[FoundTime]:
        """Yields columns that nothing shows to be the time but the way that an entity's positives lie along them.

        The entities are the known ones, or else any that the `search` finds.
        """
        if not entities and not search.candidates:
            return
        tried = [timeline for timeline in self.timelines if timeline.has_unit]
        doubtful = [
            number
            for number in list_numbers(self._table, self._labels.rows, self._columns)
            if all(number.name != each.name for each in tried)
            and (has_a_sign_of_time(number) or has_a_faint_sign_of_time(number))
            and not self._ranks_the_labels(number)
        ]
        for timeline in filter(has_a_sign_of_time, doubtful):
            if any(entities_have_bursts(timeline.times, each, self._is_positive) for each in entities):
                yield FoundTime(timeline, _BURSTS)
        # The search's test is the stricter one, so a faint sign is enough for it.
        for timeline in [*sorted(tried, key=_preference), *doubtful][:_MAX_MEASURED]:
            if search.find_entities(timeline.filled()) is not None:
                yield FoundTime(timeline, _BURSTS)

    def _ranks_the_labels(self, timeline: Timeline) -> bool:
        auc = Ranking.from_scores(timeline.times, self._is_positive, self._labels.weights).auc()
        return bool(abs(auc - 0.5) > _MAX_AUC_DEPARTURE)

    def _is_plainly_an_event(self, timeline: Timeline, *, has_entities: bool) -> bool:
        if names.has_word(timeline.name, names.ATTRIBUTE):
            return False
        has_delay = bool(self._options.outcome_delay_days)
        return timeline.has_time_of_day or has_delay or (has_entities and names.has_word(timeline.name, names.TIME))

    def _measure(self, timelines: list[Timeline], entities: Sequence[Ints]) -> Iterator[FoundTime]:
        """Yields those along which the rows are not alike, starting with the one that a random split flatters most."""
        measured = [(self._flattery(timeline), timeline) for timeline in timelines]
        for flattery, timeline in sorted(measured, key=lambda pair: -pair[0]):
            if flattery >= SIGNIFICANT_Z:
                yield FoundTime(timeline, "a trial model did worse across it than on rows held out at random")
            elif any(entities_have_bursts(timeline.filled(), each, self._is_positive) for each in entities):
                yield FoundTime(timeline, _BURSTS)
            elif _choose_rate_test(timeline)(timeline.times[timeline.is_known], self._is_positive[timeline.is_known]):
                yield FoundTime(timeline, "the positive rate changes along it")

    def _flattery(self, timeline: Timeline) -> float:
        return 0.0 if self._probe is None else self._probe.flattery(timeline.filled())

    @cached_property
    def _probe(self) -> FlatteryProbe | None:
        """A probe that reads no time, or None if there is nothing else to read."""
        try:
            features, _left_out = choose_model_features(self._table, self._labels.rows, self._options)
        except InvalidInput:
            return None
        time_names = {timeline.name for timeline in self.timelines}
        others = [feature for feature in features if feature.name not in time_names]
        return FlatteryProbe(self._table.take(self._labels.rows), others, self._is_positive) if others else None

    def _is_sorted_by_another(self, name: str) -> bool:
        """Whether the file was sorted by the label or by some other column, and only then numbered."""
        for other in {*self._columns, self._options.target} - {name}:
            column = self._table.columns[other][self._labels.rows]
            distinct = column.n_unique()
            if self._table.type_of(other) != "category" and is_file_order(as_floats(column)):
                if distinct < len(column) or not names.names_an_entity(other):
                    return True
            elif 1 < distinct <= len(column) / 4 and len(column.rle()) <= _MAX_RUNS_PER_VALUE * distinct:
                return True
        return False


def _choose_rate_test(timeline: Timeline) -> Callable[[Floats, Flags], bool]:
    """Returns the test of whether the rate changes in a way that only time would explain."""
    if timeline.kind == "serial":
        return rate_ends_elsewhere  # it is no feature, so bursts along it cannot be memorised
    if names.has_word(timeline.name, names.TIME) and not names.has_word(timeline.name, names.ATTRIBUTE):
        return rate_changes
    return rate_has_bursts  # a smooth change may be the effect of an age or a tenure


def _preference(timeline: Timeline) -> tuple[bool, bool, bool, float]:
    """Sorts the likelier time first."""
    is_attribute = names.has_word(timeline.name, names.ATTRIBUTE)
    return not timeline.is_known.all(), is_attribute, not timeline.has_dates, _unevenness(timeline.times)


def _unevenness(times: Floats) -> float:
    """The largest gap between the share of rows and the share of the span that have passed.

    A file is cut out by its event's time, which therefore starts and ends sharply. Other dates trail off.
    """
    ordered = np.sort(times[~np.isnan(times)])
    return float(np.abs((ordered - ordered[0]) / np.ptp(ordered) - np.linspace(0, 1, len(ordered))).max())


def _one_for_each_event(timelines: list[Timeline]) -> list[Timeline]:
    """Keeps the first of any timelines that move together."""
    kept: list[Timeline] = []
    for timeline in timelines:
        if all(rank_correlation(timeline.times, other.times) < _SAME_EVENT_CORRELATION for other in kept):
            kept.append(timeline)
    return kept
