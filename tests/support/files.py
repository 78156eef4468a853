"""Files as other programs write them, and a way to follow an error's advice."""

import io
import re
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq


def parquet_of(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def arrow_of(table, *, new=pa.ipc.new_stream, compression=None):
    file = io.BytesIO()
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return file.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def advised_options(message):
    """Each `?option=value` that a message names, as `option=value`."""
    return re.findall(r"\?(\w+=\S*?)[.,;]?(?=\s|$)", message)
