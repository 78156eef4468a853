"""The `breakeven` command. It imports a command's code only to run it, so that help is quick."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from breakeven_service.settings import Settings


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 65535")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="breakeven",
        description="Turns rare-event predictions into the cheapest decision.",
        epilog="Settings are BREAKEVEN_* variables, such as BREAKEVEN_DATABASE_URL and BREAKEVEN_API_KEY.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    serve = commands.add_parser("serve", help="run the API, and its training jobs")
    serve.add_argument("--host", help="default 127.0.0.1; any but loopback requires a key")
    serve.add_argument("--port", type=_count, help="default 8000")
    serve.add_argument("--workers", type=_count, default=1, help="scoring processes; default 1")
    serve.add_argument("--no-jobs", action="store_true", help="leave training to `breakeven worker`")
    commands.add_parser("worker", help="run training jobs apart from the API")
    demo = commands.add_parser("demo", help="run the main job on an example, and leave the server running")
    demo.add_argument("--port", type=_count, help="default 8000, or a free one if that is taken")
    demo.add_argument("--stop", action="store_true", help="stop the server that the demo left running")
    keys = commands.add_parser("keys", help="create, list and revoke API keys")
    actions = keys.add_subparsers(dest="action", required=True, metavar="ACTION")
    create = actions.add_parser("create", help="print a new key, this once")
    create.add_argument("name")
    create.add_argument(
        "--scope", "--scopes", action="append", required=True, help="score, read, write or admin; may be repeated"
    )
    actions.add_parser("list", help="show names and scopes")
    actions.add_parser("revoke", help="stop a key working, on every worker").add_argument("name")
    return parser


def _manage_keys(settings: "Settings", arguments: argparse.Namespace) -> None:
    from breakeven_service.keys import operations
    from breakeven_service.keys.schemas import KeyRequest
    from breakeven_service.server import opened
    from breakeven_service.storage.pages import PageQuery

    with opened(settings) as database:
        if arguments.action == "create":
            request = KeyRequest(name=arguments.name, scopes=",".join(arguments.scope).split(","))
            print(operations.create_key(database, request).key)
            print(f"Made the key {arguments.name}. It is not shown again.", file=sys.stderr)
        elif arguments.action == "revoke":
            print(f"Revoked the key {operations.revoke_key(database, arguments.name).name}.")
        else:
            print(f"{'NAME':24} {'SCOPES':24} {'CREATED':11} REVOKED")
            query: PageQuery | None = PageQuery()
            while query:
                page = operations.list_keys(database, query)
                for key in page.items:
                    revoked = key.revoked_at.date() if key.revoked_at else "-"
                    print(f"{key.name:24} {','.join(key.scopes):24} {key.created_at.date()}  {revoked}")
                query = PageQuery(cursor=page.next) if page.next else None


def _run(settings: "Settings", arguments: argparse.Namespace) -> None:
    from breakeven_service import server

    if arguments.command == "serve":
        server.serve(settings, workers=arguments.workers, runs_jobs=not arguments.no_jobs)
    elif arguments.command == "worker":
        server.work(settings)
    elif arguments.command == "keys":
        _manage_keys(settings, arguments)
    else:
        from breakeven_service.demo import background, tour

        if arguments.stop:
            background.stop(settings)
        else:
            tour.run(settings)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)

    from pydantic import ValidationError
    from sqlalchemy.exc import DBAPIError

    from breakeven.errors import BreakevenError
    from breakeven_service.settings import Settings
    from breakeven_service.web.problems import database_reason, problem_of

    stated = {name: value for name in ("host", "port") if (value := getattr(arguments, name, None)) is not None}
    try:
        _run(Settings(**stated), arguments)
    except ValidationError as error:
        prefix = "a BREAKEVEN_* setting is wrong: " if error.title == "Settings" else ""
        sys.exit(f"breakeven: {prefix}{problem_of(error).detail}")
    except DBAPIError as error:
        sys.exit(f"breakeven: the database cannot be used: {database_reason(error)}")
    except (BreakevenError, OSError) as error:
        sys.exit(f"breakeven: {error}")
