"""`breakeven train`: upload a labelled file and train a model on it."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING, Any

from breakeven.errors import InvalidInput
from breakeven.shapes import TrainingSettings
from breakeven_service.cli.arguments import (
    given_fields,
    given_upload_options,
    name_from_file,
    read_optional_file_argument,
)
from breakeven_service.cli.option_types import parse_directions, parse_json, parse_keys, parse_names, parse_prior
from breakeven_service.cli.options import (
    Commands,
    add_feature_options,
    add_rows_options,
    add_set_option,
    add_validation_options,
)
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.reports import print_job_id, print_version
from breakeven_service.cli.terminal import job_progress_bar, print_answer

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "train", "upload a labelled file and train a model on it", train)
    add_rows_options(parser, default_help="the last version's dataset")
    parser.add_argument("--model", help="default: the name of the file or dataset")
    parser.add_argument("--target", metavar="COLUMN", help="the labels; required for a model's first version")
    parser.add_argument(
        "--positive", metavar="LABEL", help="the event to catch; default 1, true, yes or the rare class"
    )
    add_feature_options(parser)
    parser.add_argument(
        "--prior", type=parse_prior, help="the real-world rate, if the file is a sample with another mix"
    )
    add_validation_options(parser)
    _add_history_options(parser)
    parser.add_argument("--weight", metavar="COLUMN", help="how many real rows a row stands for")
    parser.add_argument("--score-column", metavar="COLUMN", help="calibrate these scores, and fit nothing else")
    parser.add_argument(
        "--monotone",
        type=parse_directions,
        metavar="COLUMN:1,COLUMN:-1",
        help="as the column rises, the event's probability never falls (1) or never rises (-1)",
    )
    parser.add_argument("--effort", choices=["fast", "default"], help="fast fits one small model")
    parser.add_argument("--strategy", help="default natural; `breakeven strategies` lists them")
    parser.add_argument("--strategy-options", type=parse_json, metavar="JSON", help="that strategy's own")
    parser.add_argument(
        "--chosen", metavar="COLUMN", help="marks rows that were picked for labelling; they only help the fit"
    )
    parser.add_argument("--seed", type=int)
    add_set_option(parser, help="any setting; null resets it")
    parser.add_argument("--no-wait", action="store_true", help="print the job's id, and leave it running")


def _add_history_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what each row's card, shop or machine did before")
    group.add_argument(
        "--history", action=BooleanOptionalAction, help="learn from it; past outcomes need --outcome-delay-days"
    )
    group.add_argument(
        "--history-keys", type=parse_keys, metavar="A,B,A+B", help="the entities, where A+B is a pair; default: chosen"
    )
    group.add_argument("--history-amounts", type=parse_names, metavar="A,B", help="the numbers to sum; default: chosen")


def _given_history_columns(arguments: Namespace) -> dict[str, Any]:
    """The setting `history`, if its keys or its amounts are stated. Otherwise, no setting."""
    parts = {"keys": arguments.history_keys, "amounts": arguments.history_amounts}
    stated = {part: columns for part, columns in parts.items() if columns is not None}
    if not stated:
        return {}
    if arguments.history is False or "history" in dict(arguments.set):
        raise InvalidInput(
            "invalid_input", "--history-keys and --history-amounts go with neither --no-history nor --set history."
        )
    return {"history": stated}


def train(client: Client, arguments: Namespace) -> None:
    model = arguments.model or arguments.dataset
    if not model:
        model = name_from_file(arguments.file, otherwise="Name the model with --model.")
    settings = given_fields(arguments, TrainingSettings) | _given_history_columns(arguments)
    rows = read_optional_file_argument(arguments)
    upload_options = given_upload_options(arguments)

    if arguments.no_wait:
        job = client.start_training(model, rows, read=upload_options, **settings)
        print_answer(arguments, job, print_job_id)
        return
    with job_progress_bar() as progress:
        version = client.train(model, rows, read=upload_options, progress=progress, **settings)
    print_answer(arguments, version, print_version)
