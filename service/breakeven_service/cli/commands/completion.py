"""`breakeven completion`: print the script with which a shell completes commands and options."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress

import shtab

from breakeven_service.cli.options import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser("completion", help="print a shell's completion script")
    parser.set_defaults(run=print_completion_script)
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])


def print_completion_script(arguments: Namespace) -> None:
    with suppress(BrokenPipeError):
        print(shtab.complete(arguments.root_parser, arguments.shell))
