"""Adjoining spans neither miss nor repeat a decision."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl

from tests.support.loans import RECORD, ok, put, score
from tests.support.tables import ARROW, post_table

LOGGED = {"model": "loans", "costs": {"ratio": 20}, "id_field": "ref"}


def read_adjoining_spans(read, writers):
    """What `read` gives for each span, from before the writers start until they have all ended."""
    answers = []
    since = "2020-01-01"
    with ThreadPoolExecutor(len(writers)) as pool:
        futures = [pool.submit(writer) for writer in writers]
        is_last = False
        while not is_last:
            is_last = all(future.done() for future in futures)
            until = datetime.now(UTC).isoformat()
            answers.append(read({"since": since, "until": until}))
            since = until
    for future in futures:
        future.result()
    return answers


def start_writers(api, name):
    """A batch of 30,000 and 40 single records, for two threads."""
    put(api, name, **LOGGED)
    batch = pl.DataFrame({"ref": range(30_000)}).with_columns(amount=900, purpose=pl.lit("car"))
    return [
        lambda: post_table(api, f"/v1/policies/{name}", batch, ARROW).raise_for_status(),
        lambda: [score(api, name, [RECORD | {"ref": f"single {number}"}]) for number in range(40)],
    ]


def test_exports(api, name):
    def export(span):
        response = api.get(f"/v1/policies/{name}/decisions.parquet", params=span).raise_for_status()
        return pl.read_parquet(io.BytesIO(response.content))["id"]

    ids = pl.concat(read_adjoining_spans(export, start_writers(api, name)))
    assert len(ids) == ids.n_unique() == 30_040


def test_the_monitor(api, name):
    def monitor(span):
        return ok(api.get(f"/v1/policies/{name}/monitor", params=span))

    answers = read_adjoining_spans(monitor, start_writers(api, name))
    assert sum(answer["outcomes"]["decisions"] for answer in answers if answer["outcomes"]) == 30_040
    assert sum(answer["volume"] for answer in answers) == 30_040
