"""`breakeven compare`: rank training strategies by what they save on a labelled file."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven.shapes import Job, Json
from breakeven_service.cli.arguments import (
    given_costs,
    given_fields,
    given_upload_options,
    name_from_file,
    read_optional_file_argument,
)
from breakeven_service.cli.option_types import parse_json, parse_names, parse_prior
from breakeven_service.cli.options import Commands, add_rows_options, add_set_option, add_validation_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.reports import print_job_id, print_ranking, print_version
from breakeven_service.cli.terminal import job_progress_bar, print_answer, print_json, print_line, print_note

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "compare", "rank strategies by what they save on a labelled file", compare)
    add_rows_options(parser, default_help="the rows of --dataset")
    costs = parser.add_mutually_exclusive_group(required=True)
    costs.add_argument("--ratio", type=float, help="what a miss costs, in false alarms")
    costs.add_argument("--costs", type=parse_json, metavar="JSON", help="as a policy has them, or @FILE")
    parser.add_argument("--target", metavar="COLUMN", required=True, help="the labels")
    parser.add_argument("--prior", type=parse_prior, help="the real-world rate, if it is not the file's")
    parser.add_argument("--strategies", type=parse_names, metavar="A,B", help="default: all")
    parser.add_argument(
        "--strategy-options", type=parse_json, metavar="JSON", help='by strategy, such as {"smote": {"ratio": 0.5}}'
    )
    parser.add_argument("--budget-seconds", type=float, metavar="N", help="default 300")

    training = parser.add_argument_group("as in `breakeven train`")
    training.add_argument("--positive", metavar="LABEL")
    training.add_argument("--features", type=parse_names, metavar="A,B")
    training.add_argument("--ignore", type=parse_names, metavar="A,B")
    training.add_argument("--weight", metavar="COLUMN")
    training.add_argument("--seed", type=int)
    add_validation_options(parser)

    add_set_option(parser, help="any field of the request")
    afterwards = parser.add_mutually_exclusive_group()
    afterwards.add_argument("--train", metavar="MODEL", help="then train the winner as this model's next version")
    afterwards.add_argument("--no-wait", action="store_true", help="print the comparison's id, and leave it running")


def compare(client: Client, arguments: Namespace) -> None:
    job = _start_comparison(client, arguments)
    if arguments.no_wait:
        print_answer(arguments, job, print_job_id)
        return
    with job_progress_bar() as progress:
        comparison = client.strategies.comparison(job["id"], progress=progress)
    if arguments.train is None:
        print_answer(arguments, comparison, print_ranking)
        print_note(f"To train the winner: breakeven strategies train {comparison['id']} --model NAME")
    else:
        _train_winner(client, arguments, comparison)


def _start_comparison(client: Client, arguments: Namespace) -> Job:
    from breakeven.client.strategies import ComparisonFields

    request = given_fields(arguments, ComparisonFields) | given_costs(arguments)
    dataset = arguments.dataset
    if not dataset:
        dataset = name_from_file(arguments.file, otherwise="Name a file, or a dataset with --dataset.")
    rows = read_optional_file_argument(arguments)
    return client.strategies.start_comparison(rows, dataset=dataset, read=given_upload_options(arguments), **request)


def _train_winner(client: Client, arguments: Namespace, comparison: Json) -> None:
    """Train the winner. As text the ranking is printed first; as JSON it and the version are one object."""
    if not arguments.json:
        print_answer(arguments, comparison, print_ranking)
        print_line()
    with job_progress_bar() as progress:
        version = client.strategies.train(comparison["id"], arguments.train, progress=progress)
    if arguments.json:
        print_json(comparison | {"version": version})
    else:
        print_answer(arguments, version, print_version)
