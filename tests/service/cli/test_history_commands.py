"""History from the command line."""

from types import SimpleNamespace

import pytest

from breakeven import Client
from breakeven_service.cli import main
from tests.support.cards import LATER, TRAINING

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def run(api, cards, monkeypatch, tmp_path, capsys):
    """Runs a command in this process, against the server that has the model `cards`."""
    monkeypatch.setenv("BREAKEVEN_URL", str(api.base_url))
    monkeypatch.chdir(tmp_path)

    def run(words, status=0):
        with pytest.raises(SystemExit) as caught:
            main(words.split())
        out, err = capsys.readouterr()
        assert caught.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.mark.parametrize(
    ("options", "setting"),
    [
        ("", None),
        ("--history", True),
        ("--no-history", False),
        ("--history --history-keys card,card+shop", {"keys": ["card", ["card", "shop"]]}),
        ("--history-amounts amount", {"amounts": ["amount"]}),
    ],
)
def test_train_states_history_and_reports_it(run, cards, monkeypatch, options, setting):
    sent = {}
    monkeypatch.setattr(Client, "train", lambda *_, **settings: sent.update(settings) or cards)
    report = run(f"train --dataset cards {options}").out
    assert sent.get("history") == setting
    assert "card, shop, in the order of time" in report and "without history: it adds" in report
    assert all(feature["name"] in report for feature in cards["history"]["features"])


def test_options_that_contradict_each_other_are_refused(run):
    assert "--no-history" in run("train --dataset cards --no-history --history-keys card", status=3).err


def test_from_a_policy_to_an_erased_entity(run, name):
    assert "--id-field" in run(f"policy set {name} --model cards --ratio 20", status=3).err
    run(f"policy set {name} --model cards --ratio 20 --id-field id")
    LATER.head(100).write_csv("since.csv")
    assert "100 added" in run(f"history add {name} since.csv").out
    assert f"{len(TRAINING) + 100:,}" in run(f"history show {name}").out
    assert "KNOWN OUTCOMES" in run(f"history show {name} card c1").out
    run(f"history show {name} card", status=3)
    run(f"history erase {name} card c1")
    run(f"history show {name} card c1", status=4)

    LATER.tail(20).write_csv("today.csv")
    assert "now in the policy's past" in run(f"score {name} today.csv -o decisions.csv").err
    for command in (f"policy download {name}", f"score {name} ."):
        assert f"`breakeven score {name} FILE" in run(command, status=5 if "download" in command else 3).err


def test_a_policy_with_no_history_says_how_to_get_one(run, name):
    run(f"policy set {name} --model loans --ratio 20")
    assert "Train with --history" in run(f"history show {name}", status=5).err
