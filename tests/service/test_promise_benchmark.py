from dataclasses import replace

import pytest

from benchmarks.promise import report
from benchmarks.promise.simulators import SIMULATORS, simulate
from benchmarks.promise.trial import SOURCES, Figure, Result, Trial
from breakeven import Client

pytestmark = pytest.mark.sqlite_only


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_simulator_is_seeded_and_its_later_rows_are_like_its_table(name):
    first, again, other = (simulate(name, seed, rows=400) for seed in (0, 0, 1))
    assert first.train.equals(again.train) and not first.train.equals(other.train)
    assert set(first.later.columns) == set(first.train.columns) - {"weight"}
    if "time" in first.train.columns:
        assert first.train["time"].max() <= first.later["time"].min()


def test_what_is_shown_for_independent_rows_comes_true(api):
    scenario = simulate("independent", 0, rows=1500)
    scenario = replace(scenario, settings={"effort": "fast"})
    with Client(str(api.base_url)) as client:
        result = Trial(client, "promised", scenario, ratios=(10, 20, 40)).run()
    assert {figure.source for figure in result.figures} == set(SOURCES)
    assert sum(figure.is_covered for figure in result.figures) >= 0.7 * len(result.figures)
    assert result.calibration == pytest.approx(1, abs=0.3)


def test_a_broken_promise_is_reported_as_missed():
    def results(delivered):
        figures = [Figure("evaluation", "savings", 0.5, 0.45, 0.55, each) for each in delivered]
        return {"cards": [Result({"scheme": "time"}, 1.0, 0, [figure]) for figure in figures]}

    kept = results([0.5] * 19 + [0.56])
    assert "missed" not in report.targets(kept, kept, {"cards": 0.4})
    broken = results([0.3, 0.5])
    assert report.targets(broken, broken, {"cards": 0.45}).count("missed") == 4
