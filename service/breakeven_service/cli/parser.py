"""The list of commands, and the parser that is built from it."""

import argparse
from typing import Any, NoReturn

from breakeven_service.cli.commands import (
    associations,
    backup,
    compare,
    completion,
    datasets,
    demo,
    discover,
    evaluate,
    history,
    jobs,
    keys,
    label_queue,
    labels,
    learning_curves,
    models,
    outcomes,
    policy,
    prior,
    rare_cases,
    restore,
    rules,
    score,
    serve,
    strategies,
    train,
    worker,
)
from breakeven_service.cli.options import STANDARD_STREAM
from breakeven_service.cli.terminal import escape_unprintable

# In the order in which the help lists them.
_COMMAND_MODULES = (
    train,
    policy,
    score,
    evaluate,
    prior,
    outcomes,
    history,
    strategies,
    compare,
    rules,
    rare_cases,
    associations,
    label_queue,
    discover,
    labels,
    learning_curves,
    jobs,
    models,
    datasets,
    serve,
    worker,
    demo,
    backup,
    restore,
    keys,
    completion,
)

_EPILOG = """from a CSV file to decisions:
  breakeven train loans.csv --target defaulted
  breakeven policy set loans --ratio 20 --prior 0.02
  breakeven score loans new.csv -o decisions.csv

The server is at BREAKEVEN_URL, and its key in BREAKEVEN_API_KEY. Its own settings are other BREAKEVEN_* variables."""


class _Parser(argparse.ArgumentParser):
    """The parser of the program and of each command.

    It refuses abbreviated options, since a new option could make an abbreviation ambiguous and so break a script.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Also accept an optional FILE after the options, where argparse would leave it unparsed."""
        arguments, unparsed = super().parse_known_args(args, namespace)
        file_is_unset = "file" in arguments and arguments.file in (None, STANDARD_STREAM)
        if file_is_unset and len(unparsed) == 1 and _is_path(unparsed[0]):
            arguments.file = unparsed.pop()
        return arguments, unparsed

    def error(self, message: str) -> NoReturn:
        super().error(escape_unprintable(message))


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of every command. The arguments that it parses have `run`, the function to call with them."""
    parser = _Parser(
        prog="breakeven",
        description="Turns rare-event predictions into the cheapest decision.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(url=None, json=False, root_parser=parser)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in _COMMAND_MODULES:
        module.register(commands)
    return parser


def _is_path(word: str) -> bool:
    return word == STANDARD_STREAM or not word.startswith("-")
