"""`breakeven prior`: estimate today's rate of the positive class from unlabelled records."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import PriorEstimate
from breakeven_service.cli.arguments import read_rows_options
from breakeven_service.cli.options import Commands, add_policy_or_version_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import format_interval, format_percent, print_answer, print_table

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "prior", "estimate today's rate from unlabelled records", estimate_prior)
    add_policy_or_version_options(parser, default_help="what the policy has scored")
    parser.add_argument("--window-hours", type=float, metavar="H", help="of what was scored; default 168")


def estimate_prior(client: Client, arguments: Namespace) -> None:
    source = read_rows_options(arguments)
    if arguments.version is None:
        estimate = client.policy(arguments.name).estimate_prior(**source, window_hours=arguments.window_hours)
    else:
        estimate = client.model(arguments.name).estimate_prior(**source, version=arguments.version)
    print_answer(arguments, estimate, _print_estimate)


def _print_estimate(estimate: PriorEstimate) -> None:
    interval = format_interval((estimate["low"], estimate["high"]), format_percent)
    facts = [
        ("real-world rate", f"{format_percent(estimate['estimate'])} (95%: {interval})"),
        ("suggested prior", estimate["suggested_prior"]),
        ("records", f"{estimate['records']:,}"),
        ("a change of rate explains the scores", "yes" if estimate["fits"] else "no"),
    ]
    print_table(None, facts)
