"""History through the Python client. These are here, and not with the library's tests, to share the model `cards`."""

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from breakeven import Client, errors
from breakeven.client.promotion import apply_policy, export_policy
from tests.support.cards import LATER, TRAINING, as_records, payment
from tests.support.loans import ok

pytestmark = pytest.mark.sqlite_only

# Times are cut to the hour, so that chunks part records of one time.
ROWS = LATER.head(400).with_columns(pl.col("time").dt.truncate("1h")).drop("fraud")
SHUFFLED = ROWS.sample(fraction=1, shuffle=True, seed=0)
SETTINGS = {"model": "cards", "costs": {"ratio": 20}, "id_field": "id"}


@pytest.fixture(scope="module")
def local(api, cards):
    with Client(str(api.base_url)) as client:
        yield client


@pytest.fixture
def policy(local, name):
    local.policy(name).set(**SETTINGS)
    return local.policy(name)


@pytest.fixture(scope="module")
def in_one_request(local):
    """The results of `ROWS`, with their ids as `number`."""
    policy = local.policy("cards-in-one-request")
    policy.set(**SETTINGS)
    return policy.score(ROWS).with_columns(number=ROWS["id"])


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("breakeven.client.chunks.CHUNK_ROWS", 70)
    monkeypatch.setattr("breakeven.client.chunks.WHOLE_FILE_BYTES", 0)
    monkeypatch.setattr("breakeven.client.history.CHUNK_RECORDS", 70)
    monkeypatch.setattr("breakeven.client.history.WHOLE_FILE_BYTES", 0)
    monkeypatch.setattr("breakeven.scoring.bulk.blocks.BLOCK_BYTES", 2**11)
    monkeypatch.setattr("breakeven.scoring.bulk.blocks._MIN_SAMPLE_BYTES", 2**11)


def assert_decided_alike(results, rows, in_one_request):
    expected = rows.select(number="id").join(in_one_request, on="number", maintain_order="left")
    columns = ["id", "action", "probability", "warning"]
    assert_frame_equal(results.select(columns), expected.select(columns), rel_tol=1e-6)


def refuse_over(monkeypatch, policy, max_rows):
    """Has the policy's server seem to take only so many rows in a request."""
    send = policy._transport.send

    def send_if_small(method, path, body=None, **options):
        if body is not None and len(pl.read_ipc_stream(body)) > max_rows:
            raise errors.TooLarge("too_many_records", "Too many.")
        return send(method, path, body, **options)

    monkeypatch.setattr(policy._transport, "send", send_if_small)


@pytest.mark.parametrize("form", ["frame", "parquet", "csv", "sorted csv"])
def test_chunks_give_what_one_request_gives(policy, in_one_request, small_parts, tmp_path, form):
    rows = ROWS if form == "sorted csv" else SHUFFLED
    path = tmp_path / "rows"
    if form == "parquet":
        rows.write_parquet(path)
    else:
        rows.write_csv(path, datetime_format="%d/%m/%Y %H:%M")  # which does not sort as text
    parts = list(policy.score_in_parts(rows if form == "frame" else path, keep=["card"], date_order="dmy"))
    assert (len(parts) > 1) == (form == "sorted csv")
    assert_decided_alike(pl.concat(parts), rows, in_one_request)
    assert pl.concat(parts)["card"].to_list() == rows["card"].to_list()


def test_a_table_that_the_server_finds_too_large_is_sorted_too(policy, in_one_request, monkeypatch):
    refuse_over(monkeypatch, policy, 150)
    assert_decided_alike(policy.score(SHUFFLED), SHUFFLED, in_one_request)


def test_a_bad_row_is_named_by_its_place_in_the_input(policy, small_parts):
    rows = ROWS.reverse().cast(pl.String)
    rows[5, "amount"] = "much"
    with pytest.raises(errors.InvalidInput, match=r"^Line 7: .*The 350 earliest records were decided") as caught:
        policy.score(rows.write_csv().encode())
    assert caught.value.faults[0].pointer == "/records/5/amount"

    rows[9, "time"] = "soon"
    results = policy.score(rows.write_csv().encode() + b"short,row\n", on_error="report")
    assert results["error"].is_not_null().arg_true().to_list() == [5, 9, 400]
    assert results["replayed"].sum() == 350


def test_a_row_with_no_time_is_refused_before_any_is_decided(policy, small_parts):
    rows = ROWS.clone()
    rows[399, "time"] = None
    with pytest.raises(errors.InvalidInput, match=r"^Record 399: "):
        policy.score(rows)
    assert policy.describe_history()["records"] == len(TRAINING)


def test_past_records_count_once_in_any_form(policy, small_parts, monkeypatch, tmp_path):
    twins = pl.concat([ROWS, ROWS]).drop("id")  # each record twice, with nothing to tell the two apart
    twins.write_csv(tmp_path / "past.csv")
    report = policy.add_history(tmp_path / "past.csv")
    assert (report["added"], [warning["code"] for warning in report["warning_details"]]) == (
        800,
        ["no_ids", "no_labels"],
    )
    assert policy.add_history(as_records(twins))["unchanged"] == 800
    refuse_over(monkeypatch, policy, 40)
    assert policy.add_history(twins.to_pandas())["unchanged"] == 800

    late_fault = ROWS.reverse().with_columns(amount=pl.when(pl.int_range(400) == 3).then(float("inf")).otherwise(1))
    with pytest.raises(errors.InvalidInput, match=r"^Record 3: .* other records were taken"):
        policy.add_history(late_fault)


@pytest.mark.parametrize("card", ["a/b?c#d %2F,é\\", ".."])
def test_any_text_names_an_entity(policy, card):
    assert policy.add_history([payment("past", 1, card=card)])["added"] == 1
    entity = policy.entity("card", card, at=payment("", 2)["time"])
    assert (entity["value"], entity["records"]) == (card, 1)
    policy.erase_entity("card", card)
    with pytest.raises(errors.NotFound, match="has no record"):
        policy.entity("card", card)


def test_an_index_that_history_names_is_sent(local, name, monkeypatch):
    monkeypatch.setattr("breakeven.client.client.start_job", lambda *_: None)
    frame = pd.DataFrame({"fraud": [0, 1]}, index=pd.Index(["c1", "c2"], name="card"))
    local.start_training(name, frame, target="fraud", history={"keys": [["card", "shop"]]})
    [dataset] = [dataset for dataset in local.datasets() if dataset["name"] == name]
    assert "card" in [column["name"] for column in dataset["columns"]]


def test_a_promoted_policy_is_never_cold_unnoticed(local, policy, server, in_one_request, small_parts, tmp_path):
    path = export_policy(local, policy.name, tmp_path)
    with Client(server.url, key=server.key) as production:

        def warnings_of_applying(**options):
            return [warning["code"] for warning in apply_policy(production, path, **options)["warning_details"]]

        with pytest.raises(errors.Conflict) as caught:
            apply_policy(production, path)
        assert caught.value.code == "history_needs_past"
        assert "history_is_empty" in warnings_of_applying(allow_cold=True)
        production.policy(policy.name).delete()
        production.upload(policy.name, TRAINING)
        assert "past_not_promoted" in warnings_of_applying()
        assert "past_not_promoted" not in warnings_of_applying()

    # It decides as the first does, also for a key that may only score.
    key = ok(server.post("/v1/keys", json={"name": policy.name, "scopes": ["score"]}), 201)["key"]
    with Client(server.url, key=key) as caller:
        with pytest.raises(errors.InvalidInput) as caught:
            caller.policy(policy.name).score(SHUFFLED.cast({"time": pl.String}))
        assert caught.value.code == "time_order_unknown"
        assert_decided_alike(caller.policy(policy.name).score(SHUFFLED), SHUFFLED, in_one_request)
