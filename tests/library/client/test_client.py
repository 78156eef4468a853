import pickle
import subprocess
import sys

import httpx2
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from breakeven import Client, errors
from tests.support.loans import RECORD, loans, ok, score


def test_the_package_loads_nothing_heavy_until_it_is_asked():
    heavy = "{'sklearn', 'polars', 'pyarrow', 'httpx2', 'pandas'} & {*sys.modules}"
    code = f"import sys, breakeven, breakeven_service.runtime.app; assert not {heavy}\n"
    code += f"from breakeven import Client, LocalPolicy; assert {heavy} == {{'httpx2'}}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_each_kind_of_input_gets_the_servers_answers(server, policy, small_chunks, tmp_path):
    frame = loans(350, seed=1)
    answer = score(server, policy.name, frame.to_dicts())
    expected = pl.DataFrame(answer["results"]).with_columns(
        warning=pl.lit(None, pl.String), revision=pl.lit(1, pl.Int64)
    )
    frame.write_parquet(tmp_path / "rows.parquet")
    assert policy.score(frame.to_dicts()) == answer
    for rows in (frame, tmp_path / "rows.parquet", frame.write_csv().encode()):
        assert_frame_equal(policy.score(rows), expected, check_exact=True)
    indexed = frame.to_pandas().astype({"purpose": "category"}).set_axis(range(700, 0, -2))
    results = policy.score(indexed)
    assert results.index.equals(indexed.index)
    assert results["probability"].tolist() == expected["probability"].to_list()
    assert policy.score(frame.clear()).schema == expected.schema
    assert policy.score([{"amount": np.float32(900), "purpose": np.str_("car")}]) == policy.score([RECORD])
    assert policy.score([RECORD | {"amount": pd.NA}]) == policy.score([RECORD | {"amount": None}])


def test_chunks_are_read_as_the_whole_file_is(server, policy, small_chunks):
    """Only the last row shows that 1.100 is eleven hundred."""
    text = b"amount;purpose\n" + b"1.100;car\n" * 250 + b"tbd;car\n2.500,75;house\n"
    path = f"/v1/policies/{policy.name}/score?on_error=report&keep=amount"
    whole = server.post(path, content=text, headers={"Content-Type": "application/vnd.apache.arrow.stream"})
    results = policy.score(text, on_error="report", keep=["amount"])
    assert_frame_equal(results.drop("revision"), pl.read_ipc_stream(whole.content), check_exact=True)
    assert results["probability"][0] == policy.score([RECORD | {"amount": 1100}])["results"][0]["probability"]
    assert results["error"].is_not_null().arg_true().to_list() == [250]


def test_parquet_with_numbers_as_text_is_read_whole_too(policy, small_chunks, tmp_path):
    pl.DataFrame({"amount": ["1,100"] * 250 + ["2,500.75"], "purpose": "car"}).write_parquet(tmp_path / "rows")
    expected = policy.score([RECORD | {"amount": 1100}])["results"][0]["probability"]
    assert policy.score(tmp_path / "rows")["probability"].head(250).to_list() == [expected] * 250


def test_a_bad_record_is_numbered_as_in_the_whole_table(policy, small_chunks):
    frame = pl.DataFrame({"amount": [1.0] * 234 + [np.inf], "purpose": "car"})
    with pytest.raises(errors.InvalidInput, match="Record 234: ") as caught:
        policy.score(frame)
    assert caught.value.faults[0].pointer == "/records/234/amount"
    assert pickle.loads(pickle.dumps(caught.value)).faults == caught.value.faults


@pytest.mark.parametrize("good_rows", [3, 234])
def test_a_bad_record_of_a_file_that_is_sent_in_chunks_is_named_by_its_line(policy, small_chunks, good_rows):
    text = b"Loans\namount,purpose\n" + b"1,car\n" * good_rows + b"much,car\n" + b"1,car\n" * 300
    with pytest.raises(errors.InvalidInput, match=rf'^Line {good_rows + 3}: "amount" is "much"') as caught:
        policy.score(text)
    assert caught.value.faults[0].pointer == f"/records/{good_rows}/amount"
    assert caught.value.parts["line"] == good_rows + 3


def test_a_ragged_line_and_a_total_are_reported_as_the_server_reports_them(server, policy, small_chunks):
    text = b"amount,purpose\n2\n" + b"1,car\n" * 150 + b"Total: 152,\n"
    path = f"/v1/policies/{policy.name}/score?on_error=report&keep=purpose"
    whole = server.post(path, content=text, headers={"Content-Type": "application/vnd.apache.arrow.stream"})
    results = policy.score(text, on_error="report", keep=["purpose"])
    assert_frame_equal(results.drop("revision"), pl.read_ipc_stream(whole.content), check_exact=True)
    assert results["error"].is_not_null().arg_true().to_list() == [0, 151]


def test_a_nested_field_that_the_policy_reads_is_never_taken_for_missing(policy, small_chunks):
    assert len(policy.score(b'{"amount": 1, "purpose": "car", "meta": {"a": 1}}\n' * 2)) == 2
    with pytest.raises(errors.InvalidInput, match='"purpose" holds'):
        policy.score(b'{"amount": 1, "purpose": ["car"]}\n' * 2)


def test_a_named_index_is_sent_only_where_it_is_named(client, policy, name):
    frame = loans(300).to_pandas().rename_axis("loan")
    dataset = client.upload(name, frame)
    assert "loan" not in [column["name"] for column in dataset["columns"]]
    assert [warning["code"] for warning in dataset["warning_details"]] == ["index_not_sent"]
    assert client.upload(f"{name}-reset", frame.reset_index())["warnings"] == []
    version = client.train(f"{name}-grouped", frame, target="defaulted", group="loan", effort="fast")
    assert version["settings"]["group"] == "loan"

    assert "loan" not in policy.score(frame, keep=["*"]).columns
    results = policy.score(frame, keep=["loan"])
    assert results["loan"].tolist() == frame.index.tolist()
    assert results.index.equals(frame.index)
    with pytest.raises(errors.InvalidInput, match=r'"amount" is the frame.s index.*reset_index'):
        policy.score(frame.set_index("amount"))


def test_a_later_chunks_error_is_the_whole_tables_error(policy, monkeypatch):
    frame = pl.DataFrame({"amount": [1.0] * 234 + [np.inf] * 2, "purpose": "car"})
    with pytest.raises(errors.InvalidInput) as whole:
        policy.score(frame)
    monkeypatch.setattr("breakeven.client.chunks.CHUNK_ROWS", 100)
    with pytest.raises(errors.InvalidInput) as chunked:
        policy.score(frame)
    assert chunked.value.detail == f"{whole.value.detail} Records before 200 were decided."
    assert (chunked.value.cause, chunked.value.faults) == (whole.value.cause, whole.value.faults)
    assert chunked.value.parts == {"record": 234, "decided_records": 200}


def test_a_reused_id_is_pointed_at_in_the_whole_table(policy, small_chunks):
    policy.update(id_field="loan", accept_new_fields=True)
    frame = loans(150).with_row_index("loan")
    policy.score(frame.slice(130, 1).with_columns(pl.col("amount") + 1))
    with pytest.raises(errors.Conflict, match="Records before 100 were decided") as caught:
        policy.score(frame)
    assert [fault.pointer for fault in caught.value.faults] == ["/records/130"]


def test_text_that_the_server_reads_chunk_by_chunk_has_the_whole_tables_row_numbers(server, policy, small_chunks):
    key = ok(server.post("/v1/keys", json={"name": policy.name, "scopes": ["score"]}), 201)["key"]
    frame = pl.DataFrame({"amount": ["$5"] * 234 + ["€5"], "purpose": "car"})
    with Client(server.url, key=key) as caller, pytest.raises(errors.InvalidInput) as caught:
        caller.policy(policy.name).score(frame)
    assert caught.value.code == "mixed_units"
    for sentence in (caught.value.detail, caught.value.faults[0].detail):
        assert "row 235, has" in sentence and "row 201 has" in sentence


def test_a_comparison_whose_answer_is_lost_is_queued_once(client, monkeypatch):
    send = httpx2.Client.request
    answers = []

    def lose_the_first_answer(*arguments, **options):
        answers.append(send(*arguments, **options))
        if len(answers) == 1:
            raise httpx2.ReadError("lost")
        return answers[-1]

    monkeypatch.setattr(httpx2.Client, "request", lose_the_first_answer)
    comparison = client.strategies.compare(dataset="loans", target="defaulted", costs={"ratio": 9}, strategies=["tree"])
    assert comparison["id"] == answers[0].json()["id"] == next(client.strategies.comparisons())["id"]
    assert answers[1].headers["Idempotent-Replayed"] == "true"


def test_one_call_never_mixes_revisions(policy, small_chunks):
    def change_midway(share, stage):
        if share:
            policy.update(costs={"ratio": 50})

    with pytest.raises(errors.Conflict, match="revision 1 to 2 at record 100"):
        policy.score(loans(300), progress=change_midway)


def test_a_chunk_that_is_too_large_is_halved(server, policy, monkeypatch):
    frame = pl.DataFrame({"amount": np.zeros(100_001), "purpose": "car"})
    path = f"/v1/policies/{policy.name}/score?explain=true"
    csv = {"Content-Type": "text/csv"}
    assert server.post(path, content=frame.write_csv(), headers=csv).status_code == 413
    monkeypatch.setattr("breakeven.client.chunks.CHUNK_ROWS", len(frame))
    assert policy.score(frame, explain=True)["reasons"].count() == len(frame)


def test_errors_have_their_types(server, client, policy):
    cases = {
        errors.NotFound: lambda: client.policy("absent").get(),
        errors.Conflict: lambda: client.upload("loans", loans(50)),
        errors.PreconditionFailed: lambda: policy.update(prior=0.03, if_revision=7),
        errors.InvalidInput: lambda: policy.update(prior=float("nan")),
    }
    for kind, call in cases.items():
        with pytest.raises(kind):
            call()
    with Client(server.url, key="wrong") as stranger, pytest.raises(errors.Unauthorized):
        stranger.models()
    with pytest.raises(errors.InvalidInput, match="no name"):
        client.policy("../keys")
    with pytest.raises(errors.InvalidInput, match="mixes types"):
        policy.score(loans(2).to_pandas().assign(purpose=["car", 1]))
    assert policy.get()["revision"] == 1


def test_a_key_that_only_scores_is_enough_for_frames(server, policy, small_chunks):
    key = ok(server.post("/v1/keys", json={"name": policy.name, "scopes": ["score"]}), 201)["key"]
    with Client(server.url, key=key) as caller:
        assert caller.policy(policy.name).score(loans(250)).equals(policy.score(loans(250)))
        with pytest.raises(errors.Forbidden):
            caller.policy(policy.name).download()


def test_rows_to_judge_on_leave_no_dataset_behind(client, policy):
    before = client.datasets()
    fresh = loans(800, seed=2)
    assert policy.evaluate(fresh)["rows"] == policy.estimate_prior(fresh.drop("defaulted"))["records"] == 800
    assert policy.preview(fresh.to_pandas(), costs={"ratio": 80})["changed_share"] > 0
    with pytest.raises(errors.InvalidInput):
        policy.evaluate(fresh.drop("defaulted"))
    assert client.datasets() == before


def test_a_replayed_decision_names_the_revision_that_made_it(policy):
    frame = loans(6).with_row_index("loan")
    policy.update(id_field="loan", accept_new_fields=True)
    policy.score(frame.head(2))
    policy.update(costs={"ratio": 50})
    assert policy.score(frame)["revision"].to_list() == [2, 2, 3, 3, 3, 3]
    assert policy.report_outcomes(frame.select("loan", label="defaulted").to_pandas())["recorded"] == 6


def test_the_same_values_in_another_notation_are_trained_on_under_another_name(client, name):
    frame = loans(300)
    client.upload(name, frame)
    version = client.train(name, frame, target="defaulted", effort="fast", read={"missing": ["-999"]})
    assert version["settings"]["dataset"] != name and version["features"][0]["notation"] == {"missing": ["-999"]}
