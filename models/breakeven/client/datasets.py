"""Uploads a caller's rows as a dataset, to keep or for one request."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal, cast

from breakeven.client.transport import Transport, api_path
from breakeven.errors import BreakevenError, Conflict, InvalidInput, read_warnings
from breakeven.shapes import Dataset, FileOptions
from breakeven.tables.pandas_index import advising_on_index
from breakeven.tables.sources import TableSource, as_file

# A name has at most 100 characters, and these two leave room for the hyphen between them.
_MAX_STEM_LENGTH = 90
_SUFFIX_LENGTH = 8


class UploadOptions(FileOptions, total=False):
    """How to read an uploaded file. `types` overrides the detected type of the columns that it names."""

    types: Mapping[str, Literal["number", "category", "datetime", "text"]]


def upload_dataset(transport: Transport, name: str, content: bytes, options: UploadOptions) -> Dataset:
    """Store a file as the dataset `name`. Raises `Conflict` if another table has that name."""
    column_types = [f"{column}:{column_type}" for column, column_type in options.get("types", {}).items()]
    query = {**options, "types": column_types}
    path = api_path("datasets", name)
    return cast(Dataset, transport.request_json("PUT", path, content, query=query, with_idempotency_key=True))


def upload_under_free_name(
    transport: Transport, preferred_name: str, rows: TableSource, options: UploadOptions | None
) -> Dataset:
    """Store `rows` under `preferred_name`, or under that name and a suffix if another table has it.

    A dataset with the same values in another notation counts as another table.
    The suffix is a hash of the file and its options, so the same upload always gets the same name.
    """
    content = as_file(rows)
    options = options or {}
    with suppress(Conflict):
        dataset = upload_dataset(transport, preferred_name, content, options)
        if all(warning.code != "notation_not_recorded" for warning in read_warnings(dataset)):
            return dataset
    digest = hashlib.sha256(content)
    digest.update(repr(sorted(options.items())).encode())
    name = f"{preferred_name[:_MAX_STEM_LENGTH]}-{digest.hexdigest()[:_SUFFIX_LENGTH]}"
    return upload_dataset(transport, name, content, options)


@contextmanager
def dataset_for_request(
    transport: Transport, rows: TableSource | None, dataset: str | None, options: UploadOptions | None
) -> Iterator[str | None]:
    """Yield the name of the dataset for a request that takes either `rows` or a `dataset`, or None with neither.

    `rows` are uploaded as a temporary dataset, which is deleted when the block ends.
    """
    if rows is None:
        yield dataset
        return
    if dataset is not None:
        raise both_rows_and_dataset()
    temporary = upload_dataset(transport, f"temporary-{uuid.uuid4().hex}", as_file(rows), options or {})
    try:
        with advising_on_index(rows):
            yield temporary["name"]
    finally:
        with suppress(BreakevenError):  # the block's answer, or its error, matters more than a failure to tidy up
            transport.send("DELETE", api_path("datasets", temporary["name"]), idempotent=True)


def both_rows_and_dataset() -> InvalidInput:
    """The error for a call that was given rows and also the name of a dataset."""
    return InvalidInput("invalid_input", "Give rows or a dataset's name, not both.", at="/dataset")
