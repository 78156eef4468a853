"""The options and the text that `evaluate` and `policy preview` share: the rows' prior, and their groups."""

from argparse import ArgumentParser
from typing import Any

from breakeven.shapes import Evaluation, Json, Preview
from breakeven_service.cli.option_types import parse_prior
from breakeven_service.cli.terminal import format_interval, format_percent, print_line, print_table


def parse_prior_or_observed(text: str) -> Any:
    return text if text == "observed" else parse_prior(text)


def add_by_option(parser: ArgumentParser) -> None:
    parser.add_argument("--by", metavar="COLUMN", help="also give the figures by a column, or by day, week or month")


def print_groups(answer: Evaluation | Preview) -> None:
    """Print a row for each group, if the answer has any."""
    groups = answer["groups"]
    if not groups:
        return
    header = [str(answer["by"]), "ROWS", "OBSERVED", "PREDICTED", "COST", "SAVINGS", "RECALL", "AUC"]
    if "current" in groups[0]:
        header += ["CURRENT COST", "CHANGE, 95% INTERVAL"]
    print_line()
    print_table(header, [_group_row(group) for group in groups])


def _group_row(group: Json) -> list[object]:
    performance = group["performance"]
    row = [
        "(missing)" if group["group"] is None else group["group"],
        f"{group['rows']:,}",
        format_percent(group["observed_prior"]),
        format_percent(group["mean_probability"]),
        performance["cost_per_record"],
        format_percent(performance["savings"]),
        format_percent(performance["recall"]),
        group["metrics"]["auc"],
    ]
    if "current" in group:
        row += [group["current"]["cost_per_record"], format_interval(group["intervals"]["cost_change_per_record"])]
    return row
