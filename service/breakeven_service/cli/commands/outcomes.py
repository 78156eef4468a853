"""`breakeven outcomes`: report the true classes of records that a policy has decided."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import OutcomesReport
from breakeven_service.cli.arguments import given_file_options, read_file_argument
from breakeven_service.cli.options import STANDARD_STREAM, Commands, add_file_argument, add_read_options
from breakeven_service.cli.remote import ExitCode, add_remote_command
from breakeven_service.cli.terminal import print_answer, print_note, print_table

if TYPE_CHECKING:
    from breakeven import Client

_MAX_PRINTED_IDS = 5


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "outcomes", "report what decided records turned out to be", report_outcomes)
    parser.add_argument("name", metavar="POLICY")
    add_file_argument(
        parser,
        "file",
        nargs="?",
        default=STANDARD_STREAM,
        help="with the id and a column `label`; default standard input",
    )
    add_read_options(parser, with_types=False)


def report_outcomes(client: Client, arguments: Namespace) -> ExitCode:
    policy = client.policy(arguments.name)
    report = policy.report_outcomes(read_file_argument(arguments), **given_file_options(arguments))
    print_answer(arguments, report, _print_report)
    return ExitCode.PARTLY_DONE if report["unknown"] else ExitCode.DONE


def _print_report(report: OutcomesReport) -> None:
    counts = [(name, value) for name, value in report.items() if isinstance(value, int)]
    print_table(None, counts)
    if report["unknown"]:
        examples = ", ".join(report["unknown_ids"][:_MAX_PRINTED_IDS])
        print_note(f"Some ids have no decision, such as {examples}.")
