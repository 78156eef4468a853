"""`breakeven policy`: set, inspect and promote policies."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakeven.errors import InvalidInput, NotFound, clip, quote, read_warnings, warnings_as_json
from breakeven.shapes import Json, PolicySettings, Preview, Revision
from breakeven_service.cli.arguments import given_costs, given_fields, given_options, read_rows_options
from breakeven_service.cli.groups import add_by_option, parse_prior_or_observed, print_groups
from breakeven_service.cli.option_types import parse_json, parse_prior, parse_version
from breakeven_service.cli.options import (
    Commands,
    add_file_argument,
    add_folder_argument,
    add_rows_options,
    add_set_option,
)
from breakeven_service.cli.remote import add_remote_command, add_remote_group
from breakeven_service.cli.reports import format_performance
from breakeven_service.cli.terminal import (
    format_percent,
    format_time,
    format_value,
    print_answer,
    print_json,
    print_line,
    print_list,
    print_table,
    print_warnings,
)

if TYPE_CHECKING:
    from breakeven import Client

_CONSTRAINT_COLUMNS = ("constraint", "action", "bound", "expected", "price")


def register(commands: Commands) -> None:
    actions = add_remote_group(commands, "policy", "set, inspect and promote costs and priors", list_policies)

    parser = add_remote_command(actions, "set", "make a policy, or change the fields named", set_policy)
    parser.add_argument("name", metavar="POLICY")
    _add_setting_options(parser)
    _add_write_options(parser)
    _add_if_revision_option(parser)
    parser.add_argument("--replace", action="store_true", help="reset every field that is not named")

    parser = add_remote_command(actions, "show", "show a policy", show_policy)
    parser.add_argument("name", metavar="POLICY")
    parser.add_argument("--revision", type=int, help="default: the live one")

    parser = add_remote_command(actions, "preview", "show what a change would do, and save nothing", preview_change)
    parser.add_argument("name", metavar="POLICY")
    _add_setting_options(parser, is_preview=True)
    add_by_option(parser)
    add_rows_options(parser, default_help="the model's held-out rows")

    parser = add_remote_command(
        actions, "revisions", "list a policy's revisions, and what each changed", show_revisions
    )
    parser.add_argument("name", metavar="POLICY")

    parser = add_remote_command(actions, "history", "another name for revisions", show_revisions)
    parser.add_argument("name", metavar="POLICY")

    parser = add_remote_command(actions, "rollback", "decide again as an earlier revision did", roll_back)
    parser.add_argument("name", metavar="POLICY")
    parser.add_argument("revision", type=int, metavar="REVISION")
    parser.add_argument(
        "--include-log-settings", action="store_true", help="also bring back id_field, keep_records and the like"
    )
    _add_write_options(parser)
    _add_if_revision_option(parser)

    parser = add_remote_command(actions, "dataset", "make a dataset of kept records and their outcomes", make_dataset)
    parser.add_argument("name", metavar="POLICY")
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--more-fields", nargs="+", default=[], metavar="FIELD", help="beside those the policy reads")
    parser.add_argument("--since", metavar="TIME", help="default: the first decision")
    parser.add_argument("--until", metavar="TIME", help="default: the last that is old enough")

    _register_file_actions(actions)


def _register_file_actions(actions: Commands) -> None:
    parser = add_remote_command(actions, "download", "save a file that decides with no server", download_policy)
    parser.add_argument("name", metavar="POLICY")
    parser.add_argument("--revision", type=int, help="default: the live one")
    add_file_argument(parser, "-o", "--output", help="default POLICY.policy")

    parser = add_remote_command(actions, "export", "write policies, and their models, to keep in git", export_policies)
    parser.add_argument("names", nargs="*", metavar="POLICY", help="default: all")
    add_folder_argument(parser, "-o", "--output", default="policies", help="default ./policies")

    parser = add_remote_command(
        actions, "apply", "set policies from exported files, importing their models", apply_policies
    )
    add_file_argument(parser, "paths", nargs="+", help="exported policies, or folders of them")
    parser.add_argument("--allow-cold", action="store_true", help="allow a policy with history to start with no past")
    _add_write_options(parser)


def _add_setting_options(parser: ArgumentParser, *, is_preview: bool = False) -> None:
    """Add options for the commonest settings. `--set` reaches every field of `PolicySettings`, with no change here."""
    costs = parser.add_mutually_exclusive_group()
    costs.add_argument("--ratio", type=float, help="a miss costs this many false alarms")
    costs.add_argument("--threshold", type=float, help="the ratio that this cut implies")
    costs.add_argument("--costs", type=parse_json, metavar="JSON", help="any spelling of the costs, or @FILE")
    prior_help = "the real-world rate, such as 0.02; or JSON, by class or segment"
    if is_preview:
        prior_help += "; observed costs the rows as they are"
    parser.add_argument("--prior", type=parse_prior_or_observed if is_preview else parse_prior, help=prior_help)
    parser.add_argument("--model", help="default for a new policy: its own name")
    parser.add_argument("--version", type=parse_version, help="a number, or latest")
    parser.add_argument("--constraints", type=parse_json, metavar="JSON", help='such as {"min_recall": 0.9}')
    parser.add_argument("--id-field", metavar="FIELD", help="what identifies a decision; turns on the decision log")
    add_set_option(parser, help="any field; null resets it")


def _add_write_options(parser: ArgumentParser) -> None:
    parser.add_argument("--note", help="why; kept with the revision")
    parser.add_argument("--accept-new-fields", action="store_true", help="allow a change that needs more from callers")


def _add_if_revision_option(parser: ArgumentParser) -> None:
    parser.add_argument("--if-revision", type=int, metavar="N", help="fail unless the policy is at this revision")


def _given_settings(arguments: Namespace) -> dict[str, Any]:
    return given_fields(arguments, PolicySettings) | given_costs(arguments)


def _given_write_options(arguments: Namespace) -> dict[str, Any]:
    return given_options(arguments, ("note", "if_revision", "accept_new_fields"))


def list_policies(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.policies(), _print_policies)


def set_policy(client: Client, arguments: Namespace) -> None:
    """Change the settings that are named, or make the policy if there is none of that name."""
    policy = client.policy(arguments.name)
    change = _given_settings(arguments) | _given_write_options(arguments)
    try:
        revision = policy.set(**change) if arguments.replace else policy.update(**change)
    except NotFound:
        if "costs" not in change:
            raise NotFound(
                "policy_not_found",
                f"There is no policy {quote(arguments.name)}.",
                remedy="To make it, give --ratio, --threshold or --costs.",
                parts={"policy": clip(arguments.name)},
            ) from None
        revision = policy.set(**change)
    print_answer(arguments, revision, _print_change)


def show_policy(client: Client, arguments: Namespace) -> None:
    revision = client.policy(arguments.name).get(arguments.revision)
    print_answer(arguments, revision, _print_policy)


def preview_change(client: Client, arguments: Namespace) -> None:
    policy = client.policy(arguments.name)
    preview = policy.preview(**read_rows_options(arguments), by=arguments.by, **_given_settings(arguments))
    print_answer(arguments, preview, _print_preview)


def show_revisions(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.policy(arguments.name).revisions(), _print_revisions)


def roll_back(client: Client, arguments: Namespace) -> None:
    revision = client.policy(arguments.name).rollback(
        arguments.revision, include_log_settings=arguments.include_log_settings, **_given_write_options(arguments)
    )
    print_answer(arguments, revision, _print_change)


def make_dataset(client: Client, arguments: Namespace) -> None:
    dataset = client.policy(arguments.name).make_dataset(
        arguments.dataset, more_fields=arguments.more_fields, since=arguments.since, until=arguments.until
    )
    print_answer(
        arguments, dataset, lambda _: print_line(f"Made the dataset {dataset['name']}, {dataset['rows']:,} rows.")
    )


def download_policy(client: Client, arguments: Namespace) -> None:
    policy = client.policy(arguments.name).download(arguments.revision)
    path = arguments.output or f"{arguments.name}.policy"
    policy.save(path)
    answer = {
        "policy": policy.name,
        "revision": policy.revision,
        "file": path,
        **warnings_as_json(policy.warning_details),
    }
    message = f"Saved revision {policy.revision} of {policy.name} as {path}."
    print_answer(arguments, answer, lambda _: print_line(message))


def export_policies(client: Client, arguments: Namespace) -> None:
    from breakeven.client.promotion import export_policy

    names = arguments.names
    if not names:
        names = [policy["name"] for policy in client.policies()]
    paths = [str(export_policy(client, name, arguments.output)) for name in names]
    print_answer(arguments, paths, _print_paths)


def apply_policies(client: Client, arguments: Namespace) -> None:
    """Apply each exported policy in turn, and stop at the first that fails."""
    from breakeven.client.promotion import apply_policy

    revisions = []
    for path in _find_exported_policies(arguments.paths):
        revision = apply_policy(client, path, allow_cold=arguments.allow_cold, **_given_write_options(arguments))
        revisions.append(revision)
        if not arguments.json:  # printed at once, so that it is seen even if a later one fails
            print_answer(arguments, revision, _print_change)
    if arguments.json:
        print_json(revisions)


def _find_exported_policies(paths: list[str]) -> list[Path]:
    """The `paths`, with each folder replaced by the JSON files in it."""
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        files_in_folder = sorted(path.glob("*.json"))
        if not files_in_folder:
            raise InvalidInput(
                "invalid_input",
                f"The folder {quote(str(path))} has no exported policy.",
                parts={"folder": clip(path)},
            )
        files.extend(files_in_folder)
    return files


def _print_paths(paths: list[str]) -> None:
    for path in paths:
        print_line(path)


def _print_policies(policies: list[Revision]) -> None:
    header = ("POLICY", "REVISION", "MODEL", "VERSION", "SUMMARY")
    rows = [
        (policy["name"], policy["revision"], policy["model"], policy["version"], policy["summary"])
        for policy in policies
    ]
    print_list(header, rows, if_empty="There is no policy. Make one with `breakeven policy set`.")


def _print_revisions(revisions: list[Revision]) -> None:
    rows = []
    for revision in revisions:
        created = format_time(revision["created_at"])
        rows.append(
            (revision["revision"], created, revision["created_by"], revision["note"], _format_changes(revision))
        )
    print_table(("REVISION", "CREATED", "BY", "NOTE", "CHANGES"), rows)


def _format_changes(revision: Revision) -> str:
    """What a revision changed, such as `prior 0.03 (was 0.02); cost_unit EUR`."""
    descriptions = []
    for field, change in revision["changes"].items():
        description = f"{field} {format_value(change['to'])}"
        if change["from"] is not None:
            description += f" (was {format_value(change['from'])})"
        descriptions.append(description)
    return "; ".join(descriptions)


def _print_title(revision: Revision) -> None:
    print_line(f"Policy {revision['name']}, revision {revision['revision']}: {revision['summary']}")


def _print_change(revision: Revision) -> None:
    _print_title(revision)
    print_line(f"Changed: {_format_changes(revision) or 'nothing'}")


def _print_policy(revision: Revision) -> None:
    """Print a revision's settings. A cost matrix and the constraints each get a table of their own."""
    from breakeven.client.promotion import select_stated_settings

    _print_title(revision)
    facts: Json = select_stated_settings(revision) | {
        "model": f"{revision['model']}, version {revision['version']}",
        "prior": f"{format_value(revision['prior'])} ({revision['prior_source'].replace('_', ' ')})",
        "threshold": revision["threshold"],
        "tracking": revision["tracking"],
        "note": revision["note"],
        "created": f"{format_time(revision['created_at'])} by {revision['created_by']}",
    }
    has_cost_matrix = "actions" in revision["costs"]
    if has_cost_matrix:
        del facts["costs"]
    print_table(None, [(name, value) for name, value in facts.items() if value is not None])
    if has_cost_matrix:
        print_line()
        _print_cost_matrix(revision["costs"]["actions"])
    if revision["constraint_results"]:
        print_line()
        _print_constraint_results(revision["constraint_results"])


def _print_cost_matrix(costs_by_action: dict[str, Json]) -> None:
    rows = []
    for action, costs_by_class in costs_by_action.items():
        for true_class, cost in costs_by_class.items():
            rows.append((action, true_class, cost))
    print_table(("ACTION", "TRUE CLASS", "COST"), rows)


def _print_constraint_results(results: list[Json]) -> None:
    header = [column.upper() for column in _CONSTRAINT_COLUMNS]
    rows = [[result[column] for column in _CONSTRAINT_COLUMNS] for result in results]
    print_table(header, rows)


def _print_preview(preview: Preview) -> None:
    proposed_policy = preview["policy"]
    print_line(f"Proposed: {proposed_policy['summary']}")
    print_line(f"{format_percent(preview['changed_share'])} of records change action. Both are costed as proposed.")
    print_line(preview["selection"]["summary"])
    print_line()
    current = format_performance(preview["current"])
    proposed = format_performance(preview["proposed"])
    rows = [(measure, current.get(measure), value) for measure, value in proposed.items()]
    print_table((f"ON {preview['rows']:,} ROWS", "CURRENT", "PROPOSED"), rows)
    print_line(f"Savings are against {preview['proposed']['best_constant_action']} for every record.")
    if proposed_policy["constraint_results"]:
        print_line()
        _print_constraint_results(proposed_policy["constraint_results"])
    print_groups(preview)
    # The preview's own warnings are printed after this, as every answer's are.
    print_warnings(warning for warning in read_warnings(proposed_policy) if warning.detail not in preview["warnings"])
