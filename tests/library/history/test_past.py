import numpy as np

from breakeven.history.past import RecordValues, match_copies


def records(values, details):
    return RecordValues(np.array(values, float), np.zeros(len(values), int), np.array(details, float)[:, None])


def pairs(past, new):
    return sorted(zip(*(indices.tolist() for indices in match_copies(past, new)), strict=True))


def test_a_copy_is_known_by_its_time_keys_and_amounts_whatever_else_changed():
    past = records([[1.7e9, -5, 0.1], [1.7e9 + 1, np.nan, 2]], [1, 2])
    new = records([[1.7e9 + 1, np.nan, 2], [1.7e9 + 2, -5, 0.1], [1.7e9, -5, np.float32(0.1)]], [7, 8, 9])
    assert pairs(past, new) == [(0, 1), (2, 0)]


def test_records_of_one_day_and_shop_are_told_apart_by_their_details_and_match_once():
    past = records([[1, -5]] * 3, [1, 2, 2])
    new = records([[1, -5]] * 4, [3, 2, 2, 2])
    assert pairs(past, new) == [(1, 1), (2, 2)]
