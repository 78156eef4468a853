"""Sends a stream's later rows through a live policy, as they and their outcomes would arrive."""

from collections.abc import Callable
from typing import Any

import polars as pl

from benchmarks.history.streams import Stream
from benchmarks.promise.simulators import Scenario
from benchmarks.promise.trial import Trial
from benchmarks.quality.cases import TARGET
from breakeven import Client
from breakeven._base.arrays import Floats
from breakeven.client.policies import RemotePolicy

STEPS = 200  # into which the test period is cut

# Picks the test rows whose outcomes are ever reported, given their label and the action that they got.
Reporting = Callable[[pl.Series, pl.Series], pl.Series]


def replay(
    policy: RemotePolicy, stream: Stream, is_reported: Reporting | None = None, *, reports_ahead: bool = False
) -> pl.DataFrame:
    """The test rows' results. The policy starts with the past of the training rows, and is given those of the gap.

    The rows of a step are one batch. Before it, the outcomes that are due by its first row are reported: none is early,
    and some are up to a step late. With `reports_ahead` it is those due by its last row, for the policy to hold back.
    """
    time = pl.col(stream.time)
    outcome_columns = (stream.id, stream.time, TARGET)
    gap_from = stream.test_from - stream.delay
    policy.add_history(stream.between(gap_from, stream.test_from).drop(TARGET))
    # Training may have taken its last rows' labels as too young to trust. By now they are not.
    pending = stream.between(gap_from - stream.delay, stream.test_from).select(outcome_columns)

    results = []
    test = stream.case.test
    step = stream.delay if reports_ahead else (test[stream.time][-1] - stream.test_from) / STEPS
    for _, rows in test.group_by(time.dt.truncate(step), maintain_order=True):
        is_due = time + stream.delay <= rows[stream.time][-1 if reports_ahead else 0]
        if not (due := pending.filter(is_due)).is_empty():
            policy.report_outcomes(due.drop(stream.time))
        results.append(policy.score(rows.drop(TARGET)))
        reported = rows if is_reported is None else rows.filter(is_reported(rows[TARGET], results[-1]["action"]))
        pending = pl.concat([pending.filter(~is_due), reported.select(outcome_columns)])
    return pl.concat(results)


def scenario_of(stream: Stream, *, history: bool) -> Scenario:
    case = stream.case
    return Scenario(case.train, case.test, stream.settings | {"history": history}, is_stable=False)


class ReplayTrial(Trial):
    """A trial of a version with `"history": true`, whose later rows are replayed."""

    def __init__(self, client: Client, name: str, stream: Stream) -> None:
        self._stream = stream
        self._probes = 0
        super().__init__(client, name, scenario_of(stream, history=True), stream.case.ratios)

    @property
    def history(self) -> dict[str, Any] | None:
        """What the version chose. It is None if nothing paid."""
        return self._version["history"]

    def _lasting_settings(self) -> dict[str, Any]:
        return {"id_field": self._stream.id}

    def _score_later_rows(self) -> Floats:
        results = replay(self._policy, self._stream) if self.history else self._policy.score(self._records)
        return results["probability"].to_numpy()

    def _make_probe(self) -> pl.DataFrame:
        """It has a new id, since a repeat would get its first decision again."""
        self._probes += 1
        ids = self._stream.rows[self._stream.id]
        new_id = ids.max() + self._probes if ids.dtype.is_integer() else f"probe{self._probes}"
        return self._records.tail(1).with_columns(pl.lit(new_id).alias(ids.name))
