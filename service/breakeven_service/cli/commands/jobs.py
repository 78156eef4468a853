"""`breakeven jobs`: list, follow, cancel and delete jobs."""

from __future__ import annotations

from argparse import Namespace
from itertools import islice
from typing import TYPE_CHECKING

from breakeven.shapes import Job
from breakeven_service.cli.options import Commands
from breakeven_service.cli.remote import add_remote_command, add_remote_group
from breakeven_service.cli.terminal import format_time, print_answer, print_line, print_list, progress_bar

if TYPE_CHECKING:
    from breakeven import Client

_MAX_LISTED_JOBS = 100


def register(commands: Commands) -> None:
    actions = add_remote_group(commands, "jobs", "list, follow, cancel and delete jobs", list_jobs)

    parser = add_remote_command(actions, "show", "show a job", show_job)
    parser.add_argument("id", metavar="ID")

    parser = add_remote_command(actions, "wait", "follow a job to its end", wait_for_job)
    parser.add_argument("id", metavar="ID")

    parser = add_remote_command(actions, "cancel", "stop a job", cancel_job)
    parser.add_argument("id", metavar="ID")

    parser = add_remote_command(actions, "delete", "delete a job that has ended, with its result", delete_job)
    parser.add_argument("id", metavar="ID")


def list_jobs(client: Client, arguments: Namespace) -> None:
    newest_jobs = list(islice(client.jobs(), _MAX_LISTED_JOBS))
    print_answer(arguments, newest_jobs, _print_jobs)


def show_job(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.job(arguments.id), _print_job)


def wait_for_job(client: Client, arguments: Namespace) -> None:
    with progress_bar() as progress:
        client.wait(arguments.id, progress=progress)
    show_job(client, arguments)


def cancel_job(client: Client, arguments: Namespace) -> None:
    print_answer(arguments, client.cancel(arguments.id), _print_job)


def delete_job(client: Client, arguments: Namespace) -> None:
    client.delete_job(arguments.id)
    print_answer(arguments, {"deleted": arguments.id}, lambda _: print_line(f"Deleted the job {arguments.id}."))


def _print_job(job: Job) -> None:
    _print_jobs([job])
    if job["error"] is not None:
        print_line(job["error"]["detail"])


def _print_jobs(jobs: list[Job]) -> None:
    header = ("JOB", "KIND", "MODEL", "VERSION", "STATE", "CREATED", "BY")
    print_list(header, [_job_row(job) for job in jobs], if_empty="There is no job. `breakeven train` starts one.")


def _job_row(job: Job) -> list[object]:
    model = job["request"].get("model")
    version = None if job["result"] is None else job["result"].get("version")
    state = f"{job['stage']}, {job['progress']:.0%}" if job["state"] == "running" else job["state"]
    return [job["id"], job["kind"], model, version, state, format_time(job["created_at"]), job["created_by"]]
