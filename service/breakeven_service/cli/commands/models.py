"""`breakeven models`: list models, and show their versions."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import ModelSummary, Version
from breakeven_service.cli.options import Commands, add_version_options
from breakeven_service.cli.remote import add_remote_command, add_remote_group
from breakeven_service.cli.reports import VERSION_METRICS, print_version
from breakeven_service.cli.terminal import format_time, print_answer, print_list, print_table

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    actions = add_remote_group(commands, "models", "list models, and show their versions", list_models)

    parser = add_remote_command(actions, "versions", "list a model's versions", list_versions)
    parser.add_argument("name", metavar="MODEL")

    parser = add_remote_command(actions, "show", "show a version", show_version)
    add_version_options(parser)


def list_models(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.models(), _print_models)


def list_versions(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.model(arguments.name).versions(), _print_versions)


def show_version(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.model(arguments.name).get(arguments.version), print_version)


def _print_models(models: list[ModelSummary]) -> None:
    rows = [(model["name"], model["latest_version"], len(model["versions"])) for model in models]
    print_list(("MODEL", "NEWEST", "VERSIONS"), rows, if_empty="There is no model. Make one with `breakeven train`.")


def _print_versions(versions: list[Version]) -> None:
    header = ["VERSION", "CREATED", "ORIGIN", "DATASET", "ROWS", *(name.upper() for name in VERSION_METRICS)]
    rows = []
    for version in versions:
        created = format_time(version["created_at"])
        dataset = version["settings"].get("dataset")
        metrics = [version["metrics"].get(name) for name in VERSION_METRICS]
        rows.append([version["version"], created, version["origin"], dataset, version["rows"], *metrics])
    print_table(header, rows)
