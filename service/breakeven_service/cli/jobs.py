from argparse import Namespace
from itertools import islice

from breakeven import Client
from breakeven.shapes import Job
from breakeven_service.cli.arguments import answer
from breakeven_service.cli.terminal import line, listing, moment, progress_bar

_NEWEST = 100


def show_all(client: Client, arguments: Namespace) -> None:
    answer(arguments, list(islice(client.jobs(), _NEWEST)), _print_jobs)


def show(client: Client, arguments: Namespace) -> None:
    answer(arguments, client.job(arguments.id), _print_job)


def wait(client: Client, arguments: Namespace) -> None:
    with progress_bar() as progress:
        client.wait(arguments.id, progress=progress)
    show(client, arguments)


def cancel(client: Client, arguments: Namespace) -> None:
    answer(arguments, client.cancel(arguments.id), _print_job)


def _print_job(job: Job) -> None:
    _print_jobs([job])
    if job["error"] is not None:
        line(job["error"]["detail"])


def _print_jobs(jobs: list[Job]) -> None:
    def row(job: Job) -> list[object]:
        model, version = job["request"].get("model"), (job["result"] or {}).get("version")
        state = f"{job['stage']}, {job['progress']:.0%}" if job["state"] == "running" else job["state"]
        return [job["id"], job["kind"], model, version, state, moment(job["created_at"]), job["created_by"]]

    header = ("JOB", "KIND", "MODEL", "VERSION", "STATE", "CREATED", "BY")
    listing(header, [*map(row, jobs)], if_none="There is no job. `breakeven train` starts one.")
