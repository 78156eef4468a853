"""`breakeven rare-cases`: show the subgroups of the positive class, and which of them a model misses."""

from __future__ import annotations

from argparse import Namespace
from itertools import groupby, islice
from typing import TYPE_CHECKING

from breakeven.shapes import Json
from breakeven_service.cli.arguments import given_costs, given_options, read_rows_options
from breakeven_service.cli.option_types import parse_count, parse_json, parse_names, parse_prior
from breakeven_service.cli.options import Commands, add_rows_options, add_time_budget_option, add_version_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import format_percent, print_answer, print_line, print_table, progress_bar

if TYPE_CHECKING:
    from breakeven import Client

_REQUEST_FIELDS = ("version", "target", "policy", "costs", "prior", "features", "max_cases", "seed", "budget_seconds")
_MAX_DOUBTFUL_ROWS_PER_SIDE = 5


def register(commands: Commands) -> None:
    parser = add_remote_command(
        commands, "rare-cases", "show the kinds of positive, and which are missed", report_rare_cases
    )
    add_version_options(parser)
    add_rows_options(parser, default_help="the model's held-out rows")
    parser.add_argument("--target", metavar="COLUMN", help="the labels; default the version's")
    flagging = parser.add_mutually_exclusive_group()
    flagging.add_argument("--policy", help="what it flags counts as caught; default what is above the prior")
    flagging.add_argument("--ratio", type=float, help="or flag as if a miss cost this many false alarms")
    flagging.add_argument("--costs", type=parse_json, metavar="JSON", help="or by any spelling of the costs, or @FILE")
    parser.add_argument("--prior", type=parse_prior, help="the real-world rate; default the version's")
    parser.add_argument(
        "--features", type=parse_names, metavar="A,B", help="the columns that rules may use; default the version's"
    )
    parser.add_argument("--max-cases", type=parse_count, metavar="N", help="default 12")
    parser.add_argument("--seed", type=int)
    add_time_budget_option(parser)


def report_rare_cases(client: Client, arguments: Namespace) -> None:
    request = given_options(arguments, _REQUEST_FIELDS) | given_costs(arguments)
    with progress_bar() as progress:
        report = client.rare.report(arguments.name, **read_rows_options(arguments), progress=progress, **request)
    print_answer(arguments, report, _print_report)


def _print_report(report: Json) -> None:
    _print_overview(report)
    print_line()
    print_line(report["rarity"]["summary"])
    print_line()
    if report["cases"]:
        rows = [_case_row(case, case["rule"]) for case in report["cases"]]
        rows.append(_case_row(report["other_positives"], "(in no case)"))
        print_table(("POSITIVES", "CAUGHT", "ROWS", "PRECISION", "CASE"), rows)
    else:
        print_line("No subgroup of the positives stands out from chance.")
    if report["label_noise"]["rows"]:
        print_line()
        _print_doubtful_rows(report["label_noise"]["rows"], report["positive"])


def _print_overview(report: Json) -> None:
    all_positives = report["all_positives"]
    label_noise = report["label_noise"]
    recall = format_percent(all_positives["model_recall"])
    low, high = report["error_concentration_interval"]
    facts = [
        ("rows", f"{report['rows']:,}, of which {all_positives['positives']:,} are {report['positive']}"),
        ("cut", report["flagging"]),
        ("caught", f"{recall}, by flagging {format_percent(report['flag_rate'])} of all rows"),
        ("error concentration", f"{report['error_concentration']:.2f} (95% interval {low:.2f} to {high:.2f})"),
        ("doubtful labels", f"{label_noise['positives']:,} positives and {label_noise['negatives']:,} negatives"),
    ]
    print_table(None, facts)


def _case_row(case: Json, title: str) -> list[object]:
    """A case's row. The positives that are in no case have no count of rows, and no precision."""
    recall = format_percent(case["model_recall"])
    return [case["positives"], recall, case.get("rows"), format_percent(case.get("precision")), title]


def _print_doubtful_rows(doubtful_rows: list[Json], positive_label: str) -> None:
    """Print the first few doubtful positives, and the first few negatives. The server lists each side together."""
    rows = []
    for _, side in groupby(doubtful_rows, key=lambda doubtful: doubtful["label"] == positive_label):
        for doubtful in islice(side, _MAX_DOUBTFUL_ROWS_PER_SIDE):
            rows.append((doubtful["row"], doubtful["label"], format_percent(doubtful["probability"])))
    print_table(("DOUBTFUL ROW, FROM 0", "LABEL", "CHANCE OF POSITIVE"), rows)
