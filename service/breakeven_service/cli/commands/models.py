"""`breakeven models`: list models, show their versions, and import one."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from breakeven.shapes import ModelSummary, Version
from breakeven_service.cli.arguments import given_options
from breakeven_service.cli.option_types import parse_column_types, parse_names
from breakeven_service.cli.options import (
    VALIDATION_SETTINGS,
    Commands,
    add_file_argument,
    add_validation_options,
    add_version_options,
)
from breakeven_service.cli.remote import add_remote_command, add_remote_group
from breakeven_service.cli.reports import VERSION_METRICS, print_version
from breakeven_service.cli.terminal import format_time, print_answer, print_list, print_table

if TYPE_CHECKING:
    from breakeven import Client

_IMPORT_OPTIONS = (
    *("dataset", "target", "positive", "prior", "weight", *VALIDATION_SETTINGS),
    *("predictions", "features", "classes", "missing", "iterations", "category_columns", "empty_cells"),
)


def register(commands: Commands) -> None:
    actions = add_remote_group(commands, "models", "list models, show their versions, and import one", list_models)

    parser = add_remote_command(actions, "versions", "list a model's versions", list_versions)
    parser.add_argument("name", metavar="MODEL")

    parser = add_remote_command(actions, "show", "show a version", show_version)
    add_version_options(parser)

    summary = "make a version of a LightGBM or XGBoost model, or of an export"
    _add_import_options(add_remote_command(actions, "import", summary, import_version))


def _add_import_options(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="MODEL")
    add_file_argument(parser, "file", help="LightGBM's text, XGBoost's JSON, or an export, which needs no option")

    group = parser.add_argument_group("calibrating it")
    group.add_argument("--dataset", help="uploaded, labelled rows that the model was not trained on")
    group.add_argument("--target", metavar="COLUMN", help="the labels")
    group.add_argument("--positive", metavar="LABEL", help="the event to catch; default 1, true, yes or the rare class")
    group.add_argument("--prior", type=float, help="the real-world rate, if the dataset is a sample with another mix")
    group.add_argument("--weight", metavar="COLUMN", help="how many real rows a row stands for")
    add_validation_options(parser)

    group = parser.add_argument_group("what its file does not say")
    group.add_argument("--predictions", metavar="COLUMN", help="the model's own, which the import must reproduce")
    group.add_argument("--features", type=parse_names, metavar="A,B", help="its columns in order, if it has no names")
    group.add_argument("--classes", type=parse_names, metavar="A,B", help="the labels, as the model numbers them")
    group.add_argument("--missing", metavar="NUMBER", help="XGBoost's: nan for its default, 0 for a sparse matrix")
    group.add_argument("--iterations", choices=["best", "all"], help="of an XGBoost model that stopped early")
    group.add_argument("--category-columns", type=parse_names, metavar="A,B", help="LightGBM's pandas categories")
    group.add_argument(
        "--empty-cells",
        type=parse_column_types,
        metavar="COLUMN:CATEGORY,...",
        help="the model's category that the dataset's missing values stand for",
    )


def list_models(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.models(), _print_models)


def list_versions(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.model(arguments.name).versions(), _print_versions)


def show_version(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.model(arguments.name).get(arguments.version), print_version)


def import_version(client: Client, arguments: Namespace) -> None:
    content = Path(arguments.file).read_bytes()
    version = client.model(arguments.name).import_file(content, **given_options(arguments, _IMPORT_OPTIONS))
    print_answer(arguments, version, print_version)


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
