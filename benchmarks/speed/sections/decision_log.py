"""Scoring with every decision committed before it is answered, on both databases."""

import dataclasses
import shutil
from contextlib import closing
from statistics import median

import numpy as np
import polars as pl

from benchmarks.speed import product
from benchmarks.speed.load import NEW_ID, Load, Timing, compare
from benchmarks.speed.processes import BenchmarkError
from benchmarks.speed.product import DEFAULT_MODEL, JSON
from benchmarks.speed.tables import against, table, with_spread
from tests.support import postgres

SHARE_OF_UNLOGGED = 0.5
BATCH_RECORDS_A_SECOND = 50_000
CONNECTIONS = 64


def measure(timing: Timing) -> dict[str, list[dict]]:
    if postgres.PROGRAMS is None:
        raise BenchmarkError("The decision-log section needs PostgreSQL's server programs.")
    with product.running() as breakeven:
        export = breakeven.export(DEFAULT_MODEL).read_bytes()
        endpoint = breakeven.endpoint(DEFAULT_MODEL)
    # Ids fall all over the index, as random ones do.
    starts = np.random.default_rng(0).permutation(len(endpoint.records))
    records = endpoint.records.with_columns(id=pl.Series([f"{start:05x}{NEW_ID}" for start in starts]))
    results = {}
    with closing(postgres.Postgres(durable=True)) as server:
        for database, url in {"SQLite": "", "PostgreSQL": server.new_database()}.items():
            with product.running("log", database_url=url) as breakeven:
                breakeven.import_file("model", export)
                breakeven.put_policy("unlogged", model="model")
                breakeven.put_policy("logged", model="model", id_field="id")
                unlogged, logged = (
                    dataclasses.replace(
                        endpoint, server=breakeven.server, records=records, paths=[f"/v1/policies/{name}/score"]
                    )
                    for name in ("unlogged", "logged")
                )
                loads = [
                    Load(unlogged, JSON, 1, CONNECTIONS),
                    Load(logged, JSON, 1, CONNECTIONS),
                    Load(logged, JSON, 1_000),
                ]
                results[database] = compare(loads, timing)
            shutil.rmtree(product.DATA / "log", ignore_errors=True)
    return results


def tables(result: dict[str, list[dict]]) -> dict[str, str]:
    rows = []
    for database, found in result.items():
        unlogged, logged, batches = (each["records_per_second"] for each in found)
        share = median(logged) / median(unlogged)
        singles = against(
            f"{with_spread(logged)}, {share:.0%}", f"target {SHARE_OF_UNLOGGED:.0%}", met=share >= SHARE_OF_UNLOGGED
        )
        is_met = median(batches) >= BATCH_RECORDS_A_SECOND
        rows.append(
            [
                database,
                with_spread(unlogged),
                singles,
                against(with_spread(batches), f"target {BATCH_RECORDS_A_SECOND:,}", met=is_met),
            ]
        )
    return {"decision-log": table(["records a second", "1, not stored", "1, stored", "1,000, stored"], rows)}
