"""Options that several commands share. `arguments` reads their values back."""

from argparse import ArgumentParser
from typing import Any, Protocol

import shtab

from breakeven.tables.file_options import FILE_OPTIONS, FileOption
from breakeven_service.cli.option_types import parse_assignment, parse_column_types, parse_count, parse_names

# In place of a path, it stands for standard input or standard output.
STANDARD_STREAM = "-"


class Commands(Protocol):
    """What `ArgumentParser.add_subparsers` returns. argparse has no public name for it."""

    def add_parser(self, name: str, *, help: str, description: str | None = None) -> ArgumentParser: ...


VALIDATION_SETTINGS = ("time", "group", "validation", "outcome_delay_days", "labels_as_of")


def add_file_argument(parser: ArgumentParser, *names: str, **options: Any) -> None:
    """Add an argument that a shell completes with the names of files."""
    action = parser.add_argument(*names, metavar="FILE", **options)
    action.complete = shtab.FILE  # type: ignore[attr-defined]


def add_folder_argument(parser: ArgumentParser, *names: str, **options: Any) -> None:
    """Add an argument that a shell completes with the names of folders."""
    action = parser.add_argument(*names, metavar="FOLDER", **options)
    action.complete = shtab.DIRECTORY  # type: ignore[attr-defined]


def add_read_options(parser: ArgumentParser, *, with_types: bool = True) -> None:
    """Add the options that say how to read a file. `--types` is only for a file that becomes a dataset."""
    group = parser.add_argument_group("reading the file")
    for name, option in FILE_OPTIONS.items():
        description = option.description[0].lower() + option.description[1:].removesuffix(".")
        group.add_argument(option_flag(name), help=description, **_value_settings(option))
    if with_types:
        group.add_argument(
            "--types", type=parse_column_types, metavar="COLUMN:TYPE,...", help="number, category, datetime or text"
        )


def option_flag(name: str) -> str:
    """How the command line spells one of the API's options."""
    return "--" + name.replace("_", "-")


def _value_settings(option: FileOption) -> dict[str, Any]:
    """The keywords that tell `add_argument` what a file option takes."""
    if option.is_list:
        return {"type": parse_names, "metavar": "A,B"}
    if option.value_type is int:
        return {"type": int, "metavar": "N"}
    return {"choices": [choice for choice in option.choices if choice.isalpha()] or None}


def add_rows_options(parser: ArgumentParser, *, default_help: str) -> None:
    """Add FILE, how to read it, and `--dataset`. `default_help` says which rows are used if neither is given."""
    add_file_argument(parser, "file", nargs="?", help=f"the rows, or - for standard input; default {default_help}")
    parser.add_argument("--dataset", help="an uploaded dataset, in place of FILE")
    add_read_options(parser)


def add_version_options(parser: ArgumentParser) -> None:
    """Add MODEL and `--version`, which together name a version."""
    parser.add_argument("name", metavar="MODEL")
    parser.add_argument("--version", type=int, help="default: the newest")


def add_policy_or_version_options(parser: ArgumentParser, *, default_help: str) -> None:
    """Add POLICY, the rows to judge it on, and `--version`, with which POLICY names a model."""
    parser.add_argument("name", metavar="POLICY")
    add_rows_options(parser, default_help=default_help)
    parser.add_argument("--version", type=int, help="POLICY is a model, and this is its version")


def add_feature_options(parser: ArgumentParser) -> None:
    parser.add_argument("--features", type=parse_names, metavar="A,B", help="the columns to use")
    parser.add_argument("--ignore", type=parse_names, metavar="A,B", help="the columns to leave out")


def add_validation_options(parser: ArgumentParser) -> None:
    """Add the options of `VALIDATION_SETTINGS`."""
    group = parser.add_argument_group("how rows are held out")
    group.add_argument("--time", metavar="COLUMN", help="orders the folds in time; default: it is found")
    group.add_argument("--group", metavar="COLUMN", help="the entities, such as customers; default: they are found")
    group.add_argument("--validation", choices=["auto", "random"], help="random says that the rows are independent")
    group.add_argument("--outcome-delay-days", type=float, metavar="DAYS", help="how long labels take")
    group.add_argument("--labels-as-of", metavar="DATE", help="when the labels were extracted; default: the upload")


def add_set_option(parser: ArgumentParser, *, help: str) -> None:
    """Add `--set`, which reaches the fields that have no option of their own."""
    parser.add_argument("--set", type=parse_assignment, action="append", default=[], metavar="FIELD=VALUE", help=help)


def add_time_budget_option(parser: ArgumentParser) -> None:
    """Add the limit on how long a study may run."""
    parser.add_argument("--budget-seconds", type=float, metavar="S", help="default 45")


def add_picking_options(parser: ArgumentParser, *, default_size: int) -> None:
    """Add the options of a command that picks rows to be labelled."""
    add_rows_options(parser, default_help="none: give FILE or --dataset")
    parser.add_argument("--size", type=parse_count, help=f"how many rows; default {default_size}")
    add_file_argument(parser, "-o", "--output", help="write them to a new file, with a column `label` to fill in")
    parser.add_argument("--seed", type=int)
    add_time_budget_option(parser)


def add_dask_option(parser: ArgumentParser) -> None:
    """Add `--dask` to a command that runs training jobs."""
    parser.add_argument("--dask", metavar="ADDRESS", help="fit folds on this Dask scheduler's workers")
