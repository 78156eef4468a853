"""`breakeven score`: decide each row of a file, on a server or with a downloaded policy."""

from __future__ import annotations

import shutil
import signal
import tempfile
from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakeven._base.files import is_regular_file
from breakeven.errors import Conflict, Forbidden, InvalidInput, NotFound, clip, quote
from breakeven_service.cli.arguments import given_file_options, given_options, open_standard_input
from breakeven_service.cli.option_types import parse_names
from breakeven_service.cli.options import STANDARD_STREAM, Commands, add_file_argument, add_read_options
from breakeven_service.cli.remote import ExitCode, add_remote_command
from breakeven_service.cli.terminal import print_note, print_warnings, progress_bar

if TYPE_CHECKING:
    import polars as pl

    from breakeven import Client
    from breakeven.client.policies import RemotePolicy
    from breakeven.scoring.bulk.summary import Summary
    from breakeven_service.cli.score_output import Destination

_OUTPUT_FORMATS = ("csv", "tsv", "parquet", "arrow", "xlsx", "jsonl", "json")


def register(commands: Commands) -> None:
    parser = add_remote_command(commands, "score", "decide each row of a file", score)
    parser.add_argument("name", metavar="POLICY", help="a policy on the server, or a downloaded NAME.policy")
    add_file_argument(
        parser, "file", nargs="?", default=STANDARD_STREAM, help="the records, or a folder; default standard input"
    )
    add_file_argument(parser, "-o", "--output", help="default: standard output")
    parser.add_argument(
        "--format", choices=_OUTPUT_FORMATS, help="default: by the output's name; else csv, or a table on a terminal"
    )
    parser.add_argument("--keep", type=parse_names, default=[], metavar="A,B", help="input columns to carry through")
    parser.add_argument("--explain", action="store_true", help="add each action's expected cost, and the reasons")
    parser.add_argument(
        "--on-error",
        choices=["fail", "report", "reject"],
        help="report gives a bad row an error, and reject moves it to a file of its own; both exit 8. "
        "Default: reject where a downloaded policy writes to a file, else fail",
    )
    parser.add_argument("--offline", action="store_true", help="POLICY is a downloaded file, whatever its name")
    add_file_argument(parser, "--rejects", help="for bad rows; default: beside the output, as NAME.rejects.csv")
    parser.add_argument("--dask", metavar="ADDRESS", help="decide on this Dask scheduler's workers")
    add_read_options(parser, with_types=False)


def score(client: Client, arguments: Namespace) -> ExitCode:
    from breakeven_service.cli.score_output import choose_destination, print_summary

    destination = choose_destination(arguments)
    names_a_policy_file = arguments.name.endswith(".policy") and Path(arguments.name).is_file()
    with _interrupted_by_sigterm():
        if arguments.offline or names_a_policy_file:
            summary = _score_offline(arguments, destination)
        else:
            summary = _score_on_server(client, arguments, destination)
    print_summary(summary)
    return ExitCode.PARTLY_DONE if summary.bad_rows else ExitCode.DONE


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """Take a scheduler's SIGTERM as Ctrl-C, so that the draft of the output and a copy of the input are removed."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _given_score_options(arguments: Namespace) -> dict[str, Any]:
    return {**given_options(arguments, ("keep", "explain", "on_error")), **given_file_options(arguments)}


def _score_on_server(client: Client, arguments: Namespace, destination: Destination) -> Summary:
    """Score through the server."""
    from breakeven.scoring.bulk.summary import Summary
    from breakeven_service.cli.score_output import spooled, write_results

    policy = client.policy(arguments.name)
    if arguments.dask or arguments.rejects or arguments.on_error == "reject" or Path(arguments.file).is_dir():
        raise _needs_downloaded_policy(policy)
    options = _given_score_options(arguments)
    summary = Summary()
    is_stored = False

    def decide(source: Path) -> Generator[pl.DataFrame]:
        nonlocal is_stored
        with progress_bar() as progress:
            for_workbook = destination.format == "xlsx"
            for results in policy.score_in_parts(source, for_workbook=for_workbook, progress=progress, **options):
                summary.add(Summary.from_results(results))
                is_stored = "stored" in results.columns
                yield results

    with _as_rereadable_path(arguments.file) as source, closing(decide(source)) as frames:
        if destination.path is not None and is_regular_file(destination.path):
            write_results(frames, destination)
        else:  # a reader of a pipe must not be given the start of results that then fail
            with spooled(frames) as saved_frames:
                write_results(saved_frames, destination, total_rows=summary.rows)
    if is_stored and _is_known_to_have_history(policy):
        print_note("These are real decisions: their records are now in the policy's past, and count for later ones.")
    return summary


def _needs_downloaded_policy(policy: RemotePolicy) -> InvalidInput:
    cause = "A folder, --dask and rejects need a downloaded policy."
    remedy = f"Run `breakeven policy download {policy.name}`, and score with {policy.name}.policy."
    if _is_known_to_have_history(policy):
        cause += f" {quote(policy.name)} has history, which only the server keeps, so it cannot be downloaded."
        remedy = (
            f"Run `breakeven score {policy.name} FILE --on-error report` on one file, or on each from the earliest. "
            "That stores the decisions, and adds the records to the policy's past."
        )
    return InvalidInput("invalid_input", cause, remedy=remedy, parts={"policy": clip(policy.name)})


def _is_known_to_have_history(policy: RemotePolicy) -> bool:
    """A key that may only score cannot ask."""
    with suppress(Conflict, Forbidden, NotFound):
        policy.describe_history()
        return True
    return False


def _score_offline(arguments: Namespace, destination: Destination) -> Summary:
    """Score input of any size with a downloaded policy."""
    from breakeven import LocalPolicy
    from breakeven.scoring.bulk.files import score_to_files
    from breakeven.scoring.interface import ValidatedOptions
    from breakeven_service.cli.score_output import write_results

    policy = LocalPolicy.load(arguments.name)
    print_warnings(policy.warning_details)
    rejects = Path(arguments.rejects) if arguments.rejects else None
    options = _given_score_options(arguments)
    options.setdefault("on_error", "reject" if _has_place_for_rejects(rejects, destination.path) else "fail")

    with _as_rereadable_path(arguments.file) as source, ExitStack() as stack:
        # The bar is wiped before any results are printed, while the run stays open for them to be read.
        with progress_bar() as progress:
            validated_options = ValidatedOptions.validate(options | {"progress": progress}, bulk=True)
            run = stack.enter_context(
                score_to_files(
                    policy,
                    source,
                    validated_options,
                    output=destination.path,
                    kind=destination.format,
                    rejects=rejects,
                    dask=arguments.dask,
                )
            )
        if destination.path is None:  # the run writes a file itself
            write_results(run.result_frames(), destination, total_rows=run.summary.rows)
    return run.summary


def _has_place_for_rejects(rejects: Path | None, output: Path | None) -> bool:
    """Whether a file was named for them, or they can go beside an output that is a regular file and not a device."""
    if rejects is not None:
        return True
    return output is not None and is_regular_file(output)


@contextmanager
def _as_rereadable_path(file: str) -> Iterator[Path]:
    """Yield the input's path. What comes through a pipe is copied to disk, as a column may have to be read twice."""
    path = Path(file)
    if file != STANDARD_STREAM and (path.is_file() or path.is_dir()):
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="breakeven-") as copy:
        pipe = open_standard_input() if file == STANDARD_STREAM else path.open("rb")
        with pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)
