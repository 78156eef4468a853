"""`breakeven evaluate`: show what a policy, or a model's version, costs and catches."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Evaluation, Json
from breakeven_service.cli.arguments import given_options, read_rows_options
from breakeven_service.cli.groups import add_by_option, parse_prior_or_observed, print_groups
from breakeven_service.cli.options import Commands, add_policy_or_version_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.reports import SHARE_MEASURES, format_performance
from breakeven_service.cli.terminal import (
    format_interval,
    format_percent,
    format_value,
    print_answer,
    print_line,
    print_table,
)

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "evaluate", "show what a policy costs and catches", evaluate)
    add_policy_or_version_options(parser, default_help="the model's held-out rows")
    parser.add_argument("--target", metavar="COLUMN", help="the labels; default the model's")
    parser.add_argument("--decisions", action="store_true", help="use the stored decisions and their outcomes")
    parser.add_argument(
        "--prior", type=parse_prior_or_observed, help="the rate to weight the rows to; observed costs them as they are"
    )
    add_by_option(parser)


def evaluate(client: Client, arguments: Namespace) -> None:
    source = read_rows_options(arguments)
    request = given_options(arguments, ("target", "prior", "by"))
    if arguments.decisions:
        request["decisions"] = {}  # all of them, with no filter
    if arguments.version is None:
        evaluation = client.policy(arguments.name).evaluate(**source, **request)
    else:
        evaluation = client.model(arguments.name).evaluate(**source, version=arguments.version, **request)
    print_answer(arguments, evaluation, _print_evaluation)


def _print_evaluation(evaluation: Evaluation) -> None:
    performance = evaluation["performance"]
    print_line(f"On {evaluation['rows']:,} rows, at a real-world rate of {format_percent(evaluation['prior'])}.")
    print_line(evaluation["selection"]["summary"])
    print_line(f"Savings are against {performance['best_constant_action']} for every record.")
    print_line()
    intervals = _format_intervals(performance)
    rows = [(measure, value, intervals.get(measure)) for measure, value in format_performance(performance).items()]
    print_table(("DECISIONS", "VALUE", "95% INTERVAL"), rows)
    print_line()
    other_metrics = [(name, value) for name, value in evaluation["metrics"].items() if name not in SHARE_MEASURES]
    print_table(("METRIC", "VALUE"), other_metrics)
    print_groups(evaluation)


def _format_intervals(performance: Json) -> dict[str, str]:
    """The interval of each measure, under the title that `format_performance` gives the measure."""
    intervals = {}
    for name, bounds in performance["intervals"].items():
        format_bound = format_percent if name in SHARE_MEASURES else format_value
        intervals[name.replace("_", " ")] = format_interval(bounds, format_bound)
    for action, bounds in performance["action_rate_intervals"].items():
        intervals[f"rate of {action}"] = format_interval(bounds, format_percent)
    return intervals
