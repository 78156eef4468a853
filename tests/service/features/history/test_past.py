"""Where a policy's past comes from, how it follows a change of version, and how it is erased."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import msgspec
import polars as pl
import pytest
from sqlalchemy import func, select

from breakeven_service.db.models import EntityRow, HistoryRecordRow
from breakeven_service.features.history_state import cleaning, records, views
from breakeven_service.features.history_state.catalog import LogIdentity, lock_catalog, read_catalog, save_catalog
from breakeven_service.features.policies import operations as policies
from breakeven_service.features.policies import past
from breakeven_service.features.policies.schemas import PolicyChange
from tests.support.cards import LATER, PAYMENTS, SETTINGS, TRAINING, as_records, payment
from tests.support.history_checks import entity, live, longest, probabilities, report, trained_probabilities
from tests.support.loans import ok, problem, score, train, upload

pytestmark = pytest.mark.usefixtures("cards")

GAP, REST = LATER.head(400), LATER.tail(-400)
SOON = REST.filter(pl.col("time") < REST["time"][0] + timedelta(days=1))  # within the delay


@pytest.fixture(scope="module")
def by_pair(api, cards):
    """A model with other keys, from a later file that has no ids."""
    upload(api, "cards-later", pl.concat([TRAINING, GAP]).drop("id"))
    history = {"keys": ["card", ["card", "shop"]], "amounts": []}
    return train(api, "by-pair", dataset="cards-later", **SETTINGS | {"history": history, "outcome_delay_days": 1})


@pytest.fixture(scope="module")
def plain(api, cards):
    return train(api, "plain-cards", dataset="cards", target="fraud", features=["amount"], effort="fast")["model"]


def add(api, name, frame):
    answer = ok(api.post(f"/v1/policies/{name}/history", content=frame.write_csv()))
    return answer["added"], answer["updated"], answer["unchanged"]


def record_count(api, name):
    return ok(api.get(f"/v1/policies/{name}/history"))["records"]


def expected_soon(api, frame=PAYMENTS, model="cards"):
    return pytest.approx(trained_probabilities(api, frame, model)[-len(REST) :][: len(SOON)], abs=1e-9)


def count_rows(shared, name):
    """The rows of a policy's records, and of its views' entities."""
    with shared.database() as database, database.read() as session:
        catalog = read_catalog(session.connection(), policies.find_policy(session, name).log_id)
        return (
            session.scalar(select(func.count()).where(HistoryRecordRow.history_id == catalog.id)),
            session.scalar(select(func.count()).where(EntityRow.view_id.in_([view.id for view in catalog.views]))),
        )


def test_past_records_count_once_with_or_without_ids_and_get_their_labels_later(api, name):
    path = live(api, name)
    assert add(api, name, GAP.head(100).drop("id", "fraud")) == (100, 0, 0)
    assert add(api, name, GAP.head(200).drop("fraud")) == (100, 100, 0)
    assert add(api, name, GAP.drop("id").tail(-100)) == (200, 100, 0)
    assert report(api, name, dict(GAP.head(100).select("id", "fraud").rows()))["recorded"] == 100
    assert add(api, name, pl.concat([TRAINING, GAP]).drop("id")) == (0, 0, len(TRAINING) + len(GAP))
    assert ok(api.get(f"{path}/decisions"))["items"] == []
    assert probabilities(api, name, as_records(SOON)) == expected_soon(api)


@pytest.mark.sqlite_only
def test_past_records_may_be_json_and_a_bad_one_refuses_all(api, name):
    path = live(api, name)
    good = payment("p", 1) | {"fraud": 1}
    for bad, words in [
        ({"time": None}, "has no value"),
        ({"time": "2999-01-01"}, "far in the future"),
        ({"amount": "much"}, "not a finite number"),
        ({"fraud": "perhaps"}, "not a class"),
        ({"id": None}, "identifies"),
    ]:
        refusal = problem(api.post(f"{path}/history", json={"records": [good, good | {"id": "q"} | bad]}), 422)
        assert words in refusal["detail"]
    problem(api.post(f"{path}/history", content=GAP.drop("card").write_csv()), 422, "absent_feature")
    assert entity(api, name, "card", "new card") is None
    for _ in range(2):
        answer = api.post(f"{path}/history", json={"records": [good]}, headers={"Idempotency-Key": name})
        assert ok(answer)["added"] == 1
    assert longest(api, name, "card", "NEW CARD", 49)["positives"] == 1


@pytest.mark.sqlite_only
def test_a_file_undoes_no_outcome_that_was_reported_or_withdrawn(api, name, by_pair):
    path = live(api, name)
    first, second = GAP.filter(fraud=1).head(2).iter_slices(1)
    score(api, name, as_records(GAP))
    report(api, name, {first["id"][0]: 0, second["id"][0]: 1})
    report(api, name, {second["id"][0]: None})
    assert add(api, name, pl.concat([first, second])) == (0, 0, 2)

    ok(api.patch(path, json={"model": "by-pair"}))  # whose file has both as positives
    is_first, is_second = (pl.col("id") == each["id"][0] for each in (first, second))
    reported = PAYMENTS.with_columns(fraud=pl.when(is_first).then(0).when(~is_second).then("fraud"))
    ok(api.post(f"{path}/rollback", json={"revision": 1}))
    assert probabilities(api, name, as_records(SOON)) == expected_soon(api, reported)


@pytest.mark.sqlite_only
def test_an_id_that_comes_with_another_time_is_warned_of(api, name):
    path = live(api, name)
    ok(api.post(f"{path}/history", json={"records": [payment("p", 1)]}))
    answer = ok(api.post(f"{path}/history", json={"records": [payment("p", 2) | {"fraud": 0}]}))
    assert (answer["added"], [each["code"] for each in answer["warning_details"]]) == (1, ["ids_taken"])
    ok(api.get(f"{path}/history/card/new card", params={"at": "0001-01-01T00:00:00+10:00"}))
    problem(api.get(f"{path}/history/shop/100", params={"at": "2020-01-01"}), 422)
    assert ok(api.get(f"{path}/history"))["last_time"] == payment("p", 2)["time"] + "Z"


@pytest.mark.sqlite_only
def test_a_file_without_ids_is_warned_of_and_a_key_is_no_id(api, name):
    path = live(api, name)
    answer = ok(api.post(f"{path}/history", content=GAP.head(3).rename({"id": "payment"}).write_csv()))
    assert [each["code"] for each in answer["warning_details"]] == ["no_ids"]
    problem(api.patch(path, json={"id_field": "card"}), 422, "history_needs_ids")


@pytest.mark.sqlite_only
def test_a_repeat_gets_its_first_decision_after_the_history_was_deleted(api, name, plain, by_pair):
    path = live(api, name)
    [first] = probabilities(api, name, [payment("old", 1)])
    ok(api.patch(path, json={"model": plain}))
    ok(api.delete(f"{path}/history"), 204)
    for model in (plain, "by-pair", "cards"):
        ok(api.patch(f"{path}?accept_new_fields=true", json={"model": model}))
        assert probabilities(api, name, [payment("old", 1)]) == [first]


def test_a_new_version_and_a_rollback_know_every_record(api, name, by_pair):
    path = live(api, name)
    score(api, name, as_records(GAP.head(200)))
    report(api, name, dict(GAP.head(100).select("id", "fraud").rows()))
    ok(api.patch(path, json={"model": "by-pair"}))
    assert record_count(api, name) == len(TRAINING) + len(GAP)
    half = len(SOON) // 2
    expected = trained_probabilities(api, PAYMENTS, "by-pair")[len(GAP) :]
    assert probabilities(api, name, as_records(SOON.head(half))) == pytest.approx(expected[:half], abs=1e-9)

    ok(api.post(f"{path}/rollback", json={"revision": 1}))
    expected = trained_probabilities(api, PAYMENTS)[len(GAP) :]
    assert probabilities(api, name, as_records(SOON.tail(-half))) == pytest.approx(expected[half : len(SOON)], abs=1e-9)
    assert score(api, name, as_records(SOON.head(1)))["results"][0]["replayed"]


def test_a_view_that_is_built_under_traffic_misses_nothing(api, shared, name, by_pair, monkeypatch):
    monkeypatch.setattr(records, "RECORDS_PER_TRANSACTION", 150)
    live(api, name)
    ids = []

    def keep_scoring(switched):
        while not switched.is_set():
            ids.append(f"{len(ids) * 7919 % 10}x{len(ids)}")  # all over the order in which the view is built
            score(api, name, [payment(ids[-1], 1)])
            report(api, name, {ids[len(ids) // 2]: len(ids) % 2})

    switched = threading.Event()
    with ThreadPoolExecutor(1) as pool, shared.database() as database:
        traffic = pool.submit(keep_scoring, switched)
        policies.change_policy(database, name, PolicyChange(model="by-pair"), policies.Author(name="test"))
        switched.set()
        traffic.result()
    outcomes = [ok(api.get(f"/v1/policies/{name}/decisions/{each}"))["outcome"] for each in ids]
    sums = longest(api, name, "card,shop", "new card,999", 25)
    assert entity(api, name, "card,shop", "new card,999")["records"] == len(ids) > 2
    assert (sums["known_outcomes"], sums["positives"]) == (len(ids) - outcomes.count(None), outcomes.count("1"))


def test_what_is_decided_while_history_is_switched_on_is_not_missed(api, shared, name, plain, monkeypatch):
    live(api, name, model=plain, keep_records=True)
    score(api, name, [payment("before", 1)])

    def then_decide(module, function_name):
        function = getattr(module, function_name)

        def call(*arguments):
            result = function(*arguments)
            score(api, name, [payment(function_name, 2)])
            return result

        monkeypatch.setattr(module, function_name, call)

    then_decide(past, "build_view")
    then_decide(policies, "prepare_past")
    author = policies.Author(name="test", accept_new_fields=True)
    with shared.database() as database:
        policies.change_policy(database, name, PolicyChange(model="cards"), author)
    assert entity(api, name, "card", "new card")["records"] == 3


@pytest.mark.sqlite_only
def test_decisions_that_were_not_kept_are_warned_of(api, name, plain):
    path = live(api, name, model=plain)
    score(api, name, [payment("lost", 1)])
    policy = ok(api.patch(f"{path}?accept_new_fields=true", json={"model": "cards"}))
    assert "history_has_gap" in [each["code"] for each in policy["warning_details"]]


@pytest.mark.sqlite_only
def test_assuming_that_flagged_records_are_positive_is_warned_of(api, name):
    path = live(api, name)
    for label, action, is_warned in ((1, "flag", True), (0, "pass", False)):
        policy = ok(api.patch(path, json={"assume_outcome": {"label": label, "actions": [action]}}))
        assert ("history_feeds_itself" in [each["code"] for each in policy["warning_details"]]) == is_warned


@pytest.mark.sqlite_only
def test_housekeeping_keeps_what_an_earlier_version_needs(api, shared, name):
    path = live(api, name)
    with shared.database() as database:
        with database.read() as session:
            policy = policies.find_policy(session, name)
            log = LogIdentity(policy.log_id, policy.secret)
            view = read_catalog(session.connection(), log.id).live_view
        shorter = msgspec.structs.replace(view.layout, half_lives=(60.0,))
        catalog, shorter_view = views.register_view(database, log, shorter, ())
        score(api, name, as_records(GAP))
        cleaning.drop_decayed(database, log.id, catalog, shorter_view, threading.Event())
    assert ok(api.get(f"{path}/history"))["records"] == len(TRAINING) + len(GAP)


@pytest.mark.sqlite_only
def test_history_covers_kept_records_from_before_it_and_a_version_without_it(api, name, plain):
    path = live(api, name, model=plain, keep_records=True)
    score(api, name, as_records(GAP.head(200)))
    report(api, name, dict(GAP.head(200).select("id", "fraud").rows()))
    ok(api.patch(f"{path}?accept_new_fields=true", json={"model": "cards", "keep_records": False}))
    problem(api.delete(f"{path}/history"), 409, "history_in_use")
    ok(api.patch(path, json={"model": plain}))
    score(api, name, [*as_records(GAP.tail(-200)), {"id": "bare", "amount": 1}])
    report(api, name, dict(GAP.tail(-200).select("id", "fraud").rows()))
    assert score(api, name, as_records(GAP.head(1)))["results"][0]["replayed"]
    ok(api.post(f"{path}/rollback?accept_new_fields=true", json={"revision": 2}))
    assert probabilities(api, name, as_records(SOON)) == expected_soon(api)

    ok(api.patch(path, json={"model": plain}))
    ok(api.delete(f"{path}/history"), 204)
    assert score(api, name, [payment("after", 1)])["results"][0]["stored"]
    problem(api.get(f"{path}/history"), 409, "no_history")


def test_an_erased_record_leaves_no_trace_even_under_a_new_version(api, name, by_pair):
    path = live(api, name)
    score(api, name, [*as_records(GAP), payment("only", 1)])
    report(api, name, dict(GAP.select("id", "fraud").rows()))
    erased = [TRAINING["id"][-1], *GAP.filter(fraud=1)["id"][:3]]
    for record_id in [*erased, "only"]:
        ok(api.delete(f"{path}/decisions/{record_id}"), 204)
    assert entity(api, name, "card", "new card") is None
    without = PAYMENTS.filter(~pl.col("id").is_in(erased))
    assert probabilities(api, name, as_records(SOON)) == expected_soon(api, without)
    before = record_count(api, name)
    ok(api.patch(path, json={"model": "by-pair"}))
    assert record_count(api, name) == before


def test_an_erased_entity_is_new_again_even_under_a_new_version(api, name, by_pair):
    path = live(api, name)
    card, shop = TRAINING.select("card", "shop").row(-1)
    shop_before = longest(api, name, "shop", shop, 1)
    ok(api.delete(f"{path}/history/card/{card}"), 204)
    assert entity(api, name, "card", card) is None
    assert longest(api, name, "shop", shop, 1) == shop_before
    problem(api.delete(f"{path}/history/card/{card}"), 404, "entity_not_found")
    score(api, name, [payment("again", 1, card)])
    ok(api.patch(path, json={"model": "by-pair"}))
    assert entity(api, name, "card", card)["records"] == 1
    assert entity(api, name, "card,shop", f"{card},{shop}") is None
    assert record_count(api, name) == len(TRAINING) + len(GAP) + 1


def test_what_has_decayed_or_is_no_longer_needed_is_dropped(api, shared, name, by_pair):
    path = live(api, name, model="by-pair")
    ok(api.patch(f"{path}?accept_new_fields=true", json={"model": "cards"}))
    before = count_rows(shared, name)
    score(api, name, [payment(f"wrong {number}", 24 * 1000, "x") for number in range(50)])
    score(api, name, [payment(f"right {number}", 1, "x") for number in range(60)])
    with shared.database() as database:
        cleaning.clean_histories(database, threading.Event())
        assert count_rows(shared, name)[0] == before[0] + 110

        score(api, name, [payment(f"later {number}", 24 * 1000, "y") for number in range(1000)])
        with database.write() as session:
            log_id = policies.find_policy(session, name).log_id
            catalog = lock_catalog(session.connection(), log_id)
            [old] = [view for view in catalog.views if view.needed_until]
            save_catalog(session.connection(), log_id, catalog.with_view(msgspec.structs.replace(old, needed_until=1)))
        assert catalog.live_view.layout.horizon < 990 * 86400
        cleaning.clean_histories(database, threading.Event())
        assert count_rows(shared, name) == (1050, 3)

        ok(api.delete(f"{path}?purge=true"), 204)
        with database.read() as session:
            assert session.scalar(select(func.count()).where(HistoryRecordRow.history_id == catalog.id)) == 0
            assert (
                session.scalar(select(func.count()).where(EntityRow.view_id.in_([old.id, catalog.live_view.id]))) == 0
            )
