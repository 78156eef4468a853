"""`breakeven associations`: find rare items that occur together in a table."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Json
from breakeven_service.cli.arguments import given_options, read_rows_options
from breakeven_service.cli.option_types import parse_count, parse_json, parse_names
from breakeven_service.cli.options import Commands, add_rows_options, add_time_budget_option
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import format_percent, print_answer, print_list, print_note, progress_bar

if TYPE_CHECKING:
    from breakeven import Client

_REQUEST_FIELDS = (
    "columns",
    "ignore",
    "item",
    "basket",
    "separator",
    "min_rows",
    "relative_support",
    "min_supports",
    "rare_below",
    "min_confidence",
    "min_lift",
    "max_items",
    "values",
    "size",
    "budget_seconds",
)


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "associations", "find rare items that occur together", find_associations)
    add_rows_options(parser, default_help="those of --dataset")
    parser.add_argument("--columns", type=parse_names, metavar="A,B", help="where items come from; default all")
    parser.add_argument("--ignore", type=parse_names, metavar="A,B", help="the columns to leave out")
    parser.add_argument("--item", metavar="COLUMN", help="names the items, in a table of order lines or of lists")
    parser.add_argument("--basket", metavar="COLUMN", help="with --item: rows with the same value here go together")
    parser.add_argument("--separator", metavar="TEXT", help="with --item: what parts the items in one cell")
    parser.add_argument("--min-rows", type=parse_count, metavar="N", help="the lowest minimum support; default 5")
    parser.add_argument(
        "--relative-support", type=float, metavar="SHARE", help="an item's minimum, of its own support; default 0.1"
    )
    parser.add_argument(
        "--min-supports", type=parse_json, metavar="JSON", help="minimums by item, as shares of all rows; or @FILE"
    )
    parser.add_argument("--rare-below", type=float, metavar="SHARE", help="a rule needs an item this rare; default 0.2")
    parser.add_argument("--min-confidence", type=float, metavar="SHARE")
    parser.add_argument("--min-lift", type=float, metavar="TIMES", help="default 2")
    parser.add_argument(
        "--max-items", type=parse_count, metavar="N", help="the most that are tested together; default 3"
    )
    parser.add_argument(
        "--values", type=parse_json, metavar="JSON", help="what each item is worth, to rank by; or @FILE"
    )
    parser.add_argument("--size", type=parse_count, metavar="N", help="the most rules to list; default 50")
    add_time_budget_option(parser)


def find_associations(client: Client, arguments: Namespace) -> None:
    request = given_options(arguments, _REQUEST_FIELDS)
    with progress_bar() as progress:
        answer = client.rare.associations(**read_rows_options(arguments), progress=progress, **request)
    print_answer(arguments, answer, _print_associations)


def _print_associations(answer: Json) -> None:
    rules = answer["items"]
    has_values = any(rule["value"] is not None for rule in rules)
    header = ["ROWS", "CONFIDENCE", "LIFT"]
    if has_values:
        header.append("VALUE")
    header.append("RULE")

    rows = []
    for rule in rules:
        row = [rule["rows"], format_percent(rule["confidence"]), rule["lift"]]
        if has_values:
            row.append(rule["value"])
        row.append(rule["rule"])
        rows.append(row)

    if_empty = f"None of the {answer['distinct_items']:,} items go together beyond chance, within these limits."
    print_list(header, rows, if_empty=if_empty)
    if answer["has_more"]:
        print_note("There are more. Raise --size to see them.")
