"""`breakeven history`: give a policy past records, and show or erase what it knows of an entity."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from breakeven.errors import InvalidInput
from breakeven.shapes import Entity, HistoryReport, HistorySummary
from breakeven_service.cli.arguments import given_file_options, read_file_argument
from breakeven_service.cli.options import STANDARD_STREAM, Commands, add_file_argument, add_read_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.reports import format_days, format_keys
from breakeven_service.cli.terminal import print_answer, print_line, print_table

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    group = commands.add_parser("history", help="add past records to a policy; show or erase an entity")
    actions = group.add_subparsers(dest="action", required=True, metavar="ACTION")

    parser = add_remote_command(actions, "add", "give a policy past records, and decide nothing", add_records)
    parser.add_argument("name", metavar="POLICY")
    add_file_argument(
        parser, "file", nargs="?", default=STANDARD_STREAM, help="with or without labels; default standard input"
    )
    add_read_options(parser, with_types=False)

    parser = add_remote_command(actions, "show", "show what a policy's history reads, or knows of an entity", show)
    _add_entity_arguments(parser, nargs="?")
    parser.add_argument("--at", metavar="TIME", help="decay the entity's sums to this time")

    parser = add_remote_command(actions, "erase", "erase what is known of an entity, for good", erase)
    _add_entity_arguments(parser, nargs=None)


def _add_entity_arguments(parser: ArgumentParser, *, nargs: str | None) -> None:
    parser.add_argument("name", metavar="POLICY")
    parser.add_argument("key", nargs=nargs, metavar="KEY", help="such as card; a pair is card,shop")
    parser.add_argument("value", nargs=nargs, metavar="VALUE", help="such as c1; a pair is c1,s1")


def add_records(client: Client, arguments: Namespace) -> None:
    report = client.policy(arguments.name).add_history(read_file_argument(arguments), **given_file_options(arguments))
    print_answer(arguments, report, _print_report)


def show(client: Client, arguments: Namespace) -> None:
    policy = client.policy(arguments.name)
    if arguments.value is not None:
        print_answer(arguments, policy.entity(arguments.key, arguments.value, at=arguments.at), _print_entity)
    elif arguments.key is None and arguments.at is None:
        print_answer(arguments, policy.describe_history(), _print_summary)
    else:
        raise InvalidInput("invalid_input", "Name an entity by its KEY and its VALUE, such as card c1.")


def erase(client: Client, arguments: Namespace) -> None:
    client.policy(arguments.name).erase_entity(arguments.key, arguments.value)
    answer = {"key": arguments.key, "value": arguments.value, "erased": True}
    message = f"Erased what was known of {arguments.key} {arguments.value}."
    print_answer(arguments, answer, lambda _: print_line(message))


def _print_report(report: HistoryReport) -> None:
    print_line(
        f"Past records: {report['added']:,} added, {report['updated']:,} updated, {report['unchanged']:,} unchanged."
    )


def _print_summary(summary: HistorySummary) -> None:
    facts = [
        ("time", summary["time"]),
        ("keys", format_keys(summary["keys"])),
        ("amounts", ", ".join(summary["amounts"]) or None),
        ("past records", f"{summary['records']:,}"),
        ("last time", None if summary["last_time"] is None else str(summary["last_time"])),
    ]
    print_table(None, facts)


def _print_entity(entity: Entity) -> None:
    facts = [
        ("records", f"{entity['records']:,}"),
        ("last time", str(entity["last_time"])),
        ("sums at", str(entity["at"])),
    ]
    print_table(None, facts)
    print_line()
    amounts = list(entity["sums"][0]["amounts"])
    rows = [
        (
            format_days(sums["half_life_days"]),
            sums["records"],
            *sums["amounts"].values(),
            sums["known_outcomes"],
            sums["positives"],
        )
        for sums in entity["sums"]
    ]
    print_table(("HALF-LIFE", "RECORDS", *amounts, "KNOWN OUTCOMES", "POSITIVES"), rows)
