"""`breakeven learning-curves`: measure whether more labels are worth buying, and of which class."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Json
from breakeven_service.cli.arguments import given_costs, given_options, read_rows_options
from breakeven_service.cli.option_types import parse_json, parse_prior
from breakeven_service.cli.options import (
    VALIDATION_SETTINGS,
    Commands,
    add_feature_options,
    add_rows_options,
    add_time_budget_option,
    add_validation_options,
)
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import format_interval, print_answer, print_line, print_table, progress_bar

if TYPE_CHECKING:
    from breakeven import Client

_COLUMN_ROLES = ("weight", "chosen")
_REQUEST_FIELDS = (
    "seed",
    "budget_seconds",
    "features",
    "ignore",
    "policy",
    "target",
    "positive",
    "costs",
    "prior",
    "budget",
    "label_cost",
    *_COLUMN_ROLES,
    *VALIDATION_SETTINGS,
)


def register(commands: Commands) -> None:
    parser = add_remote_command(
        commands, "learning-curves", "see whether more labels are worth buying", measure_learning_curves
    )
    add_rows_options(parser, default_help="the dataset of the policy's version")
    costs = parser.add_mutually_exclusive_group()
    costs.add_argument("--ratio", type=float, help="a miss costs this many false alarms")
    costs.add_argument("--costs", type=parse_json, metavar="JSON", help="any spelling of the costs, or @FILE")
    parser.add_argument("--policy", help="gives every setting that is left out")
    parser.add_argument("--target", metavar="COLUMN", help="the labels")
    parser.add_argument("--positive", metavar="LABEL", help="the event to catch")
    parser.add_argument("--prior", type=parse_prior, help="the real-world rate")
    parser.add_argument(
        "--budget", type=float, help="for more labels, in cost units; default what the rows at hand would cost"
    )
    parser.add_argument(
        "--label-cost", type=parse_json, metavar="COST", help="of one more labelled row, or JSON by class; default 1"
    )
    for role in _COLUMN_ROLES:
        parser.add_argument(f"--{role}", metavar="COLUMN", help="as in train")
    add_validation_options(parser)
    add_feature_options(parser)
    parser.add_argument("--seed", type=int)
    add_time_budget_option(parser)


def measure_learning_curves(client: Client, arguments: Namespace) -> None:
    source = read_rows_options(arguments)
    request = given_options(arguments, _REQUEST_FIELDS) | given_costs(arguments)
    with progress_bar() as progress:
        study = client.labelling.learning_curves(**source, progress=progress, **request)
    print_answer(arguments, study, _print_study)


def _print_study(study: Json) -> None:
    class_headers = [f"ROWS OF {label}" for label in study["rows"]]
    unit = f" ({study['cost_unit']})" if study["cost_unit"] else ""
    print_line(study["summary"])
    print_line()

    rows = []
    for curve in study["curves"]:
        title = "all classes" if curve["varies"] is None else curve["varies"]
        rows += [_point_row(title, point) for point in curve["points"]]
    rows += [_point_row("progressive sampling", point) for point in study["progressive_sampling"]]
    print_table(("CURVE", *class_headers, f"COST PER RECORD{unit}", "95% INTERVAL"), rows)

    if study["recommendation"]:
        print_line()
        rows = [_purchase_row("best mix", study["recommendation"]), _purchase_row("at random", study["at_random"])]
        print_table(("PURCHASE", *class_headers, f"GAIN PER RECORD{unit}", "95% INTERVAL", "RECORDS TO REPAY"), rows)


def _point_row(title: str, point: Json) -> list[object]:
    cost = point["cost_per_record"]
    interval = format_interval((cost["low"], cost["high"]))
    return [title, *point["rows"].values(), cost["value"], interval]


def _purchase_row(title: str, purchase: Json) -> list[object]:
    gain = purchase["gain_per_record"]
    interval = format_interval((gain["low"], gain["high"]))
    return [title, *purchase["rows"].values(), gain["value"], interval, purchase["break_even_records"]]
