"""Lists the files that a run reads: one file, or those of a folder such as Spark writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from breakeven.errors import InvalidInput, quote

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class PartitionColumn(NamedTuple):
    """The column that a folder such as `country=DE` stands for, and its value in all the files below that folder."""

    name: str
    value: str | None


@dataclass(frozen=True)
class Source:
    """An input file as it was when it was listed. `name` is its path in the input folder."""

    path: Path
    name: str
    size_bytes: int
    modified_ns: int
    partition: tuple[PartitionColumn, ...] = ()


def list_sources(input_path: Path) -> list[Source]:
    """The one file, or a folder's files in order of name, without those that Spark and its kin keep beside the data."""
    if not input_path.is_dir():
        return [_describe(input_path, [input_path.name])]
    folder = str(input_path)
    if (input_path / "_delta_log").is_dir() or any(input_path.glob("metadata/*.metadata.json")):
        raise InvalidInput(
            "invalid_input",
            f"{quote(folder)} is a Delta or Iceberg table, whose files include deleted rows.",
            remedy="Export it first.",
            parts={"path": folder[:200]},
        )
    relative_paths = sorted(path.relative_to(input_path).parts for path in _walk_data_files(input_path))
    if not relative_paths:
        raise InvalidInput(
            "empty_file",
            f"The folder {quote(folder)} has no files.",
            remedy="Name one that has.",
            parts={"path": folder[:200]},
        )
    return [_describe(input_path.joinpath(*segments), segments) for segments in relative_paths]


def _walk_data_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        is_metadata = path.name.startswith("_") and "=" not in path.name  # such as _SUCCESS, but not _day=1
        if is_metadata or path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk_data_files(path)
        else:
            yield path


def _describe(path: Path, segments: Sequence[str]) -> Source:
    """The source for a file. `segments` are those of its path in the input folder."""
    *folders, _ = segments
    partition = []
    for folder in folders:
        if "=" in folder[1:]:  # after at least one character of a name
            name, value = map(unquote, folder.split("=", 1))
            partition.append(PartitionColumn(name, None if value == _HIVE_NULL else value))
    status = path.stat()
    return Source(path.resolve(), "/".join(segments), status.st_size, status.st_mtime_ns, tuple(partition))
