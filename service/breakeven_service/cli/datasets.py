from argparse import Namespace

from breakeven import Client
from breakeven.shapes import Dataset
from breakeven_service.cli.arguments import answer, reading, rows
from breakeven_service.cli.terminal import line, listing, moment, table


def show_all(client: Client, arguments: Namespace) -> None:
    def in_words(datasets: list[Dataset]) -> None:
        found = [(each["name"], each["rows"], len(each["columns"]), moment(each["created_at"])) for each in datasets]
        listing(("DATASET", "ROWS", "COLUMNS", "CREATED"), found, if_none="There is no dataset.")

    answer(arguments, client.datasets(), in_words)


def upload(client: Client, arguments: Namespace) -> None:
    def in_words(dataset: Dataset) -> None:
        line(f"Dataset {dataset['name']}, {dataset['rows']:,} rows")
        columns = [(each["name"], each["type"], each["missing"]) for each in dataset["columns"]]
        table(("COLUMN", "TYPE", "MISSING"), columns)

    answer(arguments, client.upload(arguments.name, rows(arguments), **reading(arguments)), in_words)
