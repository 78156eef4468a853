from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csc_array

from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput
from breakeven.studies.rare.associations import find_associations
from breakeven.studies.rare.items import build_baskets_from_lines, build_baskets_from_rows
from breakeven.studies.rare.itemsets import SupportCounter, find_frequent_sets
from breakeven_service.features.studies.rare.schemas import AssociationsRequest
from tests.support.planted import as_table, noise, orders

PAIR = ("Caviar", "vodka")
KIT = ("tent", "stove", "mat", "lamp", "rope")


def of_orders(frame, seconds=float("inf"), **options):
    baskets = build_baskets_from_lines(as_table(frame), item="product", basket="order", separator=None, min_rows=5)
    return find_associations(baskets, AssociationsRequest(**options), Deadline(seconds))


def of_rows(frame, **options):
    return find_associations(
        build_baskets_from_rows(as_table(frame), min_rows=5), AssociationsRequest(**options), Deadline()
    )


def sets_in(found):
    return [{*each.antecedent, *each.consequent} for each in found.items]


@pytest.fixture(scope="module")
def shop():
    return orders(10_000, bundles=[(PAIR, 12), (KIT, 30), (("product 0", "product 1"), 3000)], products=150)


def test_rare_bundles_are_found_once_each_and_common_ones_are_not(shop):
    found = of_orders(shop, min_lift=1)
    assert sets_in(found) == [set(PAIR), set(KIT)]
    pair = found.items[0]
    count = shop["order"].n_unique()
    first, second = (set(shop.filter(product=side[0])["order"]) for side in (pair.antecedent, pair.consequent))
    assert (found.rows, pair.rows, pair.support) == (count, len(first & second), len(first & second) / count)
    assert pair.confidence == pytest.approx(pair.rows / len(first))
    assert pair.lift == pytest.approx(pair.confidence * count / len(second))
    assert {"product 0", "product 1"} in sets_in(of_orders(shop, rare_below=1, min_lift=1))


def test_an_items_own_minimum_decides(shop):
    assert sets_in(of_orders(shop, min_supports={"caviar": 0.002, "vodka": 0.002})) == [set(KIT)]
    assert set(PAIR) in sets_in(of_orders(shop, min_supports={"caviar": 0.002}))
    assert sets_in(of_orders(shop, min_rows=20)) == [set(KIT)]


def test_values_rank_the_rules_and_unknown_items_are_named(shop):
    found = of_orders(shop, values={"tent": 100, "stove": 20, "caviar": 50, "yacht": 1}, size=1)
    assert sets_in(found) == [set(KIT)] and found.items[0].value == 120 * found.items[0].rows
    assert found.has_more and "yacht" in found.warnings[0]
    with pytest.raises(InvalidInput, match='Did you mean "Caviar"'):
        of_orders(shop, values={"kaviar": 50})


def test_noise_gives_nothing_even_with_no_floor_on_lift():
    for seed in range(4):
        assert of_orders(orders(5000, seed, products=150), min_lift=1).items == []
        assert of_rows(noise(3000, seed), min_lift=1, max_items=4).items == []


def test_a_rule_that_needs_two_items_is_found_and_not_repeated_with_a_third():
    random = np.random.default_rng(0)
    table = {name: random.choice(list("ABCDEFGH"), 20_000) for name in ("plant", "shift", "line")}
    fails = (table["plant"] == "A") & (table["shift"] == "B") & (random.random(20_000) < 0.5)
    found = of_rows(pl.DataFrame(table | {"failed": fails * 1.0}), max_items=4)
    assert sets_in(found) == [{"plant is A", "shift is B", "failed"}]


def test_a_rows_items_are_its_categories_yeses_gaps_and_tails():
    places = np.arange(1000)
    frame = pl.DataFrame(
        {
            "amount": places * 1.0,
            "kind": np.where(places < 10, "Rare one", np.where(places < 15, " rare ONE", "usual")),
            "gift": np.where(places < 100, "Yes", "no"),
            "paid": np.where(places < 990, 1.0, 0.0),
            "floor": np.where(places < 20, np.nan, places % 2 + 2.0),
            "day": pl.Series(places * 86_400 * 10**6).cast(pl.Datetime("us", "UTC")),
        },
        nan_to_null=True,
    )
    baskets = build_baskets_from_rows(as_table(frame), min_rows=5)
    assert dict(zip(baskets.names, baskets.has.sum(axis=0), strict=True)) == {
        "amount <= 30": 31,
        "amount > 950": 49,
        'kind is "Rare one"': 15,
        "gift": 100,
        "paid is 0": 10,
        "floor is 2": 490,
        "floor is 3": 490,
        "floor is missing": 20,
        "day <= 1970-02-01": 32,
        "day > 1972-08-07": 50,
    }


def test_lists_in_a_cell_are_split_and_an_item_counts_once():
    frame = pl.DataFrame({"tags": ["a; B;b", "b;", None, "c", "a"] * 5})
    baskets = build_baskets_from_lines(as_table(frame), item="tags", basket=None, separator=";", min_rows=6)
    assert (baskets.names, baskets.has.shape[0], baskets.has.sum(axis=0).tolist()) == (["a", "b"], 25, [10, 10])
    with pytest.raises(InvalidInput, match='No row has an item in "tags"'):
        build_baskets_from_lines(as_table(frame.slice(2, 1)), item="tags", basket=None, separator=";", min_rows=6)


def test_the_frequent_sets_are_those_that_reach_their_lowest_minimum():
    has = np.random.default_rng(0).random((400, 9)) < np.linspace(0.1, 0.6, 9)
    counter = SupportCounter(csc_array(has))
    minimums = np.linspace(5, 45, 9)
    for size in (2, 3, 4):
        expected = {own for own in combinations(range(9), size) if has[:, own].all(axis=1).sum() >= minimums[own[0]]}
        found = (each for first in range(9) for each in find_frequent_sets(counter, (first,), minimums[first], size))
        assert {(*prefix, item) for prefix, last in found for item in last} == expected != set()


def test_a_spent_budget_still_answers_and_says_so(shop):
    found = of_orders(shop, seconds=0)
    assert found.items == [] and "budget_seconds" in found.warnings[0]
