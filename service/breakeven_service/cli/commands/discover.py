"""`breakeven discover`: with no model, pick rows to label from small groups that have no label yet."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven_service.cli.arguments import given_options, read_rows_options
from breakeven_service.cli.options import Commands, add_feature_options, add_file_argument, add_picking_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import progress_bar

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "discover", "pick rows of small, unseen groups, with no model", discover)
    add_picking_options(parser, default_size=10)
    add_file_argument(parser, "--labelled", action="append", default=[], help="earlier answers; may be repeated")
    parser.add_argument("--ordinary", metavar="LABEL", help="the majority's label; default the one given most")
    add_feature_options(parser)


def discover(client: Client, arguments: Namespace) -> None:
    from breakeven_service.cli.label_files import check_new_label_file, output_picked_rows, read_label_files

    check_new_label_file(arguments.output)
    source = read_rows_options(arguments)
    labelled = read_label_files(arguments.labelled)
    request = given_options(arguments, ("size", "seed", "budget_seconds", "features", "ignore", "ordinary"))
    with progress_bar() as progress:
        answer = client.labelling.discover(**source, labelled=labelled, progress=progress, **request)
    output_picked_rows(
        arguments, answer, measures=("confident", "group_rows", "density_ratio"), labels_options="--target COLUMN"
    )
