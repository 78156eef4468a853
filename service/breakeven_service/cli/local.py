"""The commands that open the database themselves: `serve`, `worker`, `keys`, `backup`, `restore` and `demo`."""

import argparse
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from breakeven.errors import BreakevenError
from breakeven_service.core.settings import Settings
from breakeven_service.db import backup
from breakeven_service.db.database import Database
from breakeven_service.db.errors import database_reason
from breakeven_service.db.pages import PageQuery
from breakeven_service.features.keys import operations
from breakeven_service.features.keys.schemas import KeyRequest
from breakeven_service.http.problems import problem_of
from breakeven_service.runtime import server


def _manage_keys(settings: Settings, arguments: argparse.Namespace) -> None:
    with server.opened(settings) as database:
        if arguments.action == "create":
            scopes, policies = (each and ",".join(each).split(",") for each in (arguments.scope, arguments.policy))
            request = KeyRequest(name=arguments.name, scopes=scopes, policies=policies)
            print(operations.create_key(database, request).key)
            print(f"Made the key {arguments.name}. It is not shown again.", file=sys.stderr)
        elif arguments.action == "revoke":
            print(f"Revoked the key {operations.revoke_key(database, arguments.name).name}.")
        else:
            print(f"{'NAME':24} {'SCOPES':24} {'CREATED':11} {'REVOKED':11} POLICIES")
            query: PageQuery | None = PageQuery()
            while query:
                page = operations.list_keys(database, query)
                for key in page.items:
                    revoked = key.revoked_at.date() if key.revoked_at else "-"
                    reach = ",".join(key.policies or ["all"])
                    print(f"{key.name:24} {','.join(key.scopes):24} {key.created_at.date()}  {revoked!s:11} {reach}")
                query = PageQuery(cursor=page.next) if page.next else None


def _copy(settings: Settings, path: Path, *, is_backup: bool) -> None:
    with closing(Database(settings)) if is_backup else server.opened(settings) as database:
        counts = (backup.back_up if is_backup else backup.restore)(database, path)
    held = ", ".join(f"{name} {counts[name]:,}" for name in ("datasets", "versions", "policies", "decisions"))
    print(f"{'Backed up to' if is_backup else 'Restored from'} {path}: {held}.")
    if counts["damaged"]:
        sys.exit(f"breakeven: {counts['damaged']} of its models and datasets are damaged. Keep your earlier backups.")


def _run(settings: Settings, arguments: argparse.Namespace) -> None:
    if arguments.command == "serve":
        server.serve(settings, workers=arguments.workers, runs_jobs=not arguments.no_jobs)
    elif arguments.command == "worker":
        server.work(settings)
    elif arguments.command == "keys":
        _manage_keys(settings, arguments)
    elif arguments.command in ("backup", "restore"):
        _copy(settings, Path(arguments.file), is_backup=arguments.command == "backup")
    else:
        from breakeven_service.demo import background, tour

        if arguments.stop:
            background.stop(settings)
        else:
            tour.run(settings)


def run(arguments: argparse.Namespace) -> None:
    stated = {name: value for name in ("host", "port") if (value := getattr(arguments, name, None)) is not None}
    if getattr(arguments, "dask", None):
        os.environ["BREAKEVEN_DASK_ADDRESS"] = arguments.dask  # a job's process reads its settings there
    try:
        _run(Settings(**stated), arguments)
    except ValidationError as error:
        prefix = "a BREAKEVEN_* setting is wrong: " if error.title == "Settings" else ""
        sys.exit(f"breakeven: {prefix}{problem_of(error).detail}")
    except (DBAPIError, sqlite3.Error) as error:
        sys.exit(f"breakeven: the database cannot be used: {database_reason(error)}")
    except (BreakevenError, OSError) as error:
        sys.exit(f"breakeven: {error}")
