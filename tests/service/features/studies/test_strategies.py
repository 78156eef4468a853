"""Strategies and comparisons on a real server: over HTTP, from Python and from the command line."""

import json

import pytest

from breakeven.errors import Conflict, InvalidInput
from breakeven.training.catalog.registry import STRATEGIES
from breakeven_service.cli import main
from tests.support.loans import loans, ok, problem
from tests.support.payments import payments
from tests.support.validation_data import THREE_ACTIONS

ASKED = {"dataset": "loans", "target": "defaulted", "costs": {"ratio": 12}}


@pytest.fixture(scope="module")
def compared(server, client):
    options = {"smote": {"learner": "logistic", "ratio": 0.5}}
    body = ASKED | {"prior": 0.05, "seed": 3, "strategies": ["inne", "smote"], "strategy_options": options}
    return ok(server.post("/v1/comparisons?wait=true", json=body))


@pytest.fixture
def command(server, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setenv("BREAKEVEN_API_KEY", server.key)
        with pytest.raises(SystemExit) as ended:
            main([*arguments, "--url", server.url])
        printed = capsys.readouterr()
        assert ended.value.code == 0, printed.err
        return printed.out

    return run


def test_strategies_are_listed_with_typed_options(server, client, command):
    assert [each["name"] for each in client.strategies.all()] == list(STRATEGIES)
    assert client.strategies.get("smote")["options"]["ratio"].items() >= {"default": 1.0, "maximum": 1}.items()
    assert "smote" in problem(server.get("/v1/strategies/smoet"), 404)["detail"]
    assert len(command("strategies").splitlines()) == 1 + len(STRATEGIES)
    for name, strategy in STRATEGIES.items():
        shown = command("strategies", "show", name)
        assert all(option in shown for option in strategy.option_schemas())
        assert ("hold encoded training rows" in shown) == strategy.holds_training_rows


def test_the_winner_trains_in_one_step_and_inherits_nothing(client, compared, name):
    best = compared["ranking"][0]
    assert (compared["winner"], best["strategy"], compared["unranked"]) == ("smote", "smote", [])
    assert client.strategies.comparison(compared["id"]) == compared
    assert compared["id"] in [job["id"] for job in client.strategies.comparisons()]
    first = client.train(
        name, dataset="loans", target="defaulted", ignore=["purpose"], strategy="inne", strategy_options={"sets": 5}
    )
    version = client.strategies.train(compared["id"], name)
    assert (first["holds_training_rows"], version["holds_training_rows"]) == (True, False)
    assert "holds encoded training rows" in first["warnings"][-1]
    assert (version["strategy"], version["settings"]["strategy_options"]) == ("smote", best["strategy_options"])
    client.policy(name).set(model=name, costs=ASKED["costs"])
    assert client.policy(name).preview()["current"]["savings"] == pytest.approx(best["savings"])
    with pytest.raises(InvalidInput, match="not ranked"):
        client.strategies.train(compared["id"], name, strategy="tree")
    for stated, expected in (({"seed": 1}, best["strategy_options"]), ({"strategy": "tree"}, None)):
        job = client.start_training(name, **stated)
        client.cancel(job["id"])
        assert job["request"]["settings"]["strategy_options"] == expected


def test_a_strategys_version_serves_a_rich_policy_and_travels(client, name):
    frame = payments(3000, 0)
    version = client.train(name, frame, target="label", strategy="tree_neighbours")
    terms = {
        "costs": THREE_ACTIONS,
        "prior": {"by": "country", "values": {"DE": 0.03}},
        "constraints": {"max_rate": {"review": 0.02}},
    }
    client.policy(name).set(model=name, **terms)
    assert client.policy(name).preview()["current"]["action_rates"]["review"] <= 0.0201
    (result,) = client.policy(name).score(frame.head(1).to_dicts(), explain=True)["results"]
    assert result["reasons"] and 0 < result["probability"] < 1
    copy = client.model(f"{name}-copy").import_file(client.model(name).export())
    assert (copy["digest"], copy["strategy"], copy["holds_training_rows"]) == (
        version["digest"],
        "tree_neighbours",
        True,
    )


def test_the_command_line_compares_a_file_and_trains_the_winner(command, compared, tmp_path, name):
    loans(800, 1).write_csv(path := tmp_path / f"{name}.csv")
    asked = "--target", "defaulted", "--ratio", "9", "--strategies", "logistic,tree", "--budget-seconds", "0.001"
    result = json.loads(command("compare", str(path), *asked, "--train", name, "--json"))
    assert (result["version"]["strategy"], result["version"]["settings"]["dataset"]) == ("logistic", name)
    assert "Not ranked: tree. The 0.001 s ran out." in command("strategies", "ranking", result["id"])
    assert compared["summary"] in command("strategies", "ranking", compared["id"])


def test_only_a_finished_comparison_of_the_same_table_trains(server, client, name):
    job = client.strategies.start_comparison(loans(300, 2), dataset=name, target="defaulted", costs={"ratio": 9})
    client.cancel(job["id"])
    with pytest.raises(Conflict, match="cancelled"):
        client.strategies.train(job["id"], name)
    result = client.strategies.compare(dataset=name, target="defaulted", costs={"ratio": 9}, strategies=["tree"])
    client.delete_dataset(name)
    client.upload(name, loans(300, 3))
    with pytest.raises(Conflict, match="not the table that was compared"):
        client.strategies.train(result["id"], name)
    problem(server.post("/v1/comparisons/none/train", json={"model": name}), 404, "comparison_not_found")


@pytest.mark.parametrize(
    ("change", "at"),
    [
        ({"strategies": ["tree", "smoet"]}, "/strategies/1"),
        ({"strategies": []}, "/strategies"),
        ({"strategy_options": {"smote": {"ratio": 7}}}, "/strategy_options/smote/ratio"),
        ({"strategy_options": {"ratio": {}}}, "/strategy_options/ratio"),
        ({"costs": {"false_positive": 1, "false_negative": "amout"}}, "/costs/false_negative"),
        ({"costs": {"false_positive": -1, "false_negative": -9}}, "/costs"),
        ({"constraints": {"max_rate": {"review": 0.1}}}, "/constraints/max_rate/review"),
        ({"budget_seconds": 0}, "/budget_seconds"),
        ({"target": "nothing"}, "/target"),
        ({"dataset": "nothing"}, "/dataset"),
        ({"strategy": "smote"}, "/strategy"),
    ],
)
def test_a_bad_comparison_is_refused_before_it_is_queued(server, client, change, at):
    assert problem(server.post("/v1/comparisons", json=ASKED | change), 422)["errors"][0]["pointer"] == at


@pytest.mark.parametrize(
    ("settings", "at"),
    [
        ({"strategy": "SMOTE"}, "/strategy"),
        ({"strategy_options": {"ratio": 1}}, "/strategy_options/ratio"),
        ({"strategy": "tree", "strategy_options": {"leaves": [2]}}, "/strategy_options/leaves"),
        ({"strategy": "tree", "score_column": "amount"}, "/strategy"),
    ],
)
def test_a_bad_strategy_is_refused_before_it_is_queued(server, client, settings, at):
    assert problem(server.post("/v1/models/loans/versions", json=settings), 422)["errors"][0]["pointer"] == at
