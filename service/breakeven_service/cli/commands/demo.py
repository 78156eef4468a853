"""`breakeven demo`: train and score on an example, against a server that is left running."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven_service.cli.local import add_local_command
from breakeven_service.cli.option_types import parse_count
from breakeven_service.cli.options import Commands

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings


def register(commands: Commands) -> None:
    parser = add_local_command(
        commands, "demo", "run the main job on an example, and leave the server running", run_demo
    )
    parser.add_argument("--port", type=parse_count, help="default 8000, or a free one if that is taken")
    parser.add_argument("--stop", action="store_true", help="stop the server that the demo left running")


def run_demo(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.demo.background import stop_server
    from breakeven_service.demo.tour import run_tour

    if not arguments.stop:
        run_tour(settings)
    elif stop_server(settings):
        print("Stopped the demo's server.")
    else:
        print("The demo's server is not running.")
