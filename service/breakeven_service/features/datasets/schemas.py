"""The queries and answers of the datasets' routes."""

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

from pydantic import AfterValidator, BaseModel, Field, create_model

from breakeven.errors import Notice
from breakeven.tables.file_options import FILE_OPTIONS, MAX_LINE_COUNT, FileOption, to_read_options
from breakeven.tables.options import ColumnType, ReadOptions, split_types
from breakeven_service.http.schemas import CommaSeparated, RequestModel

# A `Notation` as JSON.
NotationView = Annotated[
    dict[str, Any] | None,
    Field(
        exclude_if=lambda notation: notation is None,
        description="How its cells were written, unless they were plain: their `missing` words, `unit`, `decimal` "
        "mark or `date_order`.",
    ),
]


def _check_types(values: list[str]) -> list[str]:
    entries = [entry for value in values for entry in split_types(value)]
    if any(entry.rpartition(":")[2] not in get_args(ColumnType) for entry in entries):
        raise ValueError("Write each as COLUMN:TYPE, where TYPE is number, category, datetime or text")
    return entries


def _query_field(option: FileOption) -> tuple[Any, Any]:
    """The type and the `Field` of a file option in a query."""
    if option.is_list:
        return CommaSeparated, Field([], description=option.description, max_length=option.max_length)
    if option.value_type is int:
        return int | None, Field(None, description=option.description, ge=0, le=MAX_LINE_COUNT)
    return option.value_type | None, Field(None, description=option.description, max_length=option.max_length)


_FILE_FIELDS: dict[str, Any] = {name: _query_field(option) for name, option in FILE_OPTIONS.items()}
if TYPE_CHECKING:  # a type checker cannot follow a class that is made at run time
    _FileFields = RequestModel
else:
    _FileFields = create_model("FileFields", __base__=RequestModel, **_FILE_FIELDS)


class FileQuery(_FileFields):
    """Settles what a file leaves open."""

    def options(self, *, max_bytes: int) -> ReadOptions:
        return to_read_options({name: getattr(self, name) for name in FILE_OPTIONS}, max_bytes=max_bytes)


class UploadQuery(FileQuery):
    types: Annotated[list[str], AfterValidator(_check_types)] = Field([], description="Such as `branch:category`.")

    def options(self, *, max_bytes: int) -> ReadOptions:
        types = {}
        for entry in self.types:
            column, _, column_type = entry.rpartition(":")
            types[column] = cast(ColumnType, column_type)  # `_check_types` has made sure
        return replace(super().options(max_bytes=max_bytes), types=types)


class DatasetColumn(BaseModel):
    name: str
    type: ColumnType
    missing: int = Field(description="How many rows have no value.")
    notation: NotationView = None


class Dataset(BaseModel):
    name: str
    rows: int
    columns: list[DatasetColumn]
    warnings: list[str]
    warning_details: list[Notice] = []
    settings: dict[str, Any] | None = Field(
        None,
        exclude_if=lambda settings: settings is None,
        description="Of a dataset made from decisions: the settings that a version trained on it starts from.",
    )
    digest: str = Field(description="The same for the same table, whatever file it came in.")
    created_at: datetime
    created_by: str


class ValueCount(BaseModel):
    value: str
    rows: int


class ColumnValues(BaseModel):
    column: str
    distinct: int = Field(description="How many different values it has.")
    values: list[ValueCount] = Field(description="The 50 commonest, commonest first.")
