"""Tables as bodies of the score route."""

import io

import polars as pl

ARROW = "application/vnd.apache.arrow.stream"
FORMATS = {
    "text/csv": (pl.DataFrame.write_csv, pl.read_csv),
    ARROW: (pl.DataFrame.write_ipc_stream, pl.read_ipc_stream),
    "application/vnd.apache.parquet": (pl.DataFrame.write_parquet, pl.read_parquet),
}


def post_table(api, policy, frame, media_type, query=""):
    file = io.BytesIO()
    FORMATS[media_type][0](frame, file)
    return api.post(f"{policy}/score{query}", content=file.getvalue(), headers={"Content-Type": media_type})


def table_of(response):
    assert response.status_code == 200, response.text
    return FORMATS[response.headers["Content-Type"].partition(";")[0]][1](io.BytesIO(response.content))
