"""`breakeven keys`: create, list and revoke API keys. It opens the database itself, and so needs no key."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from breakeven_service.cli.local import add_local_command
from breakeven_service.cli.options import Commands

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings
    from breakeven_service.db.database import Database
    from breakeven_service.features.keys.schemas import Key

_KEY_ROW = "{name:24} {scopes:24} {created:11} {revoked:11} {policies}"


def register(commands: Commands) -> None:
    group = commands.add_parser("keys", help="create, list and revoke API keys")
    actions = group.add_subparsers(dest="action", required=True, metavar="ACTION")

    parser = add_local_command(actions, "create", "print a new key, this once", create_key)
    parser.add_argument("name")
    parser.add_argument(
        "--scope",
        "--scopes",
        action="append",
        required=True,
        help="score, metrics, read, write or admin; may be repeated",
    )
    parser.add_argument("--policy", "--policies", action="append", help="limit it to this policy; may be repeated")

    add_local_command(actions, "list", "show names and scopes", list_keys)

    parser = add_local_command(actions, "revoke", "stop a key working, on every worker", revoke_key)
    parser.add_argument("name")


def create_key(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.features.keys import operations
    from breakeven_service.features.keys.schemas import KeyRequest
    from breakeven_service.runtime import server

    scopes = _split_at_commas(arguments.scope)
    policies = None if arguments.policy is None else _split_at_commas(arguments.policy)
    with server.open_database(settings) as database:
        request = KeyRequest(name=arguments.name, scopes=scopes, policies=policies)
        print(operations.create_key(database, request).key)
    print(f"Made the key {arguments.name}. It is not shown again.", file=sys.stderr)


def list_keys(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.runtime import server

    with server.open_database(settings) as database:
        print(_KEY_ROW.format(name="NAME", scopes="SCOPES", created="CREATED", revoked="REVOKED", policies="POLICIES"))
        for key in _read_all_keys(database):
            print(_format_key(key))


def revoke_key(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.features.keys import operations
    from breakeven_service.runtime import server

    with server.open_database(settings) as database:
        key = operations.revoke_key(database, arguments.name)
    print(f"Revoked the key {key.name}.")


def _split_at_commas(values: list[str]) -> list[str]:
    """The values of an option that may be repeated, and may also list several at once."""
    return ",".join(values).split(",")


def _read_all_keys(database: Database) -> Iterator[Key]:
    from breakeven_service.db.pages import PageQuery
    from breakeven_service.features.keys import operations

    page = operations.list_keys(database, PageQuery())
    yield from page.items
    while page.next:
        page = operations.list_keys(database, PageQuery(cursor=page.next))
        yield from page.items


def _format_key(key: Key) -> str:
    return _KEY_ROW.format(
        name=key.name,
        scopes=",".join(key.scopes),
        created=key.created_at.date().isoformat(),
        revoked=key.revoked_at.date().isoformat() if key.revoked_at else "-",
        policies=",".join(key.policies) if key.policies else "all",
    )
