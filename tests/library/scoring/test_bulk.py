"""A downloaded policy on files and folders, in parts, gives what it gives on the whole table."""

import gzip
import subprocess
import sys
from datetime import date, timedelta

import distributed
import numpy as np
import polars as pl
import psutil
import pytest

from breakeven.errors import Conflict, InvalidInput, TooLarge
from breakeven.scoring.bulk.task import Task
from tests.support.loans import loans, train, upload
from tests.support.server import Instance, eventually, free_port

ROWS = 20_000


@pytest.fixture(scope="module")
def local(client):
    """Reads `amount`, `purpose` and `day`."""
    rows = loans(1500).with_columns(
        day=date(2026, 1, 1) + pl.duration(days=pl.int_range(1500) % 200 + 60 * pl.col("defaulted"))
    )
    client.train("dated", rows, target="defaulted", effort="fast")
    client.policy("dated").set(costs={"ratio": 20})
    return client.policy("dated").download()


@pytest.fixture(scope="module")
def rows():
    """In order of time, so that most parts of a text file show neither the date order nor the decimal mark."""
    days = [date(2026, 3, 1) + timedelta(row // 1400) for row in range(ROWS)]
    amounts = np.r_[np.arange(ROWS - 10) + 1000.0, np.full(10, 12.5)]
    notes = np.random.default_rng(0).choice(["plain", 'two\nlines, "quoted"', "Köln"], ROWS)
    return loans(ROWS, seed=3).select("purpose", amount=amounts, day=pl.Series(days), note=notes).with_row_index("id")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setattr("breakeven.scoring.bulk.blocks.BLOCK_BYTES", 2**16)
    monkeypatch.setattr("breakeven.scoring.bulk.parts.PART_ROWS", 3000)
    monkeypatch.chdir(tmp_path)


def german(rows):
    amounts = [f"{each:,.1f}".removesuffix(".0").translate({44: 46, 46: 44}) for each in rows["amount"]]
    text = rows.with_columns(amount=pl.Series(amounts), day=pl.col("day").dt.to_string("%d/%m/%Y"))
    return "Loans\r\n\r\n" + text.rename(str.upper).write_csv(separator=";", line_terminator="\r\n")


WRITERS = {
    "csv": lambda rows, path: rows.write_csv(path),
    "stray quotes": lambda rows, path: path.write_text(rows.write_csv().replace("plain", '5" disk')),
    "returns": lambda rows, path: rows.drop("note").write_csv(path, line_terminator="\r"),
    "tsv.gz": lambda rows, path: path.write_bytes(gzip.compress(rows.write_csv(separator="\t").encode(), 1)),
    "german": lambda rows, path: path.write_bytes(german(rows).encode("cp1252")),
    "utf-16": lambda rows, path: path.write_bytes(german(rows).encode("utf-16")),
    "jsonl": lambda rows, path: rows.write_ndjson(path),
    "json": lambda rows, path: rows.write_json(path),
    "parquet": lambda rows, path: rows.write_parquet(path, row_group_size=1000),
    "arrow": lambda rows, path: rows.write_ipc_stream(path),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_whole_tables_results(local, rows, tmp_path, kind):
    WRITERS[kind](rows, tmp_path / "rows")
    shares = []
    summary = local.score_files("rows", "out.parquet", keep=["id"], progress=lambda share, _: shares.append(share))
    found = pl.read_parquet("out.parquet").rename(str.lower).cast({"id": pl.UInt32})
    assert found.drop("input_row").equals(local.score(rows, keep=["id"]))
    assert found["input_row"].to_list() == [*range(ROWS)]
    assert summary.actions == dict(found["action"].value_counts().rows()) and shares[-1] == 1
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out.parquet", "rows"]


@pytest.mark.parametrize(
    ("note", "quoting"), [('"a \\"b\\",\nc\\\\"', "backslash"), ('"open', "none")], ids=["backslash", "none"]
)
def test_a_stated_layout_holds_in_every_part(local, rows, tmp_path, note, quoting):
    plain = rows.drop("note")
    body = plain.write_csv(include_header=False, separator="~").replace("\n", f"~{note}\n")
    (tmp_path / "rows").write_text(body + "Total~~5~~\nDone\n")
    layout = {"delimiter": "~", "quoting": quoting, "column_names": [*plain.columns, "note"], "skip_footer": 2}
    local.score_files("rows", "out.parquet", on_error="fail", **layout)
    assert pl.read_parquet("out.parquet").equals(local.score(plain))


def test_a_total_is_found_above_many_blocks_of_empty_rows(local, rows, tmp_path):
    plain = rows.drop("note")
    (tmp_path / "rows").write_text(plain.write_csv() + "Total,,5,\n" + ",,,\n" * 2**16)
    with pytest.raises(InvalidInput, match="skip_footer=1"):
        local.score_files("rows", "out.parquet", on_error="fail")
    assert local.score_files("rows", "out.parquet", skip_footer=1).rows == len(plain)


def test_a_footer_may_be_longer_than_a_block(local, rows):
    rows.drop("note").write_csv("rows")
    assert local.score_files("rows", "out.parquet", skip_footer=9000).rows == len(rows) - 9000


def test_a_row_group_too_large_to_hold_is_dealt_out(local, rows, monkeypatch):
    monkeypatch.setattr("breakeven.scoring.bulk.parts._MAX_RESULT_CELLS", 1000)
    monkeypatch.setattr("breakeven.tables.binary._BATCH_ROWS", 4000)
    rows.write_parquet("rows.parquet")
    local.score_files("rows.parquet", "out.arrow", keep="*", on_error="fail")
    assert pl.read_ipc_stream("out.arrow").equals(local.score(rows, keep="*"))


def test_a_folder_as_spark_writes_it(local, rows, tmp_path):
    for (purpose,), own in rows.group_by("purpose"):
        (folder := tmp_path / "in" / f"purpose={purpose}").mkdir(parents=True)
        own.drop("purpose").cast({"id": pl.Int64 if purpose == "car" else pl.Int32}).write_parquet(folder / "0.parquet")
        (folder / ".0.parquet.crc").write_text("x")
    (tmp_path / "in/_SUCCESS").touch()
    rows.clear().cast({"id": pl.Int32}).write_parquet("in/empty.parquet")
    local.score_files("in", "out.csv", keep=["id"])
    found = pl.read_csv("out.csv").sort("id")
    assert found["probability"].equals(local.score(rows)["probability"])
    assert found["input_file"].to_list() == [f"purpose={each}/0.parquet" for each in rows["purpose"]]
    with pytest.raises(InvalidInput, match="in the input folder"):
        local.score_files("in", "in/out.csv")
    (tmp_path / "in/purpose=car/1.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(InvalidInput, match=r'In "purpose=car/1\.parquet": .* damaged'):
        local.score_files("in", "out.csv")
    assert len(pl.read_csv("out.csv")) == ROWS


def test_bad_rows_go_to_the_rejects_with_their_reasons(local, rows, tmp_path):
    lines = rows.drop("note").write_csv().splitlines()
    lines[15_001] = "15000,car,much,2026-03-01"
    lines[19_001] = "19000,car"
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    summary = local.score_files("rows.csv", "out.jsonl", keep=["id"])
    rejects = pl.read_csv(summary.rejects)
    found = pl.read_ndjson("out.jsonl")
    assert (summary.bad_rows, summary.rejects) == (2, "out.rejects.csv")
    assert rejects.select("input_row", "amount").rows() == [(15_000, "much"), (19_000, None)]
    assert '"amount" is "much"' in rejects["error"][0] and 'Line 19002 is ["19000", "car"]' in rejects["error"][1]
    assert len(found) == ROWS - 2 and found["input_row"].equals(found["id"].cast(pl.Int64))
    with pytest.raises(InvalidInput, match=r"^Line 15002: ") as refusal:
        local.score_files("rows.csv", "out.jsonl", on_error="fail")
    assert refusal.value.parts == {"record": 15_000, "line": 15_002}
    assert rejects["error"][0].startswith("Line 15002: ")
    rows.write_csv("rows.csv")
    assert local.score_files("rows.csv", "out.jsonl").rejects is None and not (tmp_path / "out.rejects.csv").exists()


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"day": pl.lit("03/04/2026")}, r'"day", line 2, .*date_order=dmy'),
        (
            {"amount": pl.when(pl.col("id") < 19_000).then(pl.lit("$5")).otherwise(pl.lit("€5"))},
            "line 25325, .*one unit",
        ),
    ],
)
def test_what_the_whole_file_leaves_open_is_refused(local, rows, tmp_path, change, says):
    rows.with_columns(**change).write_csv("rows.csv")
    with pytest.raises(InvalidInput, match=says):
        local.score_files("rows.csv", "out.csv")
    assert [each.name for each in tmp_path.iterdir()] == ["rows.csv"]


def test_a_field_may_be_absent_from_some_json_lines_but_not_from_all(local, tmp_path):
    line = '{"amount": 5, "purpose": "car"}\n'
    (tmp_path / "rows").write_text(line * 20_000 + line.replace("}", ', "day": "2026-01-01"}') + "oops\n")
    assert local.score_files("rows", "out.csv").first_error.startswith("Line 20002 is not a JSON object")
    (tmp_path / "rows").write_text(line * 20_000)
    with pytest.raises(InvalidInput, match='No record has "day"'):
        local.score_files("rows", "out.csv")


def test_a_sheet_that_is_too_long_is_refused_early(local, rows, monkeypatch):
    monkeypatch.setattr("breakeven.tables.write._SHEET_ROWS", 5000)
    rows.write_csv("rows.csv")
    shares = []
    with pytest.raises(TooLarge, match="sheet"):
        local.score_files("rows.csv", "out.xlsx", progress=lambda share, _: shares.append(share))
    assert max(shares, default=0) < 0.5


def test_an_interrupted_run_carries_on_unless_something_changed(local, rows, client, tmp_path, monkeypatch):
    def interrupt():
        def stop(share, _):
            if share > 0.5:
                with pytest.raises(Conflict, match="Another run"):
                    local.score_files("rows.parquet", "out.csv")
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            local.score_files("rows.parquet", "out.csv", progress=stop)

    rows.write_parquet("rows.parquet", row_group_size=3000)
    local.score_files("rows.parquet", "whole.csv")
    (tmp_path / "out.csv").write_text("earlier")
    interrupt()
    assert (tmp_path / "out.csv").read_text() == "earlier"
    (tmp_path / ".out.csv.breakeven/1.part").write_bytes(b"as a power cut leaves it")
    decided = []
    decide = Task.decide
    monkeypatch.setattr(Task, "decide", lambda *given: decided.append(1) or decide(*given))
    assert local.score_files("rows.parquet", "out.csv").resumed_rows == 9000 and len(decided) == 4
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "whole.csv").read_text()
    interrupt()
    cheaper = client.policy("dated-cheaper")
    cheaper.set(model="dated", costs={"ratio": 3})
    assert cheaper.download().score_files("rows.parquet", "out.csv").resumed_rows == 0
    interrupt()
    rows.reverse().write_parquet("rows.parquet", row_group_size=3000)
    assert local.score_files("rows.parquet", "out.csv").resumed_rows == 0


def test_arrow_batches_come_back_as_arrow(local, rows):
    [batch] = rows.head(50).to_arrow().to_batches()
    assert pl.from_arrow(local.score(batch, keep=["id"])).equals(local.score(rows.head(50), keep=["id"]))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address, and its two worker processes."""
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    folder = tmp_path_factory.mktemp("dask")

    def start(*words):
        with (folder / "log").open("ab") as log:
            command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    processes = [start("scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")]
    processes += [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        eventually(lambda: (folder / "log").read_text().count("Registered to") == 2)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_folds_on_dask_give_the_same_model(cluster, client, tmp_path):
    with Instance(tmp_path) as instance:
        api = instance.serve("--dask", cluster[0])
        upload(api, "loans", loans())
        version = train(api, "loans", dataset="loans", target="defaulted", effort="fast")
    assert version["digest"] == client.model("loans").get(1)["digest"]
    with distributed.Client(cluster[0]) as dask:
        assert any(dask.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("sees_files", [False, True])
def test_dask_gives_the_same_file_and_outlives_a_worker(cluster, local, rows, tmp_path, monkeypatch, sees_files):
    def kill_one(share, _):
        if share > 0.2 and sees_files:
            workers[0].kill()

    address, workers = cluster
    if not sees_files:
        monkeypatch.setattr("breakeven.scoring.bulk.pool._sees_same_files", len)
    monkeypatch.setattr("breakeven.scoring.bulk.parts.PART_ROWS", 1000)
    rows.write_parquet("rows.parquet", row_group_size=1000)
    local.score_files("rows.parquet", "here.csv", keep=["id"])
    local.score_files("rows.parquet", "there.csv", keep=["id"], dask=address, progress=kill_one)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert (workers[0].poll() is not None) == sees_files


def test_kept_columns_with_the_results_names_are_kept_by_every_interface(client, local, rows):
    own = {"action": "a", "revision": "b", "input_row": "c"}
    frame = rows.head(3).with_columns(**{name: pl.lit(value) for name, value in own.items()})
    frame.write_csv("rows.csv")
    local.score_files("rows.csv", "out.parquet", keep="*")
    assert pl.read_parquet("out.parquet").select(f"input.{name}" for name in own).row(0) == tuple(own.values())
    for policy in (local, client.policy("dated")):
        results = policy.score(frame, keep=["action", "revision"])
        assert results.select("input.action", "input.revision").row(0) == ("a", "b")
        assert results["revision"][0] == local.revision


def test_json_lines_are_parsed_by_other_processes_which_then_end(local, rows, tmp_path, monkeypatch):
    monkeypatch.setattr("breakeven.scoring.bulk.pool.pl.thread_pool_size", lambda: 2)
    text = rows.head(8000).write_ndjson()
    (tmp_path / "rows.jsonl").write_text(text + "{oops\n")
    before = set(psutil.Process().children())
    children = set()
    with pytest.raises(InvalidInput, match="Line 8001"):
        local.score_files(
            "rows.jsonl", "out.csv", on_error="fail", progress=lambda *_: children.update(psutil.Process().children())
        )
    started = children - before
    assert len([child for child in started if not child.is_running()]) >= 2
