from argparse import Namespace
from pathlib import Path
from typing import Any

from breakeven import Client
from breakeven.client.promotion import apply_policy, export_policy, stated_settings
from breakeven.errors import InvalidInput, NotFound, quote
from breakeven.shapes import PolicySettings, Preview, Revision
from breakeven_service.cli.arguments import answer, fields, source, stated
from breakeven_service.cli.feedback import performance_rows
from breakeven_service.cli.terminal import cell, line, listing, moment, percent, print_json, table, warn

_WRITING = ("note", "if_revision", "accept_new_fields")


def show_all(client: Client, arguments: Namespace) -> None:
    def in_words(policies: list[Revision]) -> None:
        rows = [(each["name"], each["revision"], each["model"], each["version"], each["summary"]) for each in policies]
        header = ("POLICY", "REVISION", "MODEL", "VERSION", "SUMMARY")
        listing(header, rows, if_none="There is no policy. Make one with `breakeven policy set`.")

    answer(arguments, client.policies(), in_words)


def change(client: Client, arguments: Namespace) -> None:
    policy, named = client.policy(arguments.name), _change(arguments) | stated(arguments, _WRITING)
    try:
        revision = policy.set(**named) if arguments.replace else policy.update(**named)
    except NotFound:
        if "costs" not in named:
            detail = f"There is no policy {quote(arguments.name)}. To make it, give --ratio, --threshold or --costs."
            raise NotFound("policy_not_found", detail) from None
        revision = policy.set(**named)
    answer(arguments, revision, _print_change)


def show(client: Client, arguments: Namespace) -> None:
    answer(arguments, client.policy(arguments.name).get(arguments.revision), _print_policy)


def preview(client: Client, arguments: Namespace) -> None:
    answer(arguments, client.policy(arguments.name).preview(**source(arguments), **_change(arguments)), _print_preview)


def history(client: Client, arguments: Namespace) -> None:
    def row(each: Revision) -> list[object]:
        return [each["revision"], moment(each["created_at"]), each["created_by"], each["note"], _changes(each)]

    header = ("REVISION", "CREATED", "BY", "NOTE", "CHANGES")
    answer(arguments, client.policy(arguments.name).history(), lambda found: table(header, map(row, found)))


def rollback(client: Client, arguments: Namespace) -> None:
    revision = client.policy(arguments.name).rollback(arguments.revision, **stated(arguments, _WRITING))
    answer(arguments, revision, _print_change)


def download(client: Client, arguments: Namespace) -> None:
    policy, path = client.policy(arguments.name).download(arguments.revision), arguments.output
    policy.save(path := path or f"{arguments.name}.policy")
    saved = {"policy": policy.name, "revision": policy.revision, "file": path, "warnings": policy.warnings}
    answer(arguments, saved, lambda _: line(f"Saved revision {policy.revision} of {policy.name} as {path}."))


def export(client: Client, arguments: Namespace) -> None:
    names = arguments.names or [each["name"] for each in client.policies()]
    paths = [str(export_policy(client, name, arguments.output)) for name in names]
    answer(arguments, paths, lambda _: table(None, ([path] for path in paths)))


def apply(client: Client, arguments: Namespace) -> None:
    """Stops at the first that fails."""
    paths = [file for path in map(Path, arguments.paths) for file in (sorted(path.glob("*.json")) or [path])]
    if empty := [path for path in paths if path.is_dir()]:
        raise InvalidInput("invalid_input", f"The folder {quote(str(empty[0]))} has no exported policy.")
    applied = []
    for path in paths:
        applied.append(revision := apply_policy(client, path, **stated(arguments, _WRITING)))
        if not arguments.json:
            _print_change(revision)
            warn(revision["warnings"])
    if arguments.json:
        print_json(applied)


def _change(arguments: Namespace) -> Any:
    costs = stated(arguments, ("ratio", "threshold"))
    return fields(arguments, PolicySettings) | ({"costs": costs} if costs else {})


def _changes(revision: Revision) -> str:
    return "; ".join(
        f"{field} {cell(each['to'])}" + ("" if each["from"] is None else f" (was {cell(each['from'])})")
        for field, each in revision["changes"].items()
    )


def _print_title(policy: Revision) -> None:
    line(f"Policy {policy['name']}, revision {policy['revision']}: {policy['summary']}")


def _print_change(policy: Revision) -> None:
    _print_title(policy)
    line(f"Changed: {_changes(policy) or 'nothing'}")


def _print_policy(policy: Revision) -> None:
    _print_title(policy)
    settings: dict[str, Any] = stated_settings(policy) | {
        "model": f"{policy['model']}, version {policy['version']}",
        "prior": f"{cell(policy['prior'])} ({policy['prior_source'].replace('_', ' ')})",
        "threshold": policy["threshold"],
        "tracking": policy["tracking"],
        "note": policy["note"],
        "created": f"{moment(policy['created_at'])} by {policy['created_by']}",
    }
    matrix = settings.pop("costs") if "actions" in policy["costs"] else None
    table(None, [(name, value) for name, value in settings.items() if value is not None])
    if matrix is not None:
        line()
        cells = [(action, label, cost) for action, row in matrix["actions"].items() for label, cost in row.items()]
        table(("ACTION", "TRUE CLASS", "COST"), cells)
    if results := policy["constraint_results"]:
        line()
        columns = ("constraint", "action", "bound", "expected", "price")
        table([*map(str.upper, columns)], ([each[name] for name in columns] for each in results))


def _print_preview(found: Preview) -> None:
    line(f"Proposed: {found['policy']['summary']}")
    line(f"{percent(found['changed_share'])} of records change action. Both are costed as proposed.")
    line()
    current, proposed = performance_rows(found["current"]), performance_rows(found["proposed"])
    rows = [(name, current.get(name), value) for name, value in proposed.items()]
    table((f"ON {found['rows']:,} ROWS", "CURRENT", "PROPOSED"), rows)
    warn(each for each in found["policy"]["warnings"] if each not in found["warnings"])
