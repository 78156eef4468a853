"""Every command and option. It imports none of their code, so that help is quick."""

import argparse
import json
from pathlib import Path
from typing import Any, NoReturn

import shtab

from breakeven_service.cli.terminal import printable

Parser = argparse.ArgumentParser

FORMATS = ("csv", "parquet", "arrow", "xlsx", "jsonl", "json")
STANDARD_INPUT = "-"

_EPILOG = """from a CSV file to decisions:
  breakeven train loans.csv --target defaulted
  breakeven policy set loans --ratio 20 --prior 0.02
  breakeven score loans new.csv -o decisions.csv

The server is at BREAKEVEN_URL, and its key in BREAKEVEN_API_KEY. Its own settings are other BREAKEVEN_* variables."""


class _Parser(Parser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # or a new option could break a script

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """FILE may come after options too, which argparse does not allow an optional argument."""
        arguments, rest = super().parse_known_args(args, namespace)
        is_path = len(rest) == 1 and (rest[0] == STANDARD_INPUT or not rest[0].startswith("-"))
        if is_path and getattr(arguments, "file", "") in (None, STANDARD_INPUT):
            arguments.file = rest.pop()
        return arguments, rest

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 65535")
    return int(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _json(text: str) -> Any:
    try:
        return json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
    except (ValueError, OSError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no JSON, nor @FILE with JSON in it: {error}") from None


def _prior(text: str) -> Any:
    if text.startswith(("{", "@")):
        return _json(text)
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no share. Write 2% as 0.02") from None


def _field(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text!r} as FIELD=VALUE")
    try:
        return name, _json(value)
    except argparse.ArgumentTypeError:
        if value.startswith(("{", "[", "@")):
            raise
        return name, value


def _types(text: str) -> dict[str, str]:
    return dict(entry.rpartition(":")[::2] for entry in _names(text))


def _version(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _command(commands: Any, name: str, summary: str, handler: str) -> Parser:
    """One that calls a server. `handler` is its module and function."""
    parser: Parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(handler=handler)
    # With no default, so that an action does not undo what was said before it.
    parser.add_argument(
        "--url", default=argparse.SUPPRESS, help="the server; default BREAKEVEN_URL, or http://127.0.0.1:8000"
    )
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    return parser


def _group(commands: Any, name: str, summary: str) -> Any:
    """With no action, it lists."""
    actions = _command(commands, name, summary, f"{name}.show_all").add_subparsers(metavar="ACTION")
    _command(actions, "list", "list them", f"{name}.show_all")
    return actions


def _path(parser: Parser, *names: str, kind: str = "FILE", **options: Any) -> None:
    action: Any = parser.add_argument(*names, metavar=kind, **options)
    action.complete = shtab.FILE if kind == "FILE" else shtab.DIRECTORY


def _add_reading(parser: Parser, *, types: bool = True) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--date-order", choices=["dmy", "mdy"], help="whether 03/04/2026 has the day or the month first")
    add("--encoding", help="default UTF-8, UTF-16 or Windows-1252")
    add("--missing", type=_names, metavar="A,B", help="more words that stand for no value")
    add("--sheet", help="of a workbook that has several")
    if types:
        add("--types", type=_types, metavar="COLUMN:TYPE,...", help="number, category or datetime")


def _add_rows(parser: Parser, default: str) -> None:
    _path(parser, "file", nargs="?", help=f"the rows, or - for standard input; default {default}")
    parser.add_argument("--dataset", help="an uploaded dataset, in place of FILE")
    _add_reading(parser)


def _add_train(commands: Any) -> None:
    parser = _command(commands, "train", "upload a labelled file and train a model on it", "train.train")
    _add_rows(parser, "the last version's dataset")
    add = parser.add_argument
    add("--model", help="default: the name of the file or dataset")
    add("--target", metavar="COLUMN", help="the labels; required for a model's first version")
    add("--positive", metavar="LABEL", help="the event to catch; default 1, true, yes or the rare class")
    add("--features", type=_names, metavar="A,B", help="the columns to use")
    add("--ignore", type=_names, metavar="A,B", help="the columns to leave out")
    add("--prior", type=_prior, help="the real-world rate, if the file is a sample with another mix")
    add("--group", metavar="COLUMN", help="keeps an entity's rows in one fold")
    add("--time", metavar="COLUMN", help="orders the folds in time")
    add("--weight", metavar="COLUMN", help="how many real rows a row stands for")
    add("--score-column", metavar="COLUMN", help="calibrate these scores, and fit nothing else")
    add("--effort", choices=["fast", "default"], help="fast fits one small model")
    add("--seed", type=int)
    add("--set", type=_field, action="append", default=[], metavar="FIELD=VALUE", help="any setting; null resets it")
    add("--no-wait", action="store_true", help="print the job's id, and leave it running")


def _add_change(parser: Parser) -> None:
    costs = parser.add_mutually_exclusive_group().add_argument
    costs("--ratio", type=float, help="a miss costs this many false alarms")
    costs("--threshold", type=float, help="the ratio that this cut implies")
    costs("--costs", type=_json, metavar="JSON", help="any spelling of the costs, or @FILE")
    add = parser.add_argument
    add("--prior", type=_prior, help="the real-world rate, such as 0.02; or JSON, by class or segment")
    add("--model", help="default for a new policy: its own name")
    add("--version", type=_version, help="a number, or latest")
    add("--constraints", type=_json, metavar="JSON", help='such as {"min_recall": 0.9}')
    add("--id-field", metavar="FIELD", help="what identifies a decision; turns on the decision log")
    add("--set", type=_field, action="append", default=[], metavar="FIELD=VALUE", help="any field; null resets it")


def _add_writing(parser: Parser, *, is_of_one: bool = True) -> None:
    parser.add_argument("--note", help="why; kept in the history")
    parser.add_argument("--accept-new-fields", action="store_true", help="allow a change that needs more from callers")
    if is_of_one:
        parser.add_argument("--if-revision", type=int, metavar="N", help="fail unless the policy is at this revision")


def _add_policy(commands: Any) -> None:
    actions = _group(commands, "policy", "set, inspect and promote costs and priors")

    def named(action: str, summary: str) -> Parser:
        parser = _command(actions, action, summary, f"policy.{'change' if action == 'set' else action}")
        parser.add_argument("name", metavar="POLICY")
        return parser

    change = named("set", "make a policy, or change the fields named")
    _add_change(change)
    _add_writing(change)
    change.add_argument("--replace", action="store_true", help="reset every field that is not named")
    named("show", "show a policy").add_argument("--revision", type=int, help="default: the live one")
    preview = named("preview", "show what a change would do, and save nothing")
    _add_change(preview)
    _add_rows(preview, "the model's held-out rows")
    named("history", "list a policy's revisions, and what each changed")
    rollback = named("rollback", "make a new revision equal to an earlier one")
    rollback.add_argument("revision", type=int, metavar="REVISION")
    _add_writing(rollback)
    download = named("download", "save a file that decides with no server")
    download.add_argument("--revision", type=int, help="default: the live one")
    _path(download, "-o", "--output", help="default POLICY.policy")
    export = _command(actions, "export", "write policies, and their models, to keep in git", "policy.export")
    export.add_argument("names", nargs="*", metavar="POLICY", help="default: all")
    _path(export, "-o", "--output", kind="FOLDER", default="policies", help="default ./policies")
    apply = _command(actions, "apply", "set policies from exported files, importing their models", "policy.apply")
    _path(apply, "paths", nargs="+", help="exported policies, or folders of them")
    _add_writing(apply, is_of_one=False)


def _add_score(commands: Any) -> None:
    parser = _command(commands, "score", "decide each row of a file", "score.score")
    add = parser.add_argument
    add("name", metavar="POLICY")
    _path(parser, "file", nargs="?", default=STANDARD_INPUT, help="the records; default -, standard input")
    _path(parser, "-o", "--output", help="default: standard output")
    add("--format", choices=FORMATS, help="default: by the output's name; else csv, or a table on a terminal")
    add("--keep", type=_names, default=[], metavar="A,B", help="input columns to carry through")
    add("--explain", action="store_true", help="add each action's expected cost, and the reasons")
    add("--on-error", choices=["fail", "report"], default="fail", help="report gives a bad row an error, and exits 8")
    add("--offline", action="store_true", help="POLICY is a downloaded file, and no server is called")
    _add_reading(parser, types=False)


def _add_feedback(commands: Any) -> None:
    evaluate = _command(commands, "evaluate", "show what a policy costs and catches", "feedback.evaluate")
    prior = _command(commands, "prior", "estimate today's rate from unlabelled records", "feedback.prior")
    for parser, default in ((evaluate, "the model's held-out rows"), (prior, "what the policy has scored")):
        parser.add_argument("name", metavar="POLICY")
        _add_rows(parser, default)
        parser.add_argument("--version", type=int, help="POLICY is a model, and this is its version")
    evaluate.add_argument("--target", metavar="COLUMN", help="the labels; default the model's")
    evaluate.add_argument("--decisions", action="store_true", help="use the stored decisions and their outcomes")
    prior.add_argument("--window-hours", type=float, metavar="H", help="of what was scored; default 168")
    outcomes = _command(commands, "outcomes", "report what decided records turned out to be", "feedback.outcomes")
    outcomes.add_argument("name", metavar="POLICY")
    _path(
        outcomes,
        "file",
        nargs="?",
        default=STANDARD_INPUT,
        help="with the id and a column `label`; default standard input",
    )
    _add_reading(outcomes, types=False)


def _add_stored(commands: Any) -> None:
    jobs = _group(commands, "jobs", "list, follow and cancel jobs")
    for action, summary in (("show", "show a job"), ("wait", "follow a job to its end"), ("cancel", "stop a job")):
        _command(jobs, action, summary, f"jobs.{action}").add_argument("id", metavar="ID")
    models = _group(commands, "models", "list models, and show their versions")
    _command(models, "versions", "list a model's versions", "models.versions").add_argument("name", metavar="MODEL")
    show = _command(models, "show", "show a version", "models.show")
    show.add_argument("name", metavar="MODEL")
    show.add_argument("--version", type=int, help="default: the newest")
    upload = _command(
        _group(commands, "datasets", "list and upload datasets"), "upload", "add a file", "datasets.upload"
    )
    upload.add_argument("name", metavar="NAME")
    _path(upload, "file", help="or - for standard input")
    _add_reading(upload)


def _add_local(commands: Any) -> None:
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


def build_parser() -> Parser:
    parser = _Parser(
        prog="breakeven",
        description="Turns rare-event predictions into the cheapest decision.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(handler=None, url=None, json=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (_add_train, _add_policy, _add_score, _add_feedback, _add_stored, _add_local):
        add(commands)
    completion = commands.add_parser("completion", help="print a shell's completion script")
    completion.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])
    return parser
