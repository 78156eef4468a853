"""`breakeven label-queue`: pick the rows whose labels are worth most to a policy."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven_service.cli.arguments import given_options, read_rows_options
from breakeven_service.cli.options import Commands, add_picking_options
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import progress_bar

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(
        commands, "label-queue", "pick the rows whose labels are worth most to a policy", pick_rows
    )
    parser.add_argument("name", metavar="POLICY")
    add_picking_options(parser, default_size=50)


def pick_rows(client: Client, arguments: Namespace) -> None:
    from breakeven_service.cli.label_files import check_new_label_file, output_picked_rows

    check_new_label_file(arguments.output)
    request = given_options(arguments, ("size", "seed", "budget_seconds"))
    with progress_bar() as progress:
        answer = client.labelling.queue(arguments.name, **read_rows_options(arguments), progress=progress, **request)
    output_picked_rows(
        arguments, answer, measures=("probability", "action", "worth"), labels_options=f"--policy {arguments.name}"
    )
