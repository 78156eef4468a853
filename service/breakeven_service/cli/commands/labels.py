"""`breakeven labels`: make a new dataset from the labels that a person has filled in."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven_service.cli.arguments import given_options
from breakeven_service.cli.options import Commands, add_file_argument
from breakeven_service.cli.remote import add_remote_command
from breakeven_service.cli.terminal import print_answer, print_line

if TYPE_CHECKING:
    from breakeven import Client


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "labels", "make a new dataset of the labels that were given", add_labels)
    parser.add_argument("dataset", metavar="DATASET", help="the one that the rows were picked from")
    add_file_argument(parser, "files", nargs="+", help="with the columns `row` and `label`; an empty label is left out")
    parser.add_argument("--name", required=True, help="of the new dataset")
    parser.add_argument("--policy", help="join them to the rows that its version was trained on")
    parser.add_argument("--target", metavar="COLUMN", help="where the labels go; default the policy's")
    parser.add_argument("--add-to", metavar="DATASET", help="the labelled rows to join")
    parser.add_argument(
        "--random", action="store_true", help="the rows were drawn at random, so they may calibrate too"
    )


def add_labels(client: Client, arguments: Namespace) -> None:
    from breakeven_service.cli.label_files import read_label_files

    labels = read_label_files(arguments.files)
    request = given_options(arguments, ("policy", "target", "add_to"))
    dataset = client.labelling.add_labels(
        arguments.dataset, labels, name=arguments.name, **request, chosen=not arguments.random
    )
    message = f"{dataset['name']}: {dataset['rows']:,} rows, {len(labels):,} new labels"
    print_answer(arguments, dataset, lambda _: print_line(message))
