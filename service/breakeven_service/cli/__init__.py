"""The `breakeven` command. Each of its commands is a module of `commands`, and `parser` lists them."""

from collections.abc import Sequence

from breakeven_service.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that `argv` names; by default, the one on this process's command line."""
    arguments = build_parser().parse_args(argv)
    arguments.run(arguments)
