"""`breakeven datasets`: list and upload datasets."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Dataset
from breakeven_service.cli.arguments import given_upload_options, read_file_argument
from breakeven_service.cli.options import Commands, add_file_argument, add_read_options
from breakeven_service.cli.remote import add_remote_command, add_remote_group
from breakeven_service.cli.terminal import format_time, print_answer, print_line, print_list, print_table

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    actions = add_remote_group(commands, "datasets", "list and upload datasets", list_datasets)

    parser = add_remote_command(actions, "upload", "add a file", upload_dataset)
    parser.add_argument("name", metavar="NAME")
    add_file_argument(parser, "file", help="or - for standard input")
    add_read_options(parser)


def list_datasets(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.datasets(), _print_datasets)


def upload_dataset(client: Client, arguments: Namespace) -> None:
    dataset = client.upload(arguments.name, read_file_argument(arguments), **given_upload_options(arguments))
    print_answer(arguments, dataset, _print_dataset)


def _print_datasets(datasets: list[Dataset]) -> None:
    rows = [
        (dataset["name"], dataset["rows"], len(dataset["columns"]), format_time(dataset["created_at"]))
        for dataset in datasets
    ]
    print_list(("DATASET", "ROWS", "COLUMNS", "CREATED"), rows, if_empty="There is no dataset.")


def _print_dataset(dataset: Dataset) -> None:
    print_line(f"Dataset {dataset['name']}, {dataset['rows']:,} rows")
    rows = [(column["name"], column["type"], column["missing"]) for column in dataset["columns"]]
    print_table(("COLUMN", "TYPE", "MISSING"), rows)
