"""`breakeven strategies`: list the ways to train, and see or use a comparison of them."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Json
from breakeven_service.cli.options import Commands
from breakeven_service.cli.remote import add_remote_command, add_remote_group
from breakeven_service.cli.reports import print_ranking, print_version
from breakeven_service.cli.terminal import (
    format_value,
    job_progress_bar,
    print_answer,
    print_line,
    print_list,
    print_table,
)

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    actions = add_remote_group(
        commands, "strategies", "list the ways to train, and see comparisons of them", list_strategies
    )

    parser = add_remote_command(actions, "show", "show a strategy's options", show_strategy)
    parser.add_argument("name", metavar="STRATEGY")

    parser = add_remote_command(actions, "ranking", "show a comparison's result, once it has one", show_ranking)
    parser.add_argument("id", metavar="COMPARISON", help="its job's id")

    parser = add_remote_command(actions, "train", "train a comparison's winner", train_from_comparison)
    parser.add_argument("id", metavar="COMPARISON", help="its job's id")
    parser.add_argument("--model", required=True, help="it gets a new version")
    parser.add_argument("--strategy", help="another that was ranked")


def list_strategies(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.strategies.all(), _print_strategies)


def show_strategy(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.strategies.get(arguments.name), _print_strategy)


def show_ranking(client: Client, arguments: Namespace) -> None:
    with job_progress_bar() as progress:
        comparison = client.strategies.comparison(arguments.id, progress=progress)
    print_answer(arguments, comparison, print_ranking)


def train_from_comparison(client: Client, arguments: Namespace) -> None:
    with job_progress_bar() as progress:
        version = client.strategies.train(arguments.id, arguments.model, strategy=arguments.strategy, progress=progress)
    print_answer(arguments, version, print_version)


def _print_strategies(strategies: list[Json]) -> None:
    rows = []
    for strategy in strategies:
        holds_rows = "yes" if strategy["holds_training_rows"] else None
        can_use = ",".join(strategy["can_use"]) or None
        rows.append((strategy["name"], strategy["family"], holds_rows, can_use, strategy["summary"]))
    print_table(("STRATEGY", "FAMILY", "HOLDS ROWS", "CAN USE", "WHAT IT DOES"), rows)


def _print_strategy(strategy: Json) -> None:
    print_line(f"{strategy['name']}: {strategy['summary']}")
    print_line(f"Beyond numbers, categories and dates it can use: {', '.join(strategy['can_use']) or 'nothing'}.")
    if strategy["holds_training_rows"]:
        print_line("Its models, and their exports, may hold encoded training rows.")
    rows = [
        (option, schema["default"], _describe_allowed_values(schema), schema.get("description"))
        for option, schema in strategy["options"].items()
    ]
    print_list(("OPTION", "DEFAULT", "ALLOWED", "MEANING"), rows, if_empty="It has no options.")


def _describe_allowed_values(schema: Json) -> str:
    """An option's JSON Schema in a few words, such as `over 0 to 1`."""
    if "anyOf" in schema:
        alternatives = [alternative for alternative in schema["anyOf"] if alternative.get("type") != "null"]
        return " or ".join(_describe_allowed_values(alternative) for alternative in alternatives)
    if "maximum" in schema:
        if "minimum" in schema:
            return f"{schema['minimum']} to {schema['maximum']:g}"
        return f"over {format_value(schema.get('exclusiveMinimum'))} to {schema['maximum']:g}"
    if "enum" in schema:
        return ", ".join(schema["enum"])
    return "text"
