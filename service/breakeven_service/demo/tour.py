"""Trains on the example, then shows what a change of costs and of prior does to decisions on held-out customers."""

import json
from importlib.resources import files
from typing import Any

import httpx2
import polars as pl

from breakeven.errors import Failure
from breakeven_service.core.settings import Settings
from breakeven_service.demo import background

_TARGET = "subscribed"
_POLICY = "/v1/policies/bank"
_NEW_PRIOR = 0.03
_ROW = "{:<44} {:>8} {:>6} {:>9} {:>7} {:>7} {:>10}"


def run(settings: Settings) -> None:
    print("Starting the server. The first start compiles its kernels.", flush=True)
    address = background.start(settings)
    example = files("breakeven_service.demo").joinpath("bank_marketing.csv.gz").read_bytes()
    customers = pl.read_csv(example).sample(fraction=1, shuffle=True, seed=0)
    cut = int(0.7 * len(customers))
    with httpx2.Client(base_url=address, timeout=600, trust_env=False, event_hooks={"response": [_check]}) as api:
        version = _train(api, customers[:cut])
        _compare(api, version, customers[cut:])
    record = json.dumps({"records": [customers.drop(_TARGET).row(-1, named=True)]})
    print(f"\nThe server is still running, and its API is described at {address}/docs. Try:\n")
    print(f"  curl {address}{_POLICY}/score --json '{record}'")
    print(f"""  curl -X PATCH {address}{_POLICY} --json '{{"costs": {{"ratio": 50}}}}'""")
    print("\nStop it with `breakeven demo --stop`, or in a checkout with `make stop`.")
    print(f"\nOpen the console, and drag the costs yourself: {address}/")


def _check(response: httpx2.Response) -> None:
    if response.is_error:
        raise Failure("demo_failed", f"{response.request.url.path}: {json.loads(response.read())['detail']}")


def _train(api: httpx2.Client, customers: pl.DataFrame) -> int:
    print("Whom should a bank call about a term deposit? Data: UCI Bank Marketing (Moro, Rita and Cortez), CC BY 4.0.")
    print(f"Training on {len(customers):,} customers...", flush=True)
    api.put("/v1/datasets/bank", content=customers.write_csv())
    version = api.post("/v1/models/bank/versions?wait=true", json={"dataset": "bank", "target": _TARGET}).json()
    print(f"{version['training_prior']:.1%} of them subscribed. Held-out AUC: {version['metrics']['auc']:.3f}.")
    return int(version["version"])


def _compare(api: httpx2.Client, version: int, customers: pl.DataFrame) -> None:
    print(f"\nScoring {len(customers):,} other customers. A wasted call costs 1, and a missed subscriber the ratio.")
    print("Costs are per 1,000 customers, beside those of the same model with a plain 0.5 cut.\n")
    print(_ROW.format("", "revision", "cut", "model cut", "called", "cost", "0.5 cut"))
    policy = api.put(_POLICY, json={"model": "bank", "version": version, "costs": {"ratio": 5}}).json()
    _report(api, "Cost ratio 5", policy, customers)
    policy = api.patch(_POLICY, json={"costs": {"ratio": 12}}).json()
    _report(api, "Cost ratio 12", policy, customers)
    others, subscribers = (customers.filter(pl.col(_TARGET) == label) for label in (0, 1))
    rarer = pl.concat([others, subscribers.head(round(len(others) * _NEW_PRIOR / (1 - _NEW_PRIOR)))])
    _report(api, f"Only {_NEW_PRIOR:.0%} subscribe, and the policy is not told", policy, rarer)
    policy = api.patch(_POLICY, json={"prior": _NEW_PRIOR}).json()
    _report(api, f"The same customers, with the prior at {_NEW_PRIOR:.0%}", policy, rarer)
    print(f"\nNothing was retrained. The policy now {policy['summary']}.")
    print("The cut is on the probability corrected to the prior; the model cut is the same on the model's own.")


def _report(api: httpx2.Client, title: str, policy: dict[str, Any], customers: pl.DataFrame) -> None:
    answer = api.post(f"{_POLICY}/score", json={"records": customers.drop(_TARGET).to_dicts()}).json()
    results, subscribed = pl.DataFrame(answer["results"]), customers[_TARGET] == 1

    def cost(called: pl.Series) -> str:
        total = (called & ~subscribed).sum() + policy["costs"]["ratio"] * (~called & subscribed).sum()
        return f"{1000 * total / len(customers):,.0f}"

    called = results["action"] == "flag"
    shares = [f"{share:.1%}" for share in (policy["threshold"], policy["model_threshold"], called.sum() / len(called))]
    print(_ROW.format(title, answer["revision"], *shares, cost(called), cost(results["model_probability"] > 0.5)))
