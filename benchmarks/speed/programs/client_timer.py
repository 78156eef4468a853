"""Times `Client` once on a Parquet file's rows, and prints the seconds as JSON. The server is at BREAKEVEN_URL."""

import json
import sys
import time
from collections.abc import Callable
from statistics import median

import polars as pl

from breakeven import Client


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main(name: str, path: str) -> None:
    policy = Client().policy(name)
    frame = pl.read_parquet(path)
    found = {}
    for kind, rows in {"polars": frame, "pandas": frame.to_pandas()}.items():
        found[kind] = {
            "one": median(seconds(lambda rows=rows: policy.score(rows[:1])) for _ in range(15)),
            "all": seconds(lambda rows=rows: policy.score(rows)),
        }
    record = frame.head(1).to_dicts()
    found["dicts"] = {"one": median(seconds(lambda: policy.score(record)) for _ in range(100))}
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
