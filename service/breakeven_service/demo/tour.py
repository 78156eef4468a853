"""Shows what a change of costs and of prior does to decisions on a bank's customers, then runs the tour of history."""

import json
from contextlib import closing
from importlib.resources import files

import httpx2

from breakeven._base.lazy_imports import pl
from breakeven.errors import Failure
from breakeven.shapes import Json
from breakeven_service.core.settings import Settings
from breakeven_service.demo.background import open_database, start_server
from breakeven_service.demo.history_tour import POLICY, show_history

_TARGET = "subscribed"
_POLICY_PATH = "/v1/policies/bank"
_TRAINING_SHARE = 0.7
_NEW_PRIOR = 0.03
_PLAIN_THRESHOLD = 0.5
_TIMEOUT_SECONDS = 600
_TABLE_ROW = "{:<44} {:>8} {:>6} {:>9} {:>7} {:>7} {:>10}"


def run_tour(settings: Settings) -> None:
    """Start the demo's server, print the tour, and leave the server running."""
    print("Starting the server. The first start compiles its kernels.", flush=True)
    address = start_server(settings)
    customers = _read_shuffled_customers()
    training_rows = int(_TRAINING_SHARE * len(customers))
    hooks = {"response": [_raise_for_problem]}
    with httpx2.Client(base_url=address, timeout=_TIMEOUT_SECONDS, trust_env=False, event_hooks=hooks) as api:
        version = _train(api, customers[:training_rows])
        _show_policy_changes(api, version, customers[training_rows:])
        with closing(open_database(settings)) as database:
            show_history(api, database)
    _print_next_steps(address, example_record=customers.drop(_TARGET).row(-1, named=True))


def _read_shuffled_customers() -> pl.DataFrame:
    content = files("breakeven_service.demo").joinpath("bank_marketing.csv.gz").read_bytes()
    return pl.read_csv(content).sample(fraction=1, shuffle=True, seed=0)


def _raise_for_problem(response: httpx2.Response) -> None:
    if response.is_error:
        problem = json.loads(response.read())
        raise Failure(
            "demo_failed",
            f"{response.request.url.path}: {problem.get('cause') or problem['detail']}",
            remedy=problem.get("remedy", ""),
            parts=problem.get("parts"),
        )


def _train(api: httpx2.Client, customers: pl.DataFrame) -> int:
    """Train the model `bank`, and return the number of the new version."""
    print("Whom should a bank call about a term deposit? Data: UCI Bank Marketing (Moro, Rita and Cortez), CC BY 4.0.")
    print(f"Training on {len(customers):,} customers...", flush=True)
    api.put("/v1/datasets/bank", content=customers.write_csv())
    version = api.post("/v1/models/bank/versions?wait=true", json={"dataset": "bank", "target": _TARGET}).json()
    print(f"{version['training_prior']:.1%} of them subscribed. Held-out AUC: {version['metrics']['auc']:.3f}.")
    return int(version["version"])


def _show_policy_changes(api: httpx2.Client, version: int, customers: pl.DataFrame) -> None:
    """Change the policy's costs and then its prior, and print a row of a table for each step."""
    print(f"\nScoring {len(customers):,} other customers. A wasted call costs 1, and a missed subscriber the ratio.")
    print("Costs are per 1,000 customers, beside those of the same model with a plain 0.5 cut.\n")
    print(_TABLE_ROW.format("", "revision", "cut", "model cut", "called", "cost", "0.5 cut"))

    policy = api.put(_POLICY_PATH, json={"model": "bank", "version": version, "costs": {"ratio": 5}}).json()
    _score_and_print_row(api, "Cost ratio 5", policy, customers)

    policy = api.patch(_POLICY_PATH, json={"costs": {"ratio": 12}}).json()
    _score_and_print_row(api, "Cost ratio 12", policy, customers)

    thinned = _thin_subscribers(customers, to_share=_NEW_PRIOR)
    _score_and_print_row(api, f"Only {_NEW_PRIOR:.0%} subscribe, and the policy is not told", policy, thinned)

    policy = api.patch(_POLICY_PATH, json={"prior": _NEW_PRIOR}).json()
    _score_and_print_row(api, f"The same customers, with the prior at {_NEW_PRIOR:.0%}", policy, thinned)

    print(f"\nNothing was retrained. The policy now {policy['summary']}.")
    print("The cut is on the probability corrected to the prior; the model cut is the same on the model's own.")


def _thin_subscribers(customers: pl.DataFrame, *, to_share: float) -> pl.DataFrame:
    """Drop subscribers until they are `to_share` of the customers."""
    non_subscribers = customers.filter(pl.col(_TARGET) == 0)
    subscribers = customers.filter(pl.col(_TARGET) == 1)
    subscribers_to_keep = round(len(non_subscribers) * to_share / (1 - to_share))
    return pl.concat([non_subscribers, subscribers.head(subscribers_to_keep)])


def _score_and_print_row(api: httpx2.Client, title: str, policy: Json, customers: pl.DataFrame) -> None:
    answer = api.post(f"{_POLICY_PATH}/score", json={"records": customers.drop(_TARGET).to_dicts()}).json()
    results = pl.DataFrame(answer["results"])
    subscribed = customers[_TARGET] == 1
    called = results["action"] == "flag"
    called_by_plain_cut = results["model_probability"] > _PLAIN_THRESHOLD
    ratio = policy["costs"]["ratio"]
    print(
        _TABLE_ROW.format(
            title,
            answer["revision"],
            f"{policy['threshold']:.1%}",
            f"{policy['model_threshold']:.1%}",
            f"{called.sum() / len(called):.1%}",
            f"{_cost_per_thousand(called, subscribed, ratio):,.0f}",
            f"{_cost_per_thousand(called_by_plain_cut, subscribed, ratio):,.0f}",
        )
    )


def _cost_per_thousand(called: pl.Series, subscribed: pl.Series, ratio: float) -> float:
    """The cost for 1,000 customers, where a wasted call costs 1 and a missed subscriber `ratio`."""
    wasted_calls = int((called & ~subscribed).sum())
    missed_subscribers = int((~called & subscribed).sum())
    return 1000 * (wasted_calls + ratio * missed_subscribers) / len(called)


def _print_next_steps(address: str, *, example_record: Json) -> None:
    body = json.dumps({"records": [example_record]})
    print(f"\nThe server is still running, and its API is described at {address}/docs. Try:\n")
    print(f"  curl {address}{_POLICY_PATH}/score --json '{body}'")
    print(f"""  curl -X PATCH {address}{_POLICY_PATH} --json '{{"costs": {{"ratio": 50}}}}'""")
    print(f"  curl {address}/v1/policies/{POLICY}/history/card/c1")
    print("\nStop it with `breakeven demo --stop`, or in a checkout with `make stop`.")
    print(f"\nSee the payments' weeks in the monitor: {address}/#/policies/{POLICY}/monitor")
    print(f"Open the console, and drag the costs yourself: {address}/")
