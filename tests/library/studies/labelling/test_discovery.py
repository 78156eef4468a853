import numpy as np
import pytest
from scipy.spatial import KDTree

from benchmarks.labelling.discovery import discovery_of, questions
from benchmarks.labelling.planted import BACKGROUNDS, NOISE, normal, plant, random_questions
from benchmarks.quality.product import table_of
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput
from breakeven.studies.labelling.discovery import Discovery
from breakeven.studies.labelling.neighbours import NeighbourIndex
from breakeven.training.options import TrainingOptions

SIZES = [12, 30, 150]


def planted(name="normal, 8 columns"):
    rng = np.random.default_rng(5)
    return plant(BACKGROUNDS[name](rng, 2500), SIZES, rng, spread=0.01)


def test_the_neighbours_are_those_of_a_tree():
    points = np.random.default_rng(0).random((2100, 5), np.float32) - 0.5
    assert NeighbourIndex(points).nearest(points[:300], 20)[1] == pytest.approx(
        KDTree(points).query(points[:300], 20)[0], abs=1e-5
    )


def test_the_questions_of_random_picking_match_a_simulation():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], [185, 5, 10])
    asked = [np.unique(rng.permutation(groups), return_index=True)[1][1:].max() + 1 for _ in range(3000)]
    assert random_questions(200, [5, 10]) == pytest.approx(np.mean(asked), rel=0.04)


@pytest.mark.parametrize("name", ["uniform, 3 columns", "normal, 40 columns", "mixed types", "correlated"])
def test_every_planted_group_is_met_in_a_fifth_of_the_random_questions(name):
    frame, groups = planted(name)
    assert np.isfinite(questions(discovery_of(frame), groups, random_questions(frame.height, SIZES) / 5))


def test_answers_close_groups_and_no_row_is_asked_twice():
    frame, groups = planted()
    discovery = discovery_of(frame)
    first = discovery.propose(3, {})
    assert sorted(groups[each.row] for each in first) == [1, 2, 3] and all(each.confident for each in first)
    assert [each.group_rows for each in first] == pytest.approx(
        [SIZES[groups[each.row] - 1] for each in first], rel=0.7
    )
    later = discovery.propose(20, {each.row: f"kind {groups[each.row]}" for each in first})
    assert not any(each.confident or groups[each.row] for each in later)
    assert sorted(each.row for each in discovery.propose(5000, {0: None})) == list(range(1, frame.height))


def test_where_a_group_overlaps_the_majority_an_ordinary_answer_does_not_close_it():
    rng = np.random.default_rng(5)
    frame, groups = plant(normal(2)(rng, 2500), [60], rng, spread=0.015)
    discovery = discovery_of(frame)
    row = discovery.propose(1, {})[0].row
    assert groups[row] == 1
    again, closed = (discovery.propose(30, {row: label}, ordinary="OK") for label in ("ok", "odd"))
    assert sum(groups[each.row] for each in again) > sum(groups[each.row] for each in closed)


@pytest.mark.parametrize("name", NOISE)
def test_noise_gives_no_confidence(name):
    assert not any(each.confident for each in discovery_of(NOISE[name](np.random.default_rng(6), 1200)).propose(20, {}))


@pytest.mark.parametrize(("rows", "seconds"), [(5, np.inf), (30, np.inf), (500, 0)])
def test_a_tiny_table_or_a_spent_budget_still_gives_rows(rows, seconds):
    discovery = Discovery(
        table_of(normal(3)(np.random.default_rng(0), rows)), TrainingOptions(target=""), Deadline(seconds)
    )
    assert len({each.row for each in discovery.propose(10, {})}) == min(rows, 10)
    assert ["time budget" in each.detail for each in discovery.warnings] == [True] * (seconds == 0)


def test_one_column_is_refused():
    with pytest.raises(InvalidInput, match="two columns"):
        discovery_of(normal(1)(np.random.default_rng(0), 100))
