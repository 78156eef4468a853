"""Trains on made-up payments with and without history, then has two live policies decide the weeks that follow."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta

import httpx2

from breakeven._base.lazy_imports import pl
from breakeven.shapes import Json
from breakeven_service.db.database import Database
from breakeven_service.demo.backdating import backdate_decisions, backdate_tallies
from breakeven_service.demo.payments import make_payments

POLICY = "payments"

_POLICY_PATH = f"/v1/policies/{POLICY}"
_PLAIN_POLICY = "payments-no-history"
_CARDS = 500
_TRAINING_DAYS = 70
_LIVE_DAYS = 35
_DAY = timedelta(days=1)
_OUTCOME_DELAY = 2 * _DAY
_FALSE_ALARM_COST = 10
_COSTS = {"false_negative": "amount", "false_positive": _FALSE_ALARM_COST}
_CSV = {"Content-Type": "text/csv"}
_TABLE_ROW = "{:<18} {:>8} {:>13} {:>8}"


def show_history(api: httpx2.Client, database: Database) -> None:
    """Print what history saves. The payments end last midnight, and `database` is that of the demo's server."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    live_start = today - _LIVE_DAYS * _DAY
    training_end = live_start - _OUTCOME_DELAY  # later payments have no outcome yet when the policies go live
    start = training_end - _TRAINING_DAYS * _DAY
    payments = make_payments(start=start, days=(today - start).days, cards=_CARDS)
    training = _between(payments, start, training_end)
    live = _between(payments, live_start, today)

    print("\nWhich card payments are fraud? These are made up: stolen cards go on sprees, and shops are breached.")
    print(f"Training on {len(training):,} payments, without history and with it...", flush=True)
    dataset = f"payments-{today:%Y-%m-%d}"
    api.put(f"/v1/datasets/{dataset}", content=training.write_csv())
    _train_and_go_live(api, _PLAIN_POLICY, dataset, history=False)
    version = _train_and_go_live(api, POLICY, dataset, history=True)
    features = version["history"]["features"]
    print(f'History made {len(features)} features, such as "{features[0]["name"]}".')

    print(f"\nDeciding {len(live):,} later payments that neither saw. Outcomes count {_OUTCOME_DELAY.days} days late.")
    print(f"A false alarm costs {_FALSE_ALARM_COST}, and a missed fraud its amount. Costs are per 1,000 payments.\n")
    print(_TABLE_ROW.format("", "flagged", "fraud caught", "cost"))
    _print_row("Flagging nothing", live, pl.repeat(False, len(live), eager=True))
    _print_row("Without history", live, _flag(api, _PLAIN_POLICY, live))
    api.post(f"{_POLICY_PATH}/history", content=_between(payments, training_end, live_start).write_csv(), headers=_CSV)
    _print_row("With history", live, _replay_by_day(api, database, live, live_start))
    print("\nBoth policies were sent the same records. The demo dated its decisions by the payments, for the monitor.")


def _between(payments: pl.DataFrame, start: datetime, end: datetime) -> pl.DataFrame:
    return payments.filter(pl.col("time").is_between(start, end, closed="left"))


def _train_and_go_live(api: httpx2.Client, name: str, dataset: str, *, history: bool) -> Json:
    """Train a model and make a policy of this name, in place of an earlier demo's. Return the version."""
    delay = {"outcome_delay_days": _OUTCOME_DELAY.days}
    training = {"dataset": dataset, "target": "fraud", "time": "time", "effort": "fast", "history": history, **delay}
    version: Json = api.post(f"/v1/models/{name}/versions?wait=true", json=training).json()
    if any(policy["name"] == name for policy in api.get("/v1/policies?limit=1000").json()["items"]):
        api.delete(f"/v1/policies/{name}?purge=true")
    stored = {"id_field": "payment_id", **delay} if history else {}
    api.put(f"/v1/policies/{name}", json={"model": name, "version": version["version"], "costs": _COSTS, **stored})
    return version


def _replay_by_day(api: httpx2.Client, database: Database, payments: pl.DataFrame, start: datetime) -> pl.Series:
    """Decide each day's payments, and report their outcomes. Return which were flagged.

    History holds each outcome back until the outcome delay has passed in the payments' own time.
    """
    replay_start = time.time()
    flags = []
    for day in (start + index * _DAY for index in range(_LIVE_DAYS)):
        todays = _between(payments, day, day + _DAY)
        flags.append(_flag(api, POLICY, todays))
        outcomes = todays.select("payment_id", "fraud")
        api.post(f"{_POLICY_PATH}/outcomes", content=outcomes.write_csv(), headers=_CSV)
        api.get(f"{_POLICY_PATH}/prior")  # which has the server write its counts first
        backdate_tallies(database, POLICY, counted_since=replay_start, to=day)
    backdate_decisions(database, POLICY, payments)
    return pl.concat(flags)


def _flag(api: httpx2.Client, policy: str, payments: pl.DataFrame) -> pl.Series:
    """Whether the policy flags each payment."""
    answer = api.post(f"/v1/policies/{policy}/score", content=payments.drop("fraud").write_csv(), headers=_CSV)
    return pl.read_csv(answer.content, columns=["action"])["action"] == "flag"


def _print_row(title: str, payments: pl.DataFrame, is_flagged: pl.Series) -> None:
    is_fraud = payments["fraud"] == 1
    false_alarms = int((is_flagged & ~is_fraud).sum())
    missed_amount = float(payments["amount"].filter(is_fraud & ~is_flagged).sum())
    cost_per_thousand = 1000 * (_FALSE_ALARM_COST * false_alarms + missed_amount) / len(payments)
    flagged_share = is_flagged.sum() / len(payments)
    caught_share = int((is_flagged & is_fraud).sum()) / int(is_fraud.sum())
    print(_TABLE_ROW.format(title, f"{flagged_share:.1%}", f"{caught_share:.0%}", f"{cost_per_thousand:,.0f}"))
