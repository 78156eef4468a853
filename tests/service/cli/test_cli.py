import io
import json
import os
import pkgutil
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import time
from types import SimpleNamespace

import polars as pl
import pytest
import xlsxwriter

from breakeven import Client
from breakeven._base.files import write_atomically
from breakeven_service.cli import commands, main
from tests.support.loans import loans
from tests.support.payments import payments
from tests.support.server import Instance, free_port
from tests.support.validation_data import THREE_ACTIONS
from tests.support.workbooks import values_by_name, workbook

COMMAND = [sys.executable, "-m", "breakeven_service"]


@pytest.fixture
def run(server, client, monkeypatch, tmp_path, capsys):
    """Runs a command in this process, in a folder that has `new.csv`."""
    monkeypatch.setenv("BREAKEVEN_URL", server.url)
    monkeypatch.setenv("BREAKEVEN_API_KEY", server.key)
    monkeypatch.setattr("breakeven.client.transport.sleep", lambda _: None)
    monkeypatch.chdir(tmp_path)
    loans(200, seed=5).with_row_index("loan").write_csv("new.csv")

    def run(words, *more, stdin=b"", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as caught:
            main([*words.split(), *more])
        out, err = capsys.readouterr()
        assert caught.value.code == status, err
        return SimpleNamespace(out=out, err=err, json=lambda: json.loads(out))

    return run


def test_help_and_completion_import_nothing_slow(tmp_path):
    code = "import sys; from breakeven_service.cli import main; main(['completion', 'bash'])\n"
    code += "assert not {'numpy', 'polars', 'httpx2', 'pydantic', 'sqlalchemy'} & {*sys.modules}\n"
    code += "assert {name.split('.')[1] for name in sys.modules if name.startswith('breakeven_service.')} == {'cli'}"
    script = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    typed = 'COMP_WORDS=(breakeven policy ro); COMP_CWORD=2; _shtab_breakeven; echo "${COMPREPLY[@]}"'
    assert subprocess.run(["bash"], input=f"{script}\n{typed}", capture_output=True, text=True).stdout == "rollback\n"


def test_scoring_on_a_server_does_not_import_numba():
    code = "import sys, breakeven.client.chunks, breakeven_service.cli.score_output; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_module_of_commands_is_a_command(capsys):
    for module in pkgutil.iter_modules(commands.__path__):
        with pytest.raises(SystemExit) as caught:
            main([module.name.replace("_", "-"), "--help"])
        assert caught.value.code == 0, capsys.readouterr().err


def test_an_error_as_json_has_its_cause_remedy_and_parts(run):
    assert json.loads(run("policy set absent --prior 0.1 --json", status=4).err) == {
        "code": "policy_not_found",
        "detail": 'There is no policy "absent". To make it, give --ratio, --threshold or --costs.',
        "cause": 'There is no policy "absent".',
        "remedy": "To make it, give --ratio, --threshold or --costs.",
        "parts": {"policy": "absent"},
        "errors": [],
    }


def test_set_changes_only_what_it_names(run, name):
    run(f"policy set {name} --model loans --ratio 20 --prior 0.02 --set cost_unit=EUR")
    assert '{"ratio": 50.0} (was {"ratio": 20.0})' in run(f"policy set {name} --ratio 50 --note dearer").out
    assert run(f"policy --json show {name}").json()["prior"] == 0.02
    assert run(f"policy set {name} --set prior=null --json").json()["prior_source"] == "training_data"
    assert "dropped cost_unit" in run(f"policy set {name} --model loans --ratio 5 --replace").err
    assert run(f"policy rollback {name} 1 --json").json()["costs"] == {"ratio": 20}
    assert "dearer" in run(f"policy history {name}").out.splitlines()[2]


def test_every_output_has_the_clients_results(run, policy, tmp_path):
    expected = policy.score("new.csv", keep=["loan"])
    readers = {"parquet": pl.read_parquet, "arrow": pl.read_ipc_stream, "jsonl": pl.read_ndjson, "csv": pl.read_csv}
    for ending, read in readers.items():
        assert run(f"score {policy.name} --keep loan new.csv -o out.{ending}").out == ""
        assert read(f"out.{ending}")["probability"].equals(expected["probability"])
    run(f"policy download {policy.name} -o saved")
    for source in (policy.name, "--offline saved"):
        piped = run(f"score {source} --keep loan", stdin=(tmp_path / "new.csv").read_bytes())
        assert piped.out == (tmp_path / "out.csv").read_text() and "Decided 200 of 200" in piped.err
    assert run(f"score {policy.name} new.csv --keep loan --json").json() == expected.to_dicts()


def test_a_sheet_is_named_and_a_workbook_comes_back(run, policy):
    with xlsxwriter.Workbook("new.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        pl.read_csv("new.csv").write_excel(book, worksheet="March")
    assert "Name one with --sheet=" in run(f"score {policy.name} new.xlsx", status=3).err
    run(f"policy download {policy.name} -o saved")
    for source in (policy.name, "--offline saved"):
        run(f"score {source} new.xlsx --sheet March -o out.xlsx")
        written = pl.read_excel("out.xlsx", columns=["probability"])["probability"]
        assert written.to_list() == pytest.approx(policy.score("new.csv")["probability"].to_list())


def test_kept_cells_keep_their_types_in_a_workbook(run, policy, tmp_path):
    columns = {"amount": [900, "much"], "purpose": ["car", "12"], "at": [time(9, 30), True]}
    (tmp_path / "in.xlsx").write_bytes(workbook([list(columns), *zip(*columns.values(), strict=True)]))
    run(f"policy download {policy.name} -o saved")
    for source in (policy.name, "--offline saved"):
        run(f"score {source} in.xlsx --keep amount,purpose,at --on-error report -o out.xlsx", status=8)
        assert values_by_name((tmp_path / "out.xlsx").read_bytes()).items() >= columns.items()


def test_a_large_csv_file_is_written_whole_or_not_at_all(run, policy, tmp_path, monkeypatch):
    monkeypatch.setattr("breakeven.scoring.bulk.blocks.BLOCK_BYTES", 2**16)
    rows = b"amount,purpose\n" + b"900,car\n" * 60_000
    assert len(run(f"score {policy.name}", stdin=rows).out.splitlines()) == 60_001
    assert run(f"score {policy.name}", stdin=rows + b"much,car\n1,car\n", status=3).out == ""
    run(f"score {policy.name} -o out.csv", stdin=rows + b"much,car\n1,car\n", status=3)
    assert not (tmp_path / "out.csv").exists()


def test_sigterm_leaves_no_draft_of_the_output(run, policy, tmp_path, monkeypatch):
    monkeypatch.setattr("breakeven.scoring.bulk.summary.Summary.add", lambda *_: signal.raise_signal(signal.SIGTERM))
    run(f"score {policy.name} new.csv -o out.csv", status=130)
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


def test_exit_codes_tell_what_went_wrong(run, policy, monkeypatch, tmp_path):
    bad = b"amount,purpose\n900,car\nmuch,car\n"
    (tmp_path / "out.csv").write_text("earlier")
    run(f"score {policy.name} absent.csv", status=1)
    run(f"score {policy.name} --key secret", status=2)
    assert '"prior"?' in run(f"policy set {policy.name} --set prio=0.1", status=3).err
    run(f"policy preview {policy.name} --set rows=1", status=3)
    assert "Line 3" in run(f"score {policy.name} -o out.csv", stdin=bad, status=3).err
    run(f"score {policy.name} new.csv -o new.csv", status=3)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert json.loads(run("policy show absent --json", status=4).err)["code"] == "policy_not_found"
    run(f"policy set {policy.name} --ratio 9 --if-revision 5", status=5)
    assert "--accept-new-fields" in run(f"policy set {policy.name} --id-field loan", status=5).err
    run(f"models --url http://127.0.0.1:{free_port()}", status=7)
    assert len(run(f"score {policy.name} --on-error report", stdin=bad, status=8).out.splitlines()) == 3
    monkeypatch.delenv("BREAKEVEN_API_KEY")
    assert "BREAKEVEN_API_KEY" in run("models", status=6).err


def test_a_downloaded_policy_sets_bad_rows_aside(run, policy, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/bad.csv").write_text("amount,purpose\n900,car\nmuch,car\n")
    assert "policy download" in run(f"score {policy.name} in", status=3).err
    run(f"policy download {policy.name}")
    assert "1, in out.rejects.csv" in run(f"score {policy.name}.policy in -o out.csv", status=8).err
    assert [len(pl.read_csv(each)) for each in ("out.csv", "out.rejects.csv")] == [1, 1]
    assert run(f"score {policy.name}.policy in", status=3).out == ""


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"out\.csv"):
        write_atomically(path, b"later")
    assert [*tmp_path.iterdir()] == [path] and path.read_text() == "earlier"


def test_feedback(run, policy):
    policy.update(id_field="loan", accept_new_fields=True)
    run(f"score {policy.name} new.csv -o out.csv")
    labels = pl.read_csv("new.csv").select("loan", label="defaulted").write_csv().encode()
    assert "such as 999" in run(f"outcomes {policy.name}", stdin=labels + b"999,1\n", status=8).err
    assert "On 200 rows" in run(f"evaluate {policy.name} --decisions").out
    assert run(f"evaluate {policy.name} --json").json() == policy.evaluate()
    assert run("evaluate loans --version 1 --json").json()["rows"] == 1500
    assert run(f"prior {policy.name} --json").json()["records"] == 200
    assert "real-world rate" in run(f"prior {policy.name} new.csv").out
    assert "PROPOSED" in run(f"policy preview {policy.name} --ratio 80").out


def test_jobs_and_models(run, client, name):
    loans(300, seed=6).write_csv("loans.csv")  # not the table that has this name already
    job = run("train loans.csv --no-wait").out.strip()
    assert "cancelled" in run(f"jobs cancel {job}").out
    assert "cancelled" in run(f"jobs wait {job}", status=5).err
    assert run("jobs --json").json()[0] == run(f"jobs show {job} --json").json()
    assert (dataset := client.job(job)["request"]["settings"]["dataset"]).startswith("loans-")
    assert dataset in [each["name"] for each in run("datasets --json").json()]
    assert '"defaulted"?' in run(f"train --model {name} --dataset loans --target default", status=3).err
    assert "fraud" in run("models").out and "trained" in run("models versions loans").out
    assert "purpose (category)" in run("models show loans").out
    run(f"jobs delete {job}")
    assert job not in run("jobs").out


def test_a_terminal_gets_a_bar_and_a_table_and_no_control_code_of_a_users(run, policy, tmp_path):
    trap = "\x1b]0;title\x07\x9b2J\u202e"
    policy.update(note=trap)
    for printed in (run(f"policy history {policy.name}").out, run("models", trap, status=2).err):
        assert "title" in printed and printed.replace("\n", "").isprintable()
    (tmp_path / "trap.csv").write_text(f"amount,purpose\n900,{trap}\n")
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "score", policy.name, "trap.csv", "--keep", "purpose"], stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while part := terminal.read(4096):
            screen += part
    text = screen.decode().replace("\x1b[K", "")
    assert "#] 100% scoring" in text and "  action  probability" in text and "\\x1b]0;title" in text
    assert text.replace("\r", "").replace("\n", "").isprintable()


def test_a_closed_pipe_is_quiet(run, policy):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = subprocess.run([*COMMAND, "policy", "show", policy.name], stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (141, b"")


def test_policies_are_promoted_with_their_models(run, client, policy, server, tmp_path):
    policy.update(prior=None)
    capped = client.policy("capped")
    capped.set(model="fraud", costs=THREE_ACTIONS, constraints={"max_rate": {"review": 0.02}})
    run(f"policy export {policy.name} capped")
    assert run("policy apply policies --json").json()[1]["revision"] == 2
    with Instance(tmp_path) as instance, Client(url := str(instance.serve("--no-jobs").base_url)) as production:
        assert "upload it first" in run(f"policy apply policies --url {url}", status=3).err
        assert production.models() == []
        run(f"datasets upload history - --url {url}", stdin=payments(3000, 0).write_csv().encode())
        for _ in range(2):
            assert [each["revision"] for each in run(f"policy apply policies --url {url} --json").json()] == [1, 1]
        for staged, rows in ((policy, loans(200, seed=7)), (capped, payments(200, 7))):
            promoted = production.policy(staged.name)
            assert promoted.score(rows).drop("revision").equals(staged.score(rows).drop("revision"))
        assert production.policy(policy.name).get()["prior_source"] == "training_data"
        run(f"policy export -o again --url {url}")
    for path in (tmp_path / "policies").glob("*.json"):
        assert (tmp_path / "again" / path.name).read_text() == path.read_text()
