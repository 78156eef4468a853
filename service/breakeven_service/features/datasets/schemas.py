"""The queries and answers of the datasets' routes."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal, cast, get_args

from pydantic import AfterValidator, BaseModel, Field

from breakeven.errors import Notice
from breakeven.tables.options import DECIMAL_MARKS, ColumnType, DateOrder, ReadOptions
from breakeven_service.http.schemas import CommaSeparated, RequestModel


def _check_types(entries: list[str]) -> list[str]:
    if any(entry.rpartition(":")[2] not in get_args(ColumnType) for entry in entries):
        raise ValueError("Write each as COLUMN:TYPE, where TYPE is number, category or datetime")
    return entries


class FileQuery(RequestModel):
    """Settles what a file leaves open."""

    decimal: Literal["point", "comma", ".", ","] | None = Field(None, description="The decimal mark.")
    date_order: DateOrder | None = Field(None, description="Whether 03/04/2026 has the day or the month first.")
    encoding: str | None = Field(None, max_length=40, description="Default: UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = Field(None, max_length=100, description="Of a workbook that has several.")
    missing: CommaSeparated = Field(
        [], max_length=50, description="More words that stand for no value, such as `-999`."
    )

    def options(self, *, max_bytes: int) -> ReadOptions:
        return ReadOptions(
            decimal=None if self.decimal is None else DECIMAL_MARKS[self.decimal],
            date_order=self.date_order,
            encoding=self.encoding,
            sheet=self.sheet,
            missing=tuple(self.missing),
            max_bytes=max_bytes,
        )


class UploadQuery(FileQuery):
    types: Annotated[CommaSeparated, AfterValidator(_check_types)] = Field([], description="Such as `branch:category`.")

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


class Dataset(BaseModel):
    name: str
    rows: int
    columns: list[DatasetColumn]
    warnings: list[str]
    warning_details: list[Notice] = []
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
