"""A long text that a file stores once is refused before each row gets a copy."""

import polars as pl

from breakeven.tables.write import write_table
from tests.support.loans import RECORD, problem, put


def test_repeated_text_counts_where_it_is_read_kept_or_stored(api, name):
    put(api, name, model="loans", costs={"ratio": 20})
    path = f"/v1/policies/{name}/score"
    frame = pl.DataFrame([RECORD] * 500).with_columns(ref=pl.int_range(500), note=pl.lit("x" * 100_000))
    body = write_table(frame, "parquet")
    assert api.post(path, content=body).status_code == 200
    assert problem(api.post(f"{path}?keep=*", content=body), 413, "too_large")["parts"]["column"] == "note"
    as_feature = write_table(frame.with_columns(purpose="note"), "parquet")
    assert problem(api.post(path, content=as_feature), 413, "too_large")["parts"]["column"] == "purpose"
    put(api, f"{name}-kept", model="loans", costs={"ratio": 20}, id_field="ref", keep_records=True)
    problem(api.post(f"/v1/policies/{name}-kept/score", content=body), 413, "too_large")
