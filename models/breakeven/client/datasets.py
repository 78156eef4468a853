"""Rows on their way to becoming a dataset."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal

from breakeven.client.transport import Transport, path_of
from breakeven.errors import BreakevenError, Conflict, InvalidInput
from breakeven.shapes import Dataset, FileOptions
from breakeven.tables.sources import TableSource, as_file


class UploadOptions(FileOptions, total=False):
    types: Mapping[str, Literal["number", "category", "datetime"]]


def upload(transport: Transport, name: str, content: bytes, options: UploadOptions) -> Dataset:
    query = {**options, "types": [f"{column}:{kind}" for column, kind in options.get("types", {}).items()]}
    dataset: Dataset = transport.json("PUT", path_of("datasets", name), content, query=query, repeatable=True)
    return dataset


def upload_near(transport: Transport, name: str, content: bytes, options: UploadOptions) -> Dataset:
    """Under `name`, or if another table has that, with a suffix that is the same for the same file."""
    try:
        return upload(transport, name, content, options)
    except Conflict:
        digest = hashlib.sha256(content)
        digest.update(repr(sorted(options.items())).encode())
        return upload(transport, f"{name[:90]}-{digest.hexdigest()[:8]}", content, options)


@contextmanager
def named(
    transport: Transport, rows: TableSource | None, dataset: str | None, options: UploadOptions | None
) -> Iterator[str | None]:
    """`dataset`, or one that holds `rows` until the block ends."""
    if rows is None:
        yield dataset
        return
    if dataset is not None:
        raise InvalidInput("invalid_input", "Give rows or a dataset's name, not both.", at="/dataset")
    name = upload(transport, f"temporary-{uuid.uuid4().hex}", as_file(rows), options or {})["name"]
    try:
        yield name
    finally:
        with suppress(BreakevenError):  # the answer, or its own error, matters more
            transport.send("DELETE", path_of("datasets", name), repeatable=True)
