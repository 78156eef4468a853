"""`breakeven rules`: list the rules of a version that a rule learner trained."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Json
from breakeven_service.cli.options import Commands, add_version_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import format_percent, print_answer, print_list

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "rules", "list the rules of a model that is made of them", list_rules)
    add_version_options(parser)


def list_rules(client: Client, arguments: Namespace) -> None:
    rules = client.rare.rules(arguments.name, version=arguments.version)
    print_answer(arguments, rules, _print_rules)


def _print_rules(rules: list[Json]) -> None:
    rows = [(format_percent(rule["precision"]), rule["positives"], rule["rows"], rule["rule"]) for rule in rules]
    print_list(
        ("PRECISION", "POSITIVES", "ROWS", "RULE"),
        rows,
        if_empty="The version has no rules. `breakeven train --strategy ripper` looks for some.",
    )
