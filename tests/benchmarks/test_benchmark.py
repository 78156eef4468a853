import numpy as np
import polars as pl
import pytest

from benchmarks.quality import report
from benchmarks.quality.cases import Case, Prediction, read_folder
from benchmarks.quality.measures import avoidable_cost, real_measures, row_weights
from benchmarks.quality.synthetic import PROBLEMS


def test_savings_match_a_worked_example():
    labels = [1, 1] + [0] * 8  # so the ratios are 5, 20, 2, 4 and 8
    costs = {"cost_fp": 2.0, "cost_fn": pl.Series([30.0] + [10.0] * 9), "cost_tp": 1.0, "cost_tn": 0.0}
    rows = pl.DataFrame({"label": labels}).with_columns(**costs)
    one_miss_one_false_alarm = Prediction(0.0, np.array([0.9, 0.001, 0.9] + [0.001] * 7))
    measures = real_measures(Case("", 0, rows, rows), one_miss_one_false_alarm, row_weights("", 10))
    assert measures["savings"][0] == pytest.approx(1 - np.mean([6 / 8, 21 / 8, 3 / 4, 5 / 8, 9 / 8]))
    assert measures["record_savings"][0] == pytest.approx(1 - 13 / 18)


def test_only_the_true_probability_has_no_avoidable_cost():
    case = PROBLEMS[-1].case(0)
    assert avoidable_cost(case, Prediction(0.0, case.truth)) == 0
    assert avoidable_cost(case, Prediction(0.0, case.truth / 2)) > 0.01


def test_a_set_on_which_a_peer_is_clearly_better_is_named(tmp_path):
    pl.DataFrame({"x": np.arange(2000), "label": np.arange(2000) % 10 == 0}).cast(pl.Int64).write_csv(
        tmp_path / "t.csv"
    )
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    results = {"blind": {}, "seer": {}}
    for case in read_folder(tmp_path):
        weights = row_weights(case.name, 2000)[:, case.test_rows]
        for method, probability in (("blind", np.full(600, 0.1)), ("seer", case.labels)):
            results[method][case.seed] = real_measures(case, Prediction(1.0, probability), weights)
    assert list(results["seer"]) == [0, 1, 2, 3]
    assert "| t |" in report.against_peers({"t": results}, "blind", ["seer"])
    assert "| none |" in report.against_peers({"t": results}, "seer", ["blind"])
