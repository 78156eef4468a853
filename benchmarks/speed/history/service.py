"""Breakeven with a model of the payments, on either database. PostgreSQL shares the server's core."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from benchmarks.speed import product
from benchmarks.speed.history import payments
from benchmarks.speed.history.loads import SINGLES_CONNECTIONS, StreamLoad
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.load import Endpoint, Format
from benchmarks.speed.processes import SERVER_CORE, BenchmarkError, on_core
from tests.support import postgres

DATABASES = ("SQLite", "PostgreSQL")
MANY_ENTITIES = "many entities"
SHARED_KEY = "one shop in every record"
NO_HISTORY = "no history"

_MODELS = {"plain": False, "history": {"keys": list(payments.KEYS), "amounts": ["amount"]}}


@dataclass(frozen=True)
class Policy:
    """A policy that stores its decisions, and the traffic that it gets."""

    breakeven: product.Breakeven
    name: str
    title: str
    traffic: Traffic
    has_history: bool

    def add_history(self, records: pl.DataFrame) -> None:
        content = product.PARQUET.encode(records)
        headers = {"Content-Type": product.PARQUET.content_type}
        self.breakeven.call("POST", f"/v1/policies/{self.name}/history", content=content, headers=headers)

    def count_records(self) -> int:
        return self.breakeven.call("GET", f"/v1/policies/{self.name}/history").json()["records"]

    def load(self, body: Format, size: int) -> StreamLoad:
        key = {"Authorization": self.breakeven.client.headers["Authorization"]}
        paths = [f"/v1/policies/{self.name}/score"]
        return StreamLoad(
            Endpoint(self.title, self.breakeven.server, paths, pl.DataFrame(), bool, key),
            body,
            size,
            SINGLES_CONNECTIONS,
            traffic=self.traffic,
            check=_ranks_like_truth,
            count_stored=self.count_records if self.has_history else None,
        )


def make_policy(breakeven: product.Breakeven, title: str, traffic: Traffic, *, has_history: bool = True) -> Policy:
    name = "-".join(title.replace(",", "").lower().split())
    breakeven.put_policy(name, model="history" if has_history else "plain", id_field="id")
    policy = Policy(breakeven, name, title, traffic, has_history)
    if has_history:  # An imported version has no training file.
        policy.add_history(payments.training())
    return policy


def make_policies(breakeven: product.Breakeven, database: str) -> list[Policy]:
    return [
        make_policy(breakeven, f"{database}, {MANY_ENTITIES}", Traffic()),
        make_policy(breakeven, f"{database}, {SHARED_KEY}", Traffic(shops=1)),
        make_policy(breakeven, f"{database}, {NO_HISTORY}", Traffic(), has_history=False),
    ]


@contextmanager
def running(database: str, store: str = "history") -> Iterator[product.Breakeven]:
    """A server with a new database that has both models. Servers that run at once each need a `store`."""
    exports = {model: _export(model) for model in _MODELS}
    folder = product.DATA / f"{store}-{database}"
    shutil.rmtree(folder, ignore_errors=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        url = ""
        if database == "PostgreSQL":
            if postgres.PROGRAMS is None:
                raise BenchmarkError("Install PostgreSQL's server programs, or pass --databases SQLite.")
            with on_core(SERVER_CORE):
                url = stack.enter_context(closing(postgres.Postgres(durable=True))).new_database()
        breakeven = stack.enter_context(product.running(folder.name, database_url=url))
        for model, export in exports.items():
            breakeven.import_file(model, export)
        yield breakeven


def _export(model: str) -> bytes:
    """The model's file. It is trained once, with defaults but for the history."""
    path = product.DATA / f"{payments.FOLDER.name}-{model}.breakeven"
    if not path.exists():
        print(f"  making the {model} model of the payments", file=sys.stderr)
        with product.running() as breakeven:
            name = f"payments-{model}"
            breakeven.upload(name, payments.training())
            settings = {"time": "time", "outcome_delay_days": payments.OUTCOME_DELAY_DAYS, "history": _MODELS[model]}
            version = breakeven.train(name, dataset=name, wait=True, **settings)
            if _MODELS[model] and set((version["history"] or {}).get("keys", ())) != set(payments.KEYS):
                raise BenchmarkError(f"The model must read both keys, and its history is {version['history']}")
            path.write_bytes(breakeven.call("GET", f"/v1/models/{name}/versions/{version['version']}/export").content)
    return path.read_bytes()


def _ranks_like_truth(records: pl.DataFrame, probabilities: np.ndarray) -> bool:
    return bool(spearmanr(probabilities, payments.log_odds(records)).statistic > 0.3)
